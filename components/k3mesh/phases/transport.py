"""How a fleet reaches its hosts."""

import threading
import time
from contextlib import nullcontext
from typing import Any, Protocol

from k3mesh.phases.jobs import Keyring
from k3mesh.phases.key_agent import KeyAgent
from k3mesh.phases.session import Fault, Session, SessionError
from k3mesh.phases.ssh import Ssh
from k3mesh.plan.mesh import Login
from k3mesh.plan.record import digest

# sshd starts to drop connections when ten are logging in.
_THROUGH_JUMP_AT_ONCE = 6
_LOGIN_TRIES = 3


class Connection(Protocol):
    def exchange(self, request: object, seconds: float) -> dict[str, Any]: ...

    def close(self) -> None: ...


class Transport:
    """OpenSSH. `open` and a connection's `exchange` raise SessionError."""

    tries = _LOGIN_TRIES
    ssh_class = Ssh

    def __init__(self, keyring: Keyring) -> None:
        self._keyring, self._agent = keyring, KeyAgent()
        self._ssh: dict[tuple[str, Login], Ssh] = {}
        self._jumps = threading.Semaphore(_THROUGH_JUMP_AT_ONCE)

    def ssh(self, name: str, login: Login) -> Ssh:
        if (name, login) not in self._ssh:
            keys = self._keyring.keys_for(login)
            self._ssh[name, login] = self.ssh_class(self._agent, f"{name}_{digest(login)}", login, keys)
        return self._ssh[name, login]

    def open(self, name: str, login: Login, only_key: str | None = None) -> Connection:
        ssh = Ssh(self._agent, f"{name}_proof", login, [only_key]) if only_key else self.ssh(name, login)
        attempts, tries = ssh.attempts(only_our_keys=bool(only_key)), self.tries
        while True:
            try:
                with self._jumps if login.jump else nullcontext():
                    return self._session(attempts[0])
            except SessionError as error:
                if error.fault is Fault.LOGIN and attempts[1:]:
                    attempts = attempts[1:]
                elif error.fault is Fault.DROPPED and (tries := tries - 1):
                    self._pause()
                else:
                    raise

    def _session(self, ssh: list[str]) -> Session:
        return Session(ssh)

    def _pause(self) -> None:
        time.sleep(1)

    def close(self) -> None:
        self._agent.close()
