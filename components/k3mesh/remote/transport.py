"""How a fleet reaches its hosts."""

import threading
import time
from contextlib import nullcontext
from typing import NamedTuple

from k3mesh.plan.mesh import Login
from k3mesh.plan.record import digest
from k3mesh.remote.access import Keyring
from k3mesh.remote.key_agent import KeyAgent
from k3mesh.remote.session import Fault, Session, SessionError
from k3mesh.remote.ssh import Ssh

# sshd starts to drop connections when ten are logging in.
_THROUGH_JUMP_AT_ONCE = 6
_LOGIN_SECONDS = 60
# A host keeps a timeout itself. This much later it is taken to hang.
PATIENCE = 1.75


class Relay(NamedTuple):
    """A host of the mesh, as the way to another's sshd."""

    name: str
    login: Login
    target: str


class Transport:
    """OpenSSH. `open` and a session's `exchange` raise SessionError.

    With a `timeout` in seconds, a host that is slow to connect is given up sooner, and tried less often.
    `read_only` adds nothing to the operator's known_hosts.
    """

    def __init__(self, keyring: Keyring, *, timeout: float | None = None, read_only: bool = False) -> None:
        self._keyring, self._agent, self._timeout, self._read_only = keyring, KeyAgent(), timeout, read_only
        self._ssh: dict[tuple[str, Login], Ssh] = {}
        self._jumps = threading.Semaphore(_THROUGH_JUMP_AT_ONCE)
        # Threads that an error left behind must not write into the agent's folder while it is being removed.
        self._writing = threading.Lock()

    def ssh(self, name: str, login: Login, only_key: str | None = None) -> Ssh:
        with self._writing:
            if only_key:
                return Ssh(self._agent, f"{name}_proof", login, [only_key])
            if (name, login) not in self._ssh:
                keys = self._keyring.keys_for(login)
                self._ssh[name, login] = Ssh(self._agent, f"{name}_{digest(login)}", login, keys, self._read_only)
            return self._ssh[name, login]

    def attempts(self, name: str, login: Login, only_key: str | None, relay: Relay | None) -> list[list[str]]:
        proxies = (
            [[ssh[0], f"-W{relay.target}", *ssh[1:]] for ssh in self.ssh(*relay[:2]).attempts()] if relay else [[]]
        )
        ssh = self.ssh(name, login, only_key)
        return [one for proxy in proxies for one in ssh.attempts(only_our_keys=bool(only_key), proxy=proxy)]

    def open(self, name: str, login: Login, only_key: str | None = None, relay: Relay | None = None) -> Session:
        attempts, pauses = self.attempts(name, login, only_key, relay), [0] if self._timeout else [1, 1]
        while True:
            try:
                with self._jumps if login.jump or relay else nullcontext():
                    return self._session(attempts[0])
            except SessionError as error:
                if error.fault is Fault.LOGIN and attempts[1:]:
                    attempts = attempts[1:]
                elif error.fault is Fault.DROPPED and pauses:
                    time.sleep(pauses.pop())
                else:
                    raise

    def _session(self, ssh: list[str]) -> Session:
        if self._timeout:
            return Session([ssh[0], f"-oConnectTimeout={self._timeout:.0f}", *ssh[1:]], self._timeout * PATIENCE)
        return Session(ssh, _LOGIN_SECONDS)

    def close(self) -> None:
        with self._writing:
            self._agent.close()
