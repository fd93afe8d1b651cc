"""`k3mesh doctor`."""

import json
from datetime import UTC, datetime
from typing import Annotated

import typer

from k3mesh.cli.common import AsJson, Component, Stack, Via
from k3mesh.cli.deployed import explaining, stored
from k3mesh.cli.doctor_metrics import metrics
from k3mesh.cli.doctor_view import show
from k3mesh.cli.via import job_via
from k3mesh.diagnose.doctor.case import Case
from k3mesh.diagnose.doctor.facts import History
from k3mesh.diagnose.doctor.gather import gather
from k3mesh.diagnose.doctor.report import report
from k3mesh.forecast.stored import StoredCluster
from k3mesh.phases.outcomes import Admin, Outcome

UNHEALTHY, NOT_EXAMINED = 1, 2
Timeout = Annotated[int, typer.Option(min=2, max=600, help="Seconds that a login, and then a host's checks, may take.")]


def doctor(
    stack: Stack = None,
    cluster: Component = None,
    via: Via = None,
    timeout: Timeout = 3,
    prometheus: Annotated[bool, typer.Option("--prometheus", help="Print metrics, and exit 0 with findings.")] = False,
    as_json: AsJson = False,
) -> None:
    """Examine the live cluster and name each fault with its cause and fix. Changes nothing.

    Exits 0 if it is healthy, 1 with findings, and 2 if the stack has no cluster to examine.
    """
    if prometheus and as_json:
        raise typer.BadParameter("cannot go with --json", param_hint="--prometheus")
    if via:
        with explaining(NOT_EXAMINED, as_json):
            job = job_via(via, stack, cluster)
            seen = report(Case(job, gather(job, timeout)))
    else:
        with stored(stack, cluster, NOT_EXAMINED, as_json) as found:
            job = found.bootstrapped()
            seen = report(Case(job, gather(job, timeout), _history(found)))
    if prometheus:
        typer.echo(metrics(seen), nl=False)
        return
    if as_json:
        typer.echo(json.dumps(seen))
    else:
        show(seen)
    if not seen["healthy"]:
        raise typer.Exit(UNHEALTHY)


def _history(found: StoredCluster) -> History:
    bootstrapping, admin = found.outcome("found", Outcome), found.outcome("credentials", Admin)
    return History(
        bootstrapped=datetime.fromtimestamp(bootstrapping.finished, UTC) if bootstrapping else None,
        kubeconfig_expires=admin.expires if admin else None,
        unfinished=tuple(found.unfinished),
    )
