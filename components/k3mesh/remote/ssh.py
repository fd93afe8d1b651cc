"""The operator's own `ssh`, with their config and agent, but with host keys that k3mesh has pinned."""

import shlex
import shutil
import socket
import subprocess
from collections.abc import Sequence

from k3mesh.plan.mesh import Login
from k3mesh.remote.key_agent import KeyAgent
from k3mesh.remote.keys import is_fingerprint
from k3mesh.remote.report import Failure

_ALIAS = "k3mesh-host"
# These go in a file, since only a file reaches the ssh that opens a jump host. The first value given wins.
_BEFORE_THEIRS = "BatchMode yes\nConnectTimeout 8\nServerAliveInterval 5\nServerAliveCountMax 6\nLogLevel ERROR\n"
_THEIRS = "Include ~/.ssh/config\nInclude /etc/ssh/ssh_config\n"
_DEFAULT_KEYS = ("~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa")
# A shared connection or a further source of host keys would bypass the pin.
_FOR_TARGET = (
    *(f"HostKeyAlias={_ALIAS}", "GlobalKnownHostsFile=/dev/null", "KnownHostsCommand=none", "VerifyHostKeyDNS=no"),
    *("UpdateHostKeys=no", "CheckHostIP=no", "HashKnownHosts=no", "ControlPath=none"),
    *("ForwardAgent=no", "ForwardX11=no", "ClearAllForwardings=yes", "RemoteCommand=none"),
)


def _by_fingerprint(pin: str | None) -> tuple[str, ...]:
    """The key that the host offers is known if it has this fingerprint."""
    if not pin or not is_fingerprint(pin):
        return ()
    vouch = f"""/bin/sh -c 'test "$0" != "$1" || echo {_ALIAS} "$2" "$3"' %f {pin.split()[1]} %t %K"""
    return f"KnownHostsCommand={vouch}", "HostKeyAlgorithms=rsa-sha2-512,rsa-sha2-256"


class Ssh:
    """Command lines for one host. Its files go in the agent's folder, under `name`."""

    def __init__(self, agent: KeyAgent, name: str, login: Login, keys: Sequence[str], read_only: bool = False) -> None:
        if not shutil.which("ssh"):
            raise Failure("There is no ssh on this machine's PATH. Install the OpenSSH client.")
        self._folder = agent.folder / f"host_{name}"
        self._folder.mkdir(exist_ok=True)
        self._login, self._agent = login, agent
        self._known_hosts = self._folder / "known_hosts"
        whole_key = login.host_key and not is_fingerprint(login.host_key)
        self._known_hosts.write_text(f"{_ALIAS} {login.host_key}\n" if whole_key else "")
        self._key_files = [agent.hold(key) for key in keys]
        identities = "".join(f'  IdentityFile "{file}"\n' for file in (*self._key_files, *_DEFAULT_KEYS))
        jump_keys = f'  IdentityAgent "{agent.joint_socket}"\n{identities}' if keys else ""
        self._config = self._folder / "config"
        self._config.write_text(
            f"{_BEFORE_THEIRS}{_THEIRS}Host {login.address}\n  User root\n"
            f"Host * !{login.address}\n  StrictHostKeyChecking accept-new\n{jump_keys}"
        )
        if read_only:
            # A jump host's key is still checked against their files, but ssh adds a new one to the first named.
            files = f'"{self._folder}/jump_hosts" {self._settings().get("userknownhostsfile", "")}'
            self._config.write_text(f"UserKnownHostsFile {files}\nUpdateHostKeys no\n{self._config.read_text()}")

    def _destination(self, jump: bool = True) -> list[str]:
        login = self._login
        flags = {"-F": self._config, "-l": login.user, "-p": login.port, "-J": login.jump if jump else None}
        return [*(word for flag, value in flags.items() if value for word in (flag, str(value))), "--", login.address]

    def attempts(self, *, only_our_keys: bool = False, proxy: Sequence[str] = ()) -> list[list[str]]:
        """The stack's keys go first, since a full agent would use up the server's tries.

        The operator's follow in the same connection: from 9.8 on, sshd shuts a client out after three that fail.
        The last try is with their config alone, which may name another agent. A `proxy` stands in for the address.
        """
        checking = "yes" if self._login.host_key else "accept-new"
        options = [*_FOR_TARGET, f'UserKnownHostsFile="{self._known_hosts}"', f"StrictHostKeyChecking={checking}"]
        if proxy:
            options.append(f"ProxyCommand={shlex.join(proxy).replace('%', '%%')}")
        plain = ["ssh", *(f"-o{option}" for option in (*_by_fingerprint(self._login.host_key), *options))]
        ours = [*plain, *(f"-i{file}" for file in self._key_files)]
        if not self._key_files:
            commands = [plain]
        elif only_our_keys or self._login.provisioned:
            commands = [[*ours, "-oIdentitiesOnly=yes", f'-oIdentityAgent="{self._agent.socket}"']]
        else:
            defaults = (f"-oIdentityFile={file}" for file in _DEFAULT_KEYS)
            commands = [[*ours, *defaults, f'-oIdentityAgent="{self._agent.joint_socket}"'], plain]
        return [[*command, *self._destination(jump=not proxy)] for command in commands]

    def seen_host_key(self) -> str:
        return " ".join(self._known_hosts.read_text().split()[1:3])

    def _settings(self) -> dict[str, str]:
        printed = subprocess.run(["ssh", "-G", *self._destination()], capture_output=True, text=True).stdout
        return {key: value for key, _, value in (line.partition(" ") for line in printed.splitlines())}

    def operators_host_key(self) -> str | None:
        """The key that the operator's own known_hosts has for this host."""
        settings = self._settings()
        host, port = settings.get("hostname", ""), settings.get("port")
        entry = settings.get("hostkeyalias") or (host if port == "22" else f"[{host}]:{port}")
        keys = []
        for file in f"{settings.get('userknownhostsfile', '')} {settings.get('globalknownhostsfile', '')}".split():
            found = subprocess.run(["ssh-keygen", "-F", entry, "-f", file], capture_output=True, text=True).stdout
            keys += [" ".join(line.split()[1:3]) for line in found.splitlines() if not line.startswith(("#", "@"))]
        return min(keys, key=lambda key: not key.startswith("ssh-ed25519"), default=None)

    def resolve(self, name: str) -> list[str]:
        """A name's addresses, one a family. The SSH address may be an alias in the operator's config."""
        host = self._settings().get("hostname", name) if name == self._login.address else name
        try:
            found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except OSError:
            return []
        lowest = {family: str(place[0]) for family, *_, place in sorted(found, reverse=True)}
        return [lowest[family] for family in sorted(lowest)]
