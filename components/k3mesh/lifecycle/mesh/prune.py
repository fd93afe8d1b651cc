"""Without a Cluster: take hosts that have left the plan off the balancers, clean them, and drop them as peers."""

from k3mesh.lifecycle.balancers import balance
from k3mesh.lifecycle.hosts.cleanup import clean
from k3mesh.lifecycle.mesh import tunnels
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.phases.jobs import BalanceJob, PruneJob
from k3mesh.phases.outcomes import Outcome
from k3mesh.remote.fleet import Fleet


def run(job: PruneJob) -> Outcome:
    with Fleet(job.access) as fleet:
        roster = read_roster(fleet)
        planned = job.mesh.members
        staying = {name: entry for name, entry in roster.settled(job.mesh).entries.items() if name in planned}
        departing = [name for name in roster.entries if name not in staying]
        if staying == roster.entries and not roster.pruning:
            return Outcome()
        after = roster.next(entries=staying, pruning=True)
        if job.balancers:
            balance.release(fleet, BalanceJob(access=job.access, balancers=job.balancers), after, departing)
        notes = clean(fleet, departing)
        tunnels.push(fleet, job.mesh, after)
        tunnels.record(fleet, job.mesh, after.next(pruning=False))
    return Outcome(notes=tuple(notes))
