"""Reboot hosts one at a time: balancers standby first, then servers with the quorum check, then agents."""

from collections.abc import Callable, Sequence, Set
from functools import partial

from k3mesh.kube.client import Kube
from k3mesh.kube.drain import drain, uncordon
from k3mesh.lifecycle.addons import traefik
from k3mesh.lifecycle.balancers.status import await_active, await_backends, status
from k3mesh.lifecycle.k3s.control_plane import ControlPlane
from k3mesh.lifecycle.k3s.installer import Installer
from k3mesh.lifecycle.k3s.membership import Survey, refuse_unsafe_restart
from k3mesh.lifecycle.lock import locked_fleet
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.node import system
from k3mesh.node.host import facts
from k3mesh.node.network import probe
from k3mesh.phases.jobs import ClusterJob
from k3mesh.plan.balancers import Frontend
from k3mesh.plan.roster import Roster
from k3mesh.remote.fleet import Fleet, Unreachable
from k3mesh.remote.report import Failure, HostFailure, progress, wait_for
from k3mesh.spec.problems import suggest

Restart = Callable[[str], None]
_BOOT_SECONDS = 900
_INGRESS_SECONDS = 300


def chosen_hosts(job: ClusterJob, names: Sequence[str]) -> set[str]:
    """Without names, every online host."""
    online = job.access.logins
    for name in (name for name in names if name not in online):
        raise Failure(f"{name} is not an online node. {suggest(name, online)}")
    return set(names or online)


def order(fleet: Fleet, job: ClusterJob, roster: Roster, chosen: Set[str]) -> list[str]:
    active = await_active(fleet, job.balancers, roster, job.online_balancers)
    balancers = sorted(chosen - job.k3s.nodes.keys(), key=lambda name: (name == active, name))
    servers = sorted(job.online("server"), key=lambda name: name == active)
    return [*balancers, *(name for name in (*servers, *job.online("agent")) if name in chosen)]


def reboot(
    job: ClusterJob, names: Sequence[str], agree: Callable[[list[str]], object] = list, *, dry_run: bool = False
) -> list[str]:
    """Returns the hosts in the order taken. `agree` is shown them first, and may raise."""
    chosen = chosen_hosts(job, names)
    with Fleet(job.access) if dry_run else locked_fleet(job.access, "k3mesh reboot") as fleet:
        roster = read_roster(fleet)
        agree(hosts := order(fleet, job, roster, chosen))
        for name in () if dry_run else hosts:
            take_turn(fleet, job, roster, name, partial(reboot_host, fleet))
    return hosts


def reboot_host(fleet: Fleet, name: str) -> None:
    progress(name, "rebooting")
    fleet.call(name, system.reboot)


def take_turn(fleet: Fleet, job: ClusterJob, roster: Roster, name: str, restart: Restart) -> None:
    """Returns once the host serves again."""
    if name in job.k3s.nodes:
        _reboot_node(ControlPlane(fleet, job, roster), name, job.k3s.drain_timeout, restart)
    else:
        _power_cycle(fleet, name, restart)
    await_traffic(fleet, job, roster, name)


def await_traffic(fleet: Fleet, job: ClusterJob, roster: Roster, name: str) -> None:
    if name in job.balancers.balancers:
        await_backends(fleet, job.balancers, roster, name, job.online("server"))
        await_active(fleet, job.balancers, roster, job.online_balancers)
    _await_ingress(fleet, job, roster, name)
    fleet.leave(name)


def await_return(fleet: Fleet, job: ClusterJob, name: str) -> None:
    """Of a host that was off."""
    boot_id = _await_boot(fleet, name, None)
    if name in job.k3s.nodes:
        Installer(fleet, job).await_healthy(name, Kube(fleet, job.online("server")), boot_id)


def safe_survey(control_plane: ControlPlane, name: str) -> Survey:
    """Refuses unless the cluster can do without that node."""
    survey = control_plane.survey()
    if not survey.ready:
        raise Failure(f"No server is ready, so {name} was not restarted. Change reconcile and run pulumi up first.")
    refuse_unsafe_restart(survey, name)
    return survey


def _reboot_node(control_plane: ControlPlane, name: str, drain_seconds: int, restart: Restart) -> None:
    survey = safe_survey(control_plane, name)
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
            boot_id = _power_cycle(control_plane.fleet, name, restart)
            control_plane.installer.await_healthy(name, kube, boot_id)
    finally:
        if in_ingress:
            traefik.reinstate(kube, name)
    uncordon(kube, name)


def _await_ingress(fleet: Fleet, job: ClusterJob, roster: Roster, name: str) -> None:
    frontends = [one for one in job.balancers.frontends if one.plain_check and name in one.backends]

    def is_up(frontend: Frontend) -> bool:
        if job.online_balancers:
            return name in status(fleet, job.balancers, roster, job.online_balancers[0]).up(f"{frontend.name}_ready")
        return not fleet.call(name, probe.closed_ports, [frontend.backends[name]], frontend.backend_port)

    def down() -> str | None:
        return next((frontend.name for frontend in frontends if not is_up(frontend)), None)

    if wait_for(down, _INGRESS_SECONDS):
        raise HostFailure(name, f"its Traefik is not back after {_INGRESS_SECONDS} s, so no further host was touched.")


def _power_cycle(fleet: Fleet, name: str, restart: Restart) -> str:
    before = fleet.call(name, facts.boot_id)
    restart(name)
    return _await_boot(fleet, name, before)


def _await_boot(fleet: Fleet, name: str, before: str | None) -> str:
    """Returns the new boot id."""

    def not_back() -> str | None:
        fleet.leave(name)
        try:
            return "it has not gone down" if fleet.call_within(10, name, facts.boot_id) == before else None
        except Unreachable:
            return "it does not answer SSH"

    if seen := wait_for(not_back, _BOOT_SECONDS):
        raise HostFailure(name, f"{_BOOT_SECONDS} s after its reboot {seen}, so no further host was touched.")
    return str(fleet.call(name, facts.boot_id)).strip()
