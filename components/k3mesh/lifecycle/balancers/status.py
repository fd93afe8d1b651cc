"""What the balancers say of themselves, and waiting until that is right."""

from k3mesh.node import holder
from k3mesh.plan.balancers import BalancerPlan
from k3mesh.plan.network.failover import Assignment
from k3mesh.plan.record import Record
from k3mesh.plan.roster import Roster
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure, HostFailure, wait_for
from k3mesh.render import haproxy, keepalived

_ELECTION_SECONDS = 60


class Status(Record):
    holds: bool = False
    """It is the active balancer."""
    backends: dict[str, dict[str, bool]] | None = None
    """Whether each server of each backend is up. None if HAProxy does not answer."""
    assignment: Assignment | None = None

    def up(self, backend: str) -> set[str]:
        return {name for name, is_up in (self.backends or {}).get(backend, {}).items() if is_up}


def status(fleet: Fleet, plan: BalancerPlan, roster: Roster, name: str) -> Status:
    address = plan.failover.election_address(len(roster.balancers))
    return Status.model_validate(fleet.call(name, holder.report, address, haproxy.SOCKET))


def await_active(fleet: Fleet, plan: BalancerPlan, roster: Roster, names: list[str]) -> str | None:
    """None if someone else runs the balancer."""
    if not names:
        return None
    active: list[str] = []

    def obstacle() -> str | None:
        seen = fleet.each(names, lambda name: status(fleet, plan, roster, name))
        active[:] = [name for name in names if seen[name].holds]
        if silent := [name for name in names if seen[name].backends is None]:
            return f"HAProxy does not answer on {', '.join(silent)}. See journalctl -u {haproxy.UNIT} there."
        if len(active) > 1:
            return f"{' and '.join(active)} both hold it. Let VRRP (IP protocol 112) through between them."
        if not active:
            return f"none of {', '.join(names)} holds it. See journalctl -u {keepalived.UNIT} there."
        ids = {roster.entries[name].member.login.identity for name in names}
        elected = seen[active[0]]
        is_a_server = bool(roster.entries[active[0]].member.endpoint)
        serves = holder.can_serve(elected.backends or {}, plan.frontends[0].name, is_a_server)
        why = plan.failover.unconfirmed(elected.assignment, ids, serves)
        return why and f"{active[0]} was elected, but {why}"

    if seen := wait_for(obstacle, _ELECTION_SECONDS):
        raise Failure(f"The floating address has not settled in {_ELECTION_SECONDS} s: {seen}")
    return active[0]


def await_backends(fleet: Fleet, plan: BalancerPlan, roster: Roster, name: str, expected: list[str]) -> None:
    def failing() -> str | None:
        seen = status(fleet, plan, roster, name)
        for frontend in (frontend for frontend in plan.frontends if frontend.thorough_check):
            up = seen.up(f"{frontend.name}_thorough")
            if down := [backend for backend in expected if backend in frontend.backends and backend not in up]:
                return f"{frontend.thorough_check} on port {frontend.backend_port} of {', '.join(down)}"
        return None

    if seen := wait_for(failing, _ELECTION_SECONDS):
        raise HostFailure(
            name,
            f"its HAProxy gets no 200 for {seen}. "
            "Remove what blocks that port inside the mesh, or change reconcile to repair them.",
        )
