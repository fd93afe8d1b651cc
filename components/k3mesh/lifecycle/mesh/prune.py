"""Take hosts that have left the plan off the balancers, clean them, and drop them as peers."""

from k3mesh.lifecycle.balancers import balance
from k3mesh.lifecycle.hosts.cleanup import clean
from k3mesh.lifecycle.mesh import tunnels
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.node import services
from k3mesh.phases.jobs import BalanceJob, PruneJob
from k3mesh.phases.outcomes import Outcome
from k3mesh.plan.mesh import MeshPlan
from k3mesh.plan.roster import Roster
from k3mesh.remote.fleet import Fleet
from k3mesh.render import keepalived


def run(fleet: Fleet, job: PruneJob) -> Outcome | None:
    before = read_roster(fleet)
    roster, departing = before.settled(job.mesh), [name for name in before.entries if name not in job.mesh.members]
    if not departing and not roster.pruning and roster == before:
        return None
    pair = BalanceJob(access=job.access, balancers=job.balancers) if job.balancers else None
    return Outcome(notes=drop_departing(fleet, job.mesh, roster, pair, departing))


def drop_departing(
    fleet: Fleet, mesh: MeshPlan, roster: Roster, pair: BalanceJob | None, balancers: list[str]
) -> tuple[str, ...]:
    """`balancers` are those of them that may hold the address. Returns what was kept or left on them."""
    staying = {name: entry for name, entry in roster.entries.items() if name in mesh.members}
    after = roster.next(entries=staying, pruning=True)
    if pair:
        # They give up the address, but keep forwarding until one that stays has taken it.
        units = (keepalived.WATCH_UNIT, keepalived.UNIT)
        fleet.attempt(balancers, lambda name: [fleet.call(name, services.remove, unit) for unit in units])
        balance.configure(fleet, pair, after)
    notes = clean(fleet, [name for name in roster.entries if name not in staying])
    tunnels.push(fleet, mesh, after)
    tunnels.record(fleet, mesh, after.next(pruning=False))
    return tuple(notes)
