"""The cluster as the last `pulumi up` recorded it, for the commands that work on a live one."""

import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from k3mesh.cli.stack_state import clusters_in, exported, the_one
from k3mesh.forecast.stored import StoredCluster
from k3mesh.phases.jobs import ClusterJob
from k3mesh.plan.record import NewerFormat
from k3mesh.remote.report import Failure


@contextmanager
def explaining(status: int = 1, as_json: bool = False) -> Iterator[None]:
    """Ends the command with a message and `status` if anything inside fails."""
    # Unwind, so that a server that was deprioritised for a restart is reinstated.
    endings = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) is signal.SIG_DFL]
    for number in endings:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    except (Failure, NewerFormat, OSError) as failure:
        typer.echo(str(failure), err=True)
        if as_json:
            typer.echo(json.dumps({"error": str(failure)}))
        raise typer.Exit(status) from None
    finally:
        for number in endings:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def stored(stack: str | None, cluster: str | None, status: int = 1, as_json: bool = False) -> Iterator[StoredCluster]:
    """As `explaining`, with what the state holds of the cluster, bootstrapped or not."""
    with explaining(status, as_json):
        found = the_one(clusters_in(exported(stack)), cluster)
        try:
            yield found
        except Failure as failure:
            raise Failure(found.record.without_secrets(str(failure)) if found.record else str(failure)) from None


@contextmanager
def deployed(stack: str | None, cluster: str | None) -> Iterator[ClusterJob]:
    """Ends the command with a message and status 1 if anything inside fails."""
    with stored(stack, cluster) as found:
        yield found.bootstrapped()
