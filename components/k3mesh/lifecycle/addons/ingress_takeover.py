"""Before any host changes: stop if taking Traefik over, or turning ServiceLB off, would harm a live cluster."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from k3mesh.kube.client import Object
from k3mesh.lifecycle.addons import service_lb
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.node import system
from k3mesh.node.k3s import api
from k3mesh.phases.jobs import IngressTakeoverJob
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure
from k3mesh.render.k3s import CONFIG
from k3mesh.render.packaged import OURS, REVISION, TRAEFIK_CONFIG
from k3mesh.spec.problems import abridge

Look = Callable[[str], Object]


def run(fleet: Fleet, job: IngressTakeoverJob) -> None:
    deployed = list(read_roster(fleet, best_effort=True).with_role("server"))
    staying = [name for name in deployed if name in job.access.logins]
    look = partial(_look, fleet, staying or [name for name in deployed if name not in job.servers])
    served = set(map(service_lb.service_of, look(service_lb.DAEMON_SETS).get("items", [])))
    problems = [*(_takeover(look, job, served) if job.traefik_ports else ()), *_stranded_services(job, served)]
    problems += _mixed_servers(fleet, job, deployed)
    if problems:
        raise Failure.of(
            "No host was changed. Set ingress: unmanaged to leave things as they are, or fix these:", problems
        )


def _look(fleet: Fleet, servers: list[str], path: str) -> Object:
    """Without patience: an API that is down must not keep `up` from repairing it."""
    for server in servers:
        with suppress(Failure):
            status, answer = fleet.call(server, api.request, method="GET", path=path, seconds=5)
            if status in (200, 404):
                return dict(answer) if status == 200 else {}
    return {}


def _takeover(look: Look, job: IngressTakeoverJob, served: set[str | None]) -> Iterator[str]:
    config = look(TRAEFIK_CONFIG)
    if config and OURS.items() <= config["metadata"].get("labels", {}).items():
        return
    if config:
        ((key, value),) = OURS.items()
        yield (
            "Traefik has a HelmChartConfig of yours, which k3mesh would overwrite. Copy its values to ingress.values, "
            "remove it from whatever applies it, and hand it over: "
            f"kubectl -n kube-system label --overwrite helmchartconfig traefik {key}={value}"
        )
    given = look(service_lb.TRAEFIK_SERVICE).get("status", {}).get("loadBalancer", {}).get("ingress")
    if given and service_lb.TRAEFIK not in served and not job.ingress_chosen:
        yield (
            f"Traefik's Service has the address {given[0].get('ip') or given[0].get('hostname')} from a load balancer "
            "of yours, and would lose it. Set ingress: true to move to the floating address."
        )
    pods = look("/api/v1/pods?fieldSelector=status.phase%3DRunning").get("items", [])
    if owners := ["{namespace}/{name}".format_map(pod["metadata"]) for pod in pods if _holds(pod, job.traefik_ports)]:
        yield (
            f"Traefik would push {abridge(owners)} off its host ports. "
            "Set ingress: own if that is your controller; or give Traefik others, in ingress.httpPort and httpsPort."
        )


def _holds(pod: Object, ports: tuple[int, ...]) -> bool:
    """A host port is no socket, so preflight does not see it."""
    taken = (port.get("hostPort") for container in pod["spec"]["containers"] for port in container.get("ports", []))
    gives_way = service_lb.service_of(pod) or REVISION in pod["metadata"].get("annotations", {})
    return not gives_way and not set(ports).isdisjoint(taken)


def _stranded_services(job: IngressTakeoverJob, served: set[str | None]) -> Iterator[str]:
    stranded = sorted(filter(None, served - {service_lb.TRAEFIK}))
    if stranded and not job.service_lb and not job.service_lb_chosen:
        yield (
            f"ServiceLB is about to be turned off, but it serves {abridge(stranded)}. Set serviceLb: true to keep it; "
            "or serviceLb: false, and reach them through forward."
        )


def _mixed_servers(fleet: Fleet, job: IngressTakeoverJob, deployed: list[str]) -> Iterator[str]:
    """k3s refuses a joining server whose ServiceLB differs from that of the one that it happens to ask."""
    departing = [name for name in deployed if name not in job.servers] if set(job.servers) - set(deployed) else []
    configs, _ = fleet.attempt(departing, lambda name: fleet.call(name, system.read, path=CONFIG))
    if unlike := [name for name, config in configs.items() if config and ('"servicelb"' in config) == job.service_lb]:
        yield (
            f"This run turns ServiceLB {'on' if job.service_lb else 'off'} and replaces {abridge(unlike)}, but servers "
            "that differ in that cannot join each other. Keep the old servers for one pulumi up, then remove them."
        )
