"""Configure the balancers, standby first, and wait until exactly one holds the address."""

import time
from typing import Any

from k3mesh.phases.fleet import Fleet
from k3mesh.phases.jobs import BalanceJob
from k3mesh.phases.lock import locked_fleet
from k3mesh.phases.report import Failure, HostFailure, Outcome, progress, wait_for
from k3mesh.phases.roster import Entry, Roster, read_roster
from k3mesh.phases.session import node_sources
from k3mesh.plan.balancers import BalancerPlan, HetznerFailover
from k3mesh.plan.links import Link
from k3mesh.plan.mesh import INTERFACE
from k3mesh.render import haproxy, keepalived
from k3mesh.render.service import Service

_ELECTION_SECONDS = 60


def run(job: BalanceJob) -> Outcome:
    with locked_fleet(job.access) as fleet:
        configure(fleet, job, read_roster(fleet))
    return Outcome()


def configure(fleet: Fleet, job: BalanceJob, roster: Roster) -> None:
    """Whoever is on the roster takes part, so departing balancers and backends serve until they are retired."""
    plan = job.balancers
    candidates = roster.with_role(plan.role)
    departing = [name for name in candidates if name not in plan.balancers]
    reports, failures = fleet.attempt([*online(job), *departing], lambda name: report(fleet, plan, roster, name))
    if ours := [failure for name, failure in failures.items() if name not in departing]:
        raise Failure.of("A balancer did not answer:", ours)
    backends, offline, taking_over = roster_backends(plan, roster), _offline_backends(plan, roster), 0.0
    # The running ones learn of a newcomer before it starts; otherwise it would hear nobody and claim the address.
    for name in sorted(reports, key=lambda name: (reports[name]["backends"] is None, reports[name]["holds"])):
        services = [haproxy.haproxy(plan, backends, offline), *_election(job, candidates, name)]
        if reports[name]["holds"]:
            time.sleep(max(0, taking_over - time.monotonic()))
        if not keepalived.election_address(plan, len(candidates)):
            fleet.call(name, "services.remove", unit=keepalived.UNIT)
        for done in fleet.call(name, "services.converge", services=[service.model_dump() for service in services]):
            progress(name, done)
            # The holder is about to restart too, and until then this one would not take over.
            if done == f"restart {keepalived.UNIT}":
                taking_over = time.monotonic() + keepalived.STARTUP_SECONDS + 1
        fleet.call(name, "steering.take_all_back", socket_path=haproxy.SOCKET)
    progress(await_holder(fleet, plan, roster, list(reports)), "holds the floating address")


def release(fleet: Fleet, job: BalanceJob, after: Roster, departing: list[str]) -> None:
    """Departing balancers give up the address, but keep forwarding until one that stays has taken it."""
    units = (keepalived.WATCH_UNIT, keepalived.UNIT)
    fleet.attempt(departing, lambda name: [fleet.call(name, "services.remove", unit=unit) for unit in units])
    configure(fleet, job, after)


def roster_backends(plan: BalancerPlan, roster: Roster) -> dict[str, dict[str, str]]:
    return {
        frontend.group: {
            name: entry.member.mesh_address
            for name, entry in roster.entries.items()
            if entry.member.role == frontend.backend_role or frontend.name in entry.serving
        }
        for frontend in plan.frontends
    }


def _offline_backends(plan: BalancerPlan, roster: Roster) -> set[str]:
    planned = {name for frontend in plan.frontends for name in frontend.backends}
    return planned - roster.entries.keys() | {name for name, entry in roster.entries.items() if entry.member.offline}


def online(job: BalanceJob) -> list[str]:
    return [name for name in job.balancers.balancers if name in job.access.logins]


def _link(plan: BalancerPlan, entry: Entry) -> Link | None:
    if isinstance(plan.failover, HetznerFailover):
        return Link(name=INTERFACE, address=entry.member.mesh_address)
    return entry.shared_link


def _election(job: BalanceJob, candidates: dict[str, Entry], name: str) -> list[Service]:
    plan = job.balancers
    links = {other: link for other, entry in candidates.items() if (link := _link(plan, entry))}
    address = keepalived.election_address(plan, len(candidates))
    api = job.hetzner.model_dump() if job.hetzner else {}
    identity = candidates[name].member.login.identity
    services = [keepalived.balancer_watch(plan, identity, address, api, node_sources())]
    if address and name in links:
        peers = [link.address for other, link in links.items() if other != name]
        services.append(keepalived.keepalived(plan, links[name], peers))
    return services


def report(fleet: Fleet, plan: BalancerPlan, roster: Roster, name: str) -> Any:
    address = keepalived.election_address(plan, len(roster.with_role(plan.role)))
    return fleet.call(name, "holder.report", address=address, socket_path=haproxy.SOCKET)


def await_holder(fleet: Fleet, plan: BalancerPlan, roster: Roster, names: list[str]) -> str:
    holders: list[str] = []

    def obstacle() -> str | None:
        reports = fleet.each(names, lambda name: report(fleet, plan, roster, name))
        holders[:] = [name for name, seen in reports.items() if seen["holds"]]
        if silent := [name for name, seen in reports.items() if seen["backends"] is None]:
            return f"HAProxy does not answer on {', '.join(silent)}. See journalctl -u {haproxy.UNIT} there."
        if len(holders) > 1:
            return f"{' and '.join(holders)} both hold it. Let VRRP (IP protocol 112) through between them."
        if not holders:
            return f"none of {', '.join(names)} holds it. See journalctl -u {keepalived.UNIT} there."
        if not isinstance(plan.failover, HetznerFailover):
            return None
        assignment = reports[holders[0]]["assignment"] or {"routed_to": {}, "error": "no answer yet"}
        ours = {int(roster.entries[name].member.login.identity) for name in names}
        if assignment["error"] or not all(assignment["routed_to"].get(ip) in ours for ip in plan.failover.floating_ips):
            return (
                f"{holders[0]} was elected, but Hetzner has not confirmed the floating IP ({assignment['error']}). "
                "Check that hcloud:token may write."
            )
        return None

    if seen := wait_for(obstacle, _ELECTION_SECONDS):
        raise Failure(f"The floating address has not settled in {_ELECTION_SECONDS} s: {seen}")
    return holders[0]


def await_backends(fleet: Fleet, plan: BalancerPlan, roster: Roster, name: str, expected: list[str]) -> None:
    def failing() -> str | None:
        backends = report(fleet, plan, roster, name)["backends"] or {}
        for frontend in (frontend for frontend in plan.frontends if frontend.thorough_check):
            up = backends.get(f"{frontend.name}_thorough", {})
            if down := [backend for backend in expected if backend in frontend.backends and not up.get(backend)]:
                return f"{frontend.thorough_check} on port {frontend.backend_port} of {', '.join(down)}"
        return None

    if seen := wait_for(failing, _ELECTION_SECONDS):
        raise HostFailure(
            name,
            f"its HAProxy gets no 200 for {seen}. "
            "Remove what blocks that port inside the mesh, or change reconcile to repair them.",
        )
