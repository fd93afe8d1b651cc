"""Before any host changes: stop if taking Traefik over, or turning ServiceLB off, would harm a live cluster."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from k3mesh.phases.fleet import Fleet
from k3mesh.phases.jobs import HandoverJob
from k3mesh.phases.report import Failure, Outcome
from k3mesh.phases.roster import read_roster
from k3mesh.render.k3s import CONFIG
from k3mesh.render.packaged import OURS, TRAEFIK_CONFIG
from k3mesh.spec.problems import abridge

_SERVICE = "svccontroller.k3s.cattle.io/svc"
_SERVICE_LB_SETS = f"/apis/apps/v1/daemonsets?labelSelector={_SERVICE}name"


def run(job: HandoverJob) -> Outcome:
    with Fleet(job.access) as fleet:
        deployed = list(read_roster(fleet, best_effort=True).with_role("server"))
        staying = [name for name in deployed if name in job.access.logins]
        asked = staying or [name for name in deployed if name not in job.servers]
        problems = [*_foreign_config(fleet, job, asked), *_stranded_services(fleet, job, asked)]
        problems += _mixed_servers(fleet, job, deployed)
    if problems:
        raise Failure.of("No host was changed. Mend these and run pulumi up again:", problems)
    return Outcome()


def _look(fleet: Fleet, servers: list[str], path: str) -> Any:
    """Without patience: an API that is down must not keep `up` from repairing it."""
    for server in servers:
        with suppress(Failure):
            status, answer = fleet.call(server, "api.request", method="GET", path=path, seconds=5)
            if status in (200, 404):
                return answer if status == 200 else None
    return None


def _foreign_config(fleet: Fleet, job: HandoverJob, servers: list[str]) -> Iterator[str]:
    config = _look(fleet, servers, TRAEFIK_CONFIG) if job.takes_traefik else None
    if config and not OURS.items() <= config["metadata"].get("labels", {}).items():
        ((key, value),) = OURS.items()
        yield (
            "Traefik has a HelmChartConfig of yours, which k3mesh would overwrite. Copy its values to ingress.values, "
            "remove it from whatever applies it, and hand it over: "
            f"kubectl -n kube-system label --overwrite helmchartconfig traefik {key}={value}"
        )


def _stranded_services(fleet: Fleet, job: HandoverJob, servers: list[str]) -> Iterator[str]:
    found = _look(fleet, servers, _SERVICE_LB_SETS) if not job.service_lb and not job.service_lb_chosen else None
    labels = (item["metadata"]["labels"] for item in (found or {}).get("items", []))
    services = {f"{label[_SERVICE + 'namespace']}/{label[_SERVICE + 'name']}" for label in labels}
    if stranded := sorted(services - {"kube-system/traefik"}):
        yield (
            f"ServiceLB is about to be turned off, but it serves {abridge(stranded)}. Set serviceLb: true to keep it; "
            "or serviceLb: false, and reach them through forward."
        )


def _mixed_servers(fleet: Fleet, job: HandoverJob, deployed: list[str]) -> Iterator[str]:
    """k3s refuses a joining server whose ServiceLB differs from that of the one that it happens to ask."""
    departing = [name for name in deployed if name not in job.servers] if set(job.servers) - set(deployed) else []
    configs, _ = fleet.attempt(departing, lambda name: fleet.call(name, "system.read", path=CONFIG))
    if unlike := [name for name, config in configs.items() if config and ('"servicelb"' in config) == job.service_lb]:
        yield (
            f"This run turns ServiceLB {'on' if job.service_lb else 'off'} and replaces {abridge(unlike)}, but servers "
            "that differ in that cannot join each other. Keep the old servers for one pulumi up, then remove them."
        )
