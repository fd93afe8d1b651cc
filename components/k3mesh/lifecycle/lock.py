"""One run at a time changes a cluster: a phase of `up`, a reboot, a patch or a restore."""

import getpass
import os
import platform
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from secrets import token_hex

from k3mesh.node.host import lease
from k3mesh.remote.access import Access
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure, wait_for

_RENEW_SECONDS = 4
_CALL_SECONDS = 10


@contextmanager
def locked_fleet(access: Access, command: str = "pulumi up", spared: Collection[str] = ()) -> Iterator[Fleet]:
    """The lock is a lease on each server and balancer that is visited and answers, so any two runs meet on one."""
    # Sessions of its own, since a host's is taken for as long as a verb runs.
    with Fleet(access) as lessors, Fleet(access) as fleet:
        held = _Lease(lessors, f"{command} ({_user()} on {platform.node()}, process {os.getpid()})", spared)
        held.take()
        ended = threading.Event()
        # A thread for each host, so that one which is rebooting delays no other's.
        for name in held.hosts:
            threading.Thread(target=held.keep, args=(name, fleet, ended), daemon=True).start()
        try:
            yield fleet
        finally:
            ended.set()


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"


class _Lease:
    def __init__(self, fleet: Fleet, holder: str, spared: Collection[str]) -> None:
        self._fleet, self._holder, self._token = fleet, holder, token_hex(8)
        self.hosts = sorted(fleet.access.contacts.keys() & fleet.access.logins.keys() - set(spared))

    def _rival_at(self, name: str) -> lease.Lease | None:
        """A host that does not answer has none."""
        try:
            return self._fleet.call_within(_CALL_SECONDS, name, lease.take, token=self._token, holder=self._holder)
        except Failure:
            return None

    def take(self) -> None:
        self._fleet.attempt(self.hosts, self._fleet.answers)
        renewals: dict[str, float] = {}

        def rival() -> str | None:
            # In order, so that of two runs which start together one wins.
            for name in self.hosts:
                if theirs := self._rival_at(name):
                    if renewals.setdefault(name, theirs["renewed"]) != theirs["renewed"]:
                        raise _busy(theirs["holder"])
                    return theirs["holder"]
            return None

        # One that is not being renewed is a dead run's, and runs out.
        if holder := wait_for(rival, lease.SECONDS + _RENEW_SECONDS):
            raise _busy(holder)

    def keep(self, name: str, guarded: Fleet, ended: threading.Event) -> None:
        while not ended.wait(_RENEW_SECONDS):
            if theirs := self._rival_at(name):
                guarded.stop(f"This run lost its lock to {theirs['holder']}, and stopped. Run it again after that one.")
            elif not self._fleet.answers(name):
                self._fleet.leave(name)


def _busy(holder: str) -> Failure:
    return Failure(
        f"The cluster is being changed by {holder}, so this run has stopped. Run it again when that one has ended. "
        f"The lock goes by itself within {lease.SECONDS} s of its holder's end."
    )
