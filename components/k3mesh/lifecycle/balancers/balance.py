"""Configure the balancers, standby first, and wait until exactly one holds the address."""

import time

from k3mesh.lifecycle.balancers.status import await_active, status
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.node import services, steering
from k3mesh.node.network import floating
from k3mesh.phases.jobs import BalanceJob
from k3mesh.plan.roster import Roster
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure, progress
from k3mesh.render import haproxy, keepalived, udp
from k3mesh.render.desired import DesiredState


def run(fleet: Fleet, job: BalanceJob) -> None:
    configure(fleet, job, read_roster(fleet))


def configure(fleet: Fleet, job: BalanceJob, roster: Roster) -> None:
    """Whoever is on the roster takes part, so departing balancers and backends serve until they are retired."""
    plan = job.balancers
    desired = DesiredState(roster, balancers=plan, hetzner=job.hetzner)
    elects = bool(plan.failover.election_address(len(roster.balancers)))
    # With no election to join, those that leave serve their old address as they are.
    departing = [name for name in roster.balancers if name not in plan.balancers and elects]
    seen, failures = fleet.attempt([*job.online_balancers, *departing], lambda name: status(fleet, plan, roster, name))
    if ours := [failure for name, failure in failures.items() if name not in departing]:
        raise Failure.of("A balancer did not answer:", ours)
    taking_over = 0.0
    # The running ones learn of a newcomer before it starts; otherwise it would hear nobody and claim the address.
    for name in sorted(seen, key=lambda name: (seen[name].backends is None, seen[name].holds)):
        if seen[name].holds:
            time.sleep(max(0, taking_over - time.monotonic()))
        if not elects:
            fleet.call(name, services.remove, keepalived.UNIT)
        if not plan.udp:
            fleet.call(name, services.remove, udp.UNIT)
        given_up = [one for one in fleet.call(name, floating.standing) if one not in plan.failover.standing_addresses]
        done = fleet.call(name, services.converge, [service.for_host() for service in desired.services(name)])
        if given_up:
            fleet.call(name, floating.release, given_up)
        for unit, action in done.items():
            progress(name, f"{action} {unit}")
        # The active one is about to restart too, and until then this one would not take over.
        if done.get(keepalived.UNIT) == "restart":
            taking_over = time.monotonic() + keepalived.STARTUP_SECONDS + 1
        fleet.call(name, steering.reinstate_all, haproxy.SOCKET)
    if active := await_active(fleet, plan, roster, list(seen)):
        progress(active, "is the active balancer")
