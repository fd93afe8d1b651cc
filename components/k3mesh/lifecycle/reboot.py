"""Reboot hosts one at a time: balancers standby first, then servers with the quorum check, then agents."""

from collections.abc import Sequence

from k3mesh.kube.drain import drain, uncordon
from k3mesh.lifecycle.addons import traefik
from k3mesh.lifecycle.balancers.status import await_active, await_backends, status
from k3mesh.lifecycle.k3s.control_plane import ControlPlane
from k3mesh.lifecycle.k3s.membership import refuse_unsafe_restart
from k3mesh.lifecycle.lock import locked_fleet
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.node import system
from k3mesh.node.host import facts
from k3mesh.phases.jobs import ClusterJob
from k3mesh.plan.roster import Roster
from k3mesh.remote.fleet import Fleet, Unreachable
from k3mesh.remote.report import Failure, HostFailure, progress, wait_for
from k3mesh.spec.problems import suggest

_BOOT_SECONDS = 900
_INGRESS_SECONDS = 300


def reboot(job: ClusterJob, names: Sequence[str]) -> list[str]:
    """Without names, every online host. Returns them in the order taken."""
    online = job.access.logins
    for name in (name for name in names if name not in online):
        raise Failure(f"{name} is not an online node. {suggest(name, online)}")
    chosen = set(names or online)
    with locked_fleet(job.access, "k3mesh reboot") as fleet:
        roster = read_roster(fleet)
        active = await_active(fleet, job.balancers, roster, job.online_balancers)
        balancers = sorted(chosen.intersection(job.balancers.balancers), key=lambda name: (name == active, name))
        nodes = [name for name in job.online("server", "agent") if name in chosen]
        for name in balancers:
            _reboot_balancer(fleet, job, roster, name)
        control_plane = ControlPlane(fleet, job, roster)
        for name in nodes:
            _reboot_node(control_plane, name, job.k3s.drain_timeout)
            _await_ingress(fleet, job, roster, name)
            fleet.leave(name)
    return [*balancers, *nodes]


def _reboot_balancer(fleet: Fleet, job: ClusterJob, roster: Roster, name: str) -> None:
    _power_cycle(fleet, name)
    await_backends(fleet, job.balancers, roster, name, job.online("server"))
    await_active(fleet, job.balancers, roster, job.online_balancers)


def _reboot_node(control_plane: ControlPlane, name: str, drain_seconds: int) -> None:
    survey = control_plane.survey()
    if not survey.ready:
        raise Failure(f"No server is ready, so {name} was not rebooted. Change reconcile and run pulumi up first.")
    refuse_unsafe_restart(survey, name)
    kube = control_plane.kube(survey, avoiding=name)
    drain(kube, name, drain_seconds, host_answers=True)
    if name in survey.voters:
        # The drain may have taken minutes.
        try:
            refuse_unsafe_restart(control_plane.survey(), name)
        except Failure:
            uncordon(kube, name)
            raise
    in_ingress = control_plane.installer.plan.nodes[name].in_ingress
    try:
        if in_ingress:
            traefik.withdraw(kube, name)
        with control_plane.deprioritised(survey, name):
            boot_id = _power_cycle(control_plane.fleet, name)
            control_plane.installer.await_healthy(name, kube, boot_id)
    finally:
        if in_ingress:
            traefik.reinstate(kube, name)
    uncordon(kube, name)


def _await_ingress(fleet: Fleet, job: ClusterJob, roster: Roster, name: str) -> None:
    frontends = [one.name for one in job.balancers.frontends if one.plain_check and name in one.backends]

    def down() -> str | None:
        seen = status(fleet, job.balancers, roster, job.online_balancers[0])
        return next((frontend for frontend in frontends if name not in seen.up(f"{frontend}_ready")), None)

    if wait_for(down, _INGRESS_SECONDS):
        raise HostFailure(name, f"its Traefik is not back after {_INGRESS_SECONDS} s, so no further host was touched.")


def _power_cycle(fleet: Fleet, name: str) -> str:
    """Returns the new boot id."""
    before = fleet.call(name, facts.boot_id)
    progress(name, "rebooting")
    fleet.call(name, system.reboot)

    def not_back() -> str | None:
        fleet.leave(name)
        try:
            return "it has not gone down" if fleet.call_within(10, name, facts.boot_id) == before else None
        except Unreachable:
            return "it does not answer SSH"

    if seen := wait_for(not_back, _BOOT_SECONDS):
        raise HostFailure(name, f"{_BOOT_SECONDS} s after its reboot {seen}, so no further host was touched.")
    return str(fleet.call(name, facts.boot_id)).strip()
