"""Keep new connections away from a server while it is restarted or removed, so that no request fails."""

from collections.abc import Iterator
from contextlib import contextmanager

from k3mesh.phases.fleet import Fleet
from k3mesh.phases.roster import Roster
from k3mesh.plan.balancers import API
from k3mesh.render.haproxy import SOCKET


@contextmanager
def set_aside(fleet: Fleet, roster: Roster, server: str) -> Iterator[None]:
    """A courtesy: a balancer that does not answer must not stop a repair."""
    balancers = [name for name, entry in roster.with_role("balancer").items() if not entry.member.offline]

    def tell(verb: str) -> None:
        arguments = {"socket_path": SOCKET, "frontend": API, "server": server}
        fleet.attempt(balancers, lambda name: fleet.call(name, verb, within=15, **arguments))

    tell("steering.pass_over")
    try:
        yield
    finally:
        tell("steering.take_back")
