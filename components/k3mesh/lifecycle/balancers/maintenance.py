"""Keep new connections away from a server while it is restarted or removed, so that no request fails."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from k3mesh.node import steering
from k3mesh.plan.balancers import API
from k3mesh.plan.roster import Roster
from k3mesh.remote.fleet import Fleet
from k3mesh.render.haproxy import SOCKET


@contextmanager
def deprioritised(fleet: Fleet, roster: Roster, server: str) -> Iterator[None]:
    """Best effort: a balancer that does not answer must not stop a repair."""
    balancers = [name for name, entry in roster.with_role("balancer").items() if not entry.member.offline]

    def tell(verb: Callable[[str, str, str], None]) -> None:
        fleet.attempt(balancers, lambda name: fleet.call_within(15, name, verb, SOCKET, API, server))

    tell(steering.deprioritise)
    try:
        yield
    finally:
        tell(steering.reinstate)
