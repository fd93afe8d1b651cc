"""Without a Cluster: take hosts that have left the plan off the balancers, clean them, and drop them as peers."""

from k3mesh.phases import balance, tunnels
from k3mesh.phases.cleanup import clean
from k3mesh.phases.fleet import Fleet
from k3mesh.phases.jobs import BalanceJob, MeshJob
from k3mesh.phases.report import Outcome
from k3mesh.phases.roster import Entry, Roster, read_roster
from k3mesh.plan.balancers import BalancerPlan
from k3mesh.plan.mesh import Member
from k3mesh.render import keepalived


class PruneJob(MeshJob):
    balancers: BalancerPlan | None = None


def run(job: PruneJob) -> Outcome:
    with Fleet(job.access) as fleet:
        roster = read_roster(fleet)
        planned = job.mesh.members
        staying = {name: _settled(entry, planned[name]) for name, entry in roster.entries.items() if name in planned}
        departing = [name for name in roster.entries if name not in staying]
        if staying == roster.entries and not roster.pruning:
            return Outcome()
        after = roster.next(entries=staying, pruning=True)
        if job.balancers:
            _rebalance(fleet, BalanceJob(access=job.access, balancers=job.balancers), departing, after)
        notes = clean(fleet, departing)
        tunnels.push(fleet, job.mesh, after)
        tunnels.record(fleet, job.mesh, after.next(pruning=False))
    return Outcome(notes=tuple(notes))


def _settled(entry: Entry, planned: Member) -> Entry:
    """A backend only of the ports that the plan says."""
    member = entry.member.model_copy(update={"serves": planned.serves})
    return entry.model_copy(update={"member": member, "lingering": {}})


def _rebalance(fleet: Fleet, job: BalanceJob, departing: list[str], after: Roster) -> None:
    """A balancer that leaves gives up the address first, and forwards until another has it."""
    units = (keepalived.WATCH_UNIT, keepalived.UNIT)
    fleet.attempt(departing, lambda name: [fleet.call(name, "services.remove", unit=unit) for unit in units])
    balance.configure(fleet, job, after)
