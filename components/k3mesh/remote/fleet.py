"""All the hosts of a phase: call verbs on one or on many, and get errors that name the host and the fix."""

import inspect
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import ParamSpec, Self, TypeVar, cast

from k3mesh.node.host import facts
from k3mesh.plan.mesh import Login
from k3mesh.remote.access import Access
from k3mesh.remote.idle_sessions import idle
from k3mesh.remote.report import Failure, HostFailure, status
from k3mesh.remote.session import AFTER_CONNECTING, Fault, Session, SessionError
from k3mesh.remote.ssh import Ssh
from k3mesh.remote.trace import traced
from k3mesh.remote.transport import Relay, Transport

P = ParamSpec("P")
T = TypeVar("T")
_CALL_SECONDS = 180
_AT_ONCE = 24
# A session takes three files, and macOS allows a process 256.
_KEPT_OPEN = min(128, os.sysconf("SC_OPEN_MAX") // 8)
_RELAYS_TRIED = 2
LONG_SECONDS = 2400


class Unreachable(HostFailure):
    def __init__(self, name: str, login: Login, error: SessionError) -> None:
        self.fault, self.said = error.fault, str(error)
        self.cause, self.fix = _explain(name, login, error)
        super().__init__(name, f"{self.cause} {self.fix}")


def _explain(name: str, login: Login, error: SessionError) -> tuple[str, str]:
    user = login.user or "root"
    gone = "If the VM was deleted outside Pulumi, add --refresh to pulumi up (and to pulumi destroy)."
    match error.fault:
        case Fault.HOST_KEY:
            reinstalled = "If you reinstalled it, change its generation (and its hostKey, if given) in the stack file."
            fix = f"{gone if login.provisioned else reinstalled} Otherwise another machine is answering."
            return f"the host key at {login.address} is not the expected one, so k3mesh did not log in.", fix
        case Fault.LOGIN:
            return f"the SSH login as {user} was refused ({error}).", "Check user, and your key or sshPrivateKey."
        case Fault.NO_SUDO:
            fix = f"Add '{user} ALL=(ALL) NOPASSWD: ALL' to its sudoers."
            return f"{user} has no passwordless sudo ({error}).", fix
        case Fault.NO_PYTHON:
            return "python3 (3.9 or newer) is missing.", "Install the package python3."
    admitted = f"Check that adminCidrs holds your address, or sshCidrs if it is set. {gone}"
    check = admitted if login.provisioned else "Check address, port and jump."
    otherwise = f"If it is down for now, set offline: [{name}]; if for good, remove it from the stack file."
    return f"SSH to {login.address} failed ({error}).", f"{check} {otherwise}"


class Fleet:
    def __init__(self, access: Access, transport: Transport | None = None) -> None:
        self.access = access
        self.logins = dict(access.logins)
        self.in_mesh = dict(access.in_mesh)
        self.relays: dict[str, Relay | None] = {}
        """The way by which each host was last reached. None is its own address."""
        self._transport = transport or Transport(access.keyring)
        self._sessions: dict[str, Session] = {}
        # Remembered, so that a dead host costs one timeout and not one a call.
        self._unreachable: dict[str, Unreachable] = {}
        self._locks: defaultdict[str, threading.RLock] = defaultdict(threading.RLock)
        self._stopped: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.stop("Interrupted.")
        for name, session in list(self._sessions.items()):
            # A relay may be about to leave the mesh.
            reusable = not error and self.logins[name].host_key and not self.relays.get(name)
            # A call may still be under way in another thread.
            if reusable and self._locks[name].acquire(blocking=False):
                if self._sessions.pop(name, None):
                    idle.put(self._credentials(name), session)
                self._locks[name].release()
            else:
                session.close()
        self._transport.close()

    def _credentials(self, name: str) -> tuple[Login, *tuple[str, ...]]:
        return self.logins[name], *self.access.keyring.keys_for(self.logins[name])

    def stop(self, why: str) -> None:
        """Every later call fails with these words."""
        self._stopped = why

    def meet(self, name: str, login: Login) -> None:
        """Use this login from now on, and give the host a fresh chance."""
        with self._locks[name]:
            self.logins[name] = login
            self.leave(name)

    def leave(self, name: str) -> None:
        """Close its session. The next call logs in anew, even if the last one failed."""
        with self._locks[name]:
            self._unreachable.pop(name, None)
            if session := self._sessions.pop(name, None):
                session.close()

    def ssh(self, name: str) -> Ssh:
        return self._transport.ssh(name, self.logins[name])

    def key_opens(self, name: str, key: str | None) -> bool:
        """In a new connection. None is any of the usual keys."""
        try:
            self._open(name, only_key=key).close()
        except SessionError:
            return False
        return True

    def log_in(self, name: str) -> Session:
        with self._locks[name], self._watching(name):
            if name not in self._sessions:
                self._sessions[name] = idle.take(self._credentials(name)) or self._open(name)
                if self._stopped:
                    self.leave(name)
                    raise Failure(self._stopped)
            return self._sessions[name]

    def ways_to(self, name: str) -> list[Relay | None]:
        """A host behind NAT may be reached through the mesh, but only once its host key is pinned."""
        if name not in self.in_mesh or not self.logins[name].host_key:
            return [None]
        hubs = sorted((hub for hub in self.access.contacts if hub != name), key=self.in_mesh.__contains__)
        target = "{}:{}".format(*self.in_mesh[name])
        relays = [Relay(hub, self.logins.get(hub, self.access.contacts[hub]), target) for hub in hubs[:_RELAYS_TRIED]]
        return list(dict.fromkeys([self.relays.get(name), None, *relays]))

    def attempts(self, name: str, relay: Relay | None) -> list[list[str]]:
        return self._transport.attempts(name, self.logins[name], None, relay)

    def _open(self, name: str, only_key: str | None = None) -> Session:
        idle.trim(_KEPT_OPEN - len(self._sessions))
        errors: dict[Relay | None, SessionError] = {}
        for relay in self.ways_to(name):
            try:
                session = self._transport.open(name, self.logins[name], only_key, relay)
            except SessionError as error:
                errors[relay] = error
                if error.fault in AFTER_CONNECTING and relay == self.relays.get(name):
                    raise
            else:
                self.relays[name] = relay
                return session
        raise errors[None]

    def relayed(self, names: Iterable[str]) -> list[str]:
        """Those that are reached only through the mesh."""
        behind_nat = [name for name in names if name in self.in_mesh]
        self.attempt(behind_nat, self.log_in)
        return [name for name in behind_nat if self.relays.get(name)]

    def call(self, name: str, verb: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a function of the node program on that host."""
        return self.call_within(_CALL_SECONDS, name, verb, *args, **kwargs)

    def call_within(self, seconds: float, name: str, verb: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        path = f"{verb.__module__.removeprefix('k3mesh.node.')}.{verb.__name__}"
        request = {"verb": path, "args": inspect.signature(verb).bind(*args, **kwargs).arguments, "seconds": seconds}
        with self._locks[name], traced(path, name), self._watching(name):
            reply = self.log_in(name).exchange(request, seconds)
        if "error" in reply:
            raise HostFailure(name, reply["error"])
        return cast(T, reply["result"])

    @contextmanager
    def _watching(self, name: str) -> Iterator[None]:
        if self._stopped:
            raise Failure(self._stopped)
        if name in self._unreachable:
            raise self._unreachable[name]
        try:
            yield
        except SessionError as error:
            self._sessions.pop(name, None)
            self._unreachable[name] = Unreachable(name, self.logins[name], error)
            raise self._unreachable[name] from None

    def answers(self, name: str) -> bool:
        try:
            self.call(name, facts.clock)
        except Failure:
            return False
        return True

    def silent(self, names: Iterable[str]) -> list[str]:
        return [name for name, answers in self.each(names, self.answers).items() if not answers]

    def attempt(self, names: Iterable[str], work: Callable[[str], T]) -> tuple[dict[str, T], dict[str, Failure]]:
        """Do `work` for each host, in parallel, and return the results and the failures."""

        def guarded(name: str) -> T | Failure:
            try:
                return work(name)
            except Failure as failure:
                return failure
            finally:
                visited(name)
                with self._locks[name]:
                    if len(self._sessions) > _KEPT_OPEN and name in self._sessions:
                        self.leave(name)

        listed = list(names)
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            with status.visiting(listed) as visited:
                ended = dict(zip(listed, pool.map(guarded, listed), strict=True))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        results = {name: result for name, result in ended.items() if not isinstance(result, Failure)}
        return results, {name: failure for name, failure in ended.items() if isinstance(failure, Failure)}

    def each(self, names: Iterable[str], work: Callable[[str], T]) -> dict[str, T]:
        results, failures = self.attempt(names, work)
        if failures:
            raise Failure.of("This went wrong:", dict.fromkeys(map(str, failures.values())))
        return results
