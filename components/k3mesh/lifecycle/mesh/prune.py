"""Take hosts that have left the plan off the balancers, clean them, and drop them as peers."""

from collections.abc import Callable, Collection
from functools import partial
from typing import TypeVar

from k3mesh.lifecycle.balancers import balance
from k3mesh.lifecycle.balancers.status import status
from k3mesh.lifecycle.hosts.cleanup import clean
from k3mesh.lifecycle.mesh import tunnels
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.node import services
from k3mesh.node.network import floating
from k3mesh.phases.jobs import BalanceJob, PruneJob
from k3mesh.phases.outcomes import Outcome
from k3mesh.plan.mesh import MeshPlan
from k3mesh.plan.roster import Entry, Roster
from k3mesh.remote.fleet import Fleet
from k3mesh.render import haproxy, keepalived, udp

T = TypeVar("T")


def run(fleet: Fleet, job: PruneJob) -> Outcome | None:
    before = read_roster(fleet)
    if is_settled(before, job.mesh):
        return None
    pair = BalanceJob(access=job.access, balancers=job.balancers) if job.balancers else None
    return Outcome(notes=drop_departing(fleet, job.mesh, before.settled(job.mesh), pair))


def is_settled(roster: Roster, mesh: MeshPlan) -> bool:
    return not roster.pruning and roster.entries == _as_planned(roster.settled(mesh), mesh)


def _as_planned(roster: Roster, mesh: MeshPlan) -> dict[str, Entry]:
    """An offline server that is to stop balancing stays in the election, or it would come back as a rival."""

    def planned(name: str, entry: Entry) -> Entry:
        member = entry.member.model_copy(update={"endpoint": mesh.members[name].endpoint})
        return entry if mesh.members[name].offline else entry.model_copy(update={"member": member})

    return {name: planned(name, entry) for name, entry in roster.entries.items() if name in mesh.members}


def drop_departing(fleet: Fleet, mesh: MeshPlan, roster: Roster, pair: BalanceJob | None) -> tuple[str, ...]:
    """Returns what was kept or left on them."""
    after = roster.next(entries=_as_planned(roster, mesh), pruning=True)
    if pair:
        _hand_over(fleet, pair, roster, after)
    notes = clean(fleet, [name for name in roster.entries if name not in after.entries])
    tunnels.push(fleet, mesh, after)
    tunnels.record(fleet, mesh, after.next(pruning=False))
    return tuple(notes)


def _hand_over(fleet: Fleet, pair: BalanceJob, before: Roster, after: Roster) -> None:
    """Former balancers give up the address, but keep forwarding until one that stays has taken it."""
    plan, former = pair.balancers, [name for name in before.balancers if name not in after.balancers]

    def on_each(names: Collection[str], work: Callable[[str], T]) -> dict[str, T]:
        # One that leaves the cluster may be dead.
        departing, _ = fleet.attempt([name for name in names if name not in after.entries], work)
        return departing | fleet.each([name for name in names if name in after.entries], work)

    def stop(names: Collection[str], *units: str) -> None:
        on_each(names, lambda name: [fleet.call(name, services.remove, unit) for unit in units])

    had = on_each(former, lambda name: fleet.call(name, floating.standing))
    active = [name for name, seen in on_each(former, partial(status, fleet, plan, before)).items() if seen.holds]
    # The standbys first, so that the address moves once.
    stop([name for name in former if name not in active], keepalived.WATCH_UNIT, keepalived.UNIT)
    ports = [frontend.port for frontend in plan.frontends]
    on_each(active, lambda name: fleet.call(name, floating.pause, list(plan.failover.addresses), ports))
    stop(active, keepalived.UNIT, keepalived.WATCH_UNIT)
    balance.configure(fleet, pair, after)
    on_each(had, lambda name: fleet.call(name, floating.release, [*had[name], *plan.failover.standing_addresses]))
    stop(former, haproxy.UNIT, udp.UNIT)
