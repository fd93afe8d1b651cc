"""Host keys of new VMs, and the login keys that k3mesh manages."""

import os
import pwd
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ..system import exclusive, load, read, run, store, write
from .systems import this_system

PERMANENT_KEY = "/etc/ssh/ssh_host_ed25519_key"
ONE_USE_KEY = "/etc/ssh/ssh_host_ecdsa_key"
COMMENT = "installed-by-k3mesh"
_PERSON = " k3mesh-sshKeys="


def _restart_sshd() -> None:
    # Unlike a reload, this returns only once sshd listens again. Open sessions stay.
    run("systemctl", "try-restart", this_system().sshd_unit)


def permanent_host_key() -> str:
    """On a VM that k3mesh made: wait for its first boot to end, and have it make a key that never left it."""
    run("cloud-init", "status", "--wait", check=False, seconds=600)
    with exclusive():
        if not Path(f"{PERMANENT_KEY}.pub").exists():
            Path(PERMANENT_KEY).unlink(missing_ok=True)
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", PERMANENT_KEY)
        _restart_sshd()
    return " ".join(Path(f"{PERMANENT_KEY}.pub").read_text().split()[:2])


def replace_one_use_key(public_key: str) -> None:
    """The key in the user data is readable on the VM for ever, so it must stop being the VM's."""
    if (read(f"{ONE_USE_KEY}.pub") or "").startswith(public_key):
        run("ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-f", ONE_USE_KEY, stdin="y\n")
        _restart_sshd()


def _login_user() -> str:
    return os.environ.get("SUDO_USER", "root")


@contextmanager
def _authorized_keys(name: str) -> Iterator[list[str]]:
    """That user's lines, to change in place."""
    user = pwd.getpwnam(name)
    path = Path(user.pw_dir, ".ssh/authorized_keys").resolve()
    before = (read(path) or "").splitlines()
    yield (lines := list(before))
    if lines != before:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        write(path, "\n".join(lines) + "\n")
        for owned in (path.parent, path):
            os.chown(owned, user.pw_uid, user.pw_gid)


def _rewrite_authorized_keys(add: str | None, drop: list[str], only_ours: bool) -> bool:
    def stays(line: str) -> bool:
        return not any(key in line for key in drop) or _PERSON in line or (only_ours and COMMENT not in line)

    with _authorized_keys(_login_user()) as lines:
        lines[:] = filter(stays, lines)
        if add and not any(add in line for line in lines):
            lines.append(f"{add} {COMMENT}")
    return any(key in line for key in drop for line in lines)


def admit(people: Mapping[str, Sequence[str]], own_key: str | None) -> list[str]:
    """Returns who has left `people` and still gets in, by a line that is not theirs. `own_key` is k3mesh's."""
    with exclusive():
        if (user := _login_user()) != load("logins").get("user"):
            dismiss_locked()
        if people:
            store("logins", user=user)
        with _authorized_keys(user) as lines:
            had = dict(line.split(_PERSON, 1) for line in lines if _PERSON in line)
            lines[:] = [line for line in lines if _PERSON not in line]
            if own_key in had and not any(own_key in line for line in lines):
                lines.append(f"{own_key} {COMMENT}")
            lines += [f"{key}{_PERSON}{person}" for person, keys in people.items() for key in keys]
    gone = {key: person for key, person in had.items() if key not in people.get(person, ())}
    return sorted({person for key, person in gone.items() if any(key in line for line in lines)})


def dismiss_locked() -> None:
    # The user may have been deleted since.
    with suppress(KeyError), _authorized_keys(load("logins")["user"]) as lines:
        lines[:] = [line for line in lines if _PERSON not in line]


def authorize(public_key: str) -> None:
    with exclusive():
        _rewrite_authorized_keys(public_key, [], only_ours=True)


def revoke(public_keys: list[str], only_ours: bool) -> bool:
    """Returns whether one of them still opens the host, because its owner put it there."""
    with exclusive():
        return _rewrite_authorized_keys(None, public_keys, only_ours)
