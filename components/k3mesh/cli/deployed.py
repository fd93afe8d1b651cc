"""The cluster as the last `pulumi up` recorded it, for the commands that work on a live one.

Every command imports this, so what is slow to load is imported where it is used.
"""

import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from k3mesh.cli.stack_state import StoredCluster
    from k3mesh.phases.jobs import ClusterJob

Stack = Annotated[str | None, typer.Option("--stack", "-s", help="The Pulumi stack. By default the selected one.")]
Component = Annotated[str | None, typer.Option("--cluster", help="The cluster's name, if the stack has several.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
_NO_SSH = "There is no ssh on this machine's PATH. Install the OpenSSH client."


@contextmanager
def explaining(status: int = 1, as_json: bool = False) -> Iterator[None]:
    """Ends the command with a message and `status` if anything inside fails."""
    from k3mesh.plan.record import NewerFormat
    from k3mesh.remote.report import Failure

    # Unwind, so that a server that was deprioritised for a restart is reinstated.
    endings = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) is signal.SIG_DFL]
    for number in endings:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    except (Failure, NewerFormat, OSError) as failure:
        text = _NO_SSH if isinstance(failure, FileNotFoundError) and failure.filename == "ssh" else str(failure)
        typer.echo(text, err=True)
        if as_json:
            typer.echo(json.dumps({"error": text}))
        raise typer.Exit(status) from None
    finally:
        for number in endings:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def stored(stack: str | None, cluster: str | None, status: int = 1, as_json: bool = False) -> Iterator["StoredCluster"]:
    """As `explaining`, with what the state holds of the cluster, bootstrapped or not."""
    from k3mesh.cli.stack_state import stored_clusters, the_one
    from k3mesh.remote.report import Failure

    with explaining(status, as_json):
        found = the_one(stored_clusters(stack), cluster)
        try:
            yield found
        except Failure as failure:
            raise Failure(found.record.without_secrets(str(failure)) if found.record else str(failure)) from None


@contextmanager
def deployed(stack: str | None, cluster: str | None) -> Iterator["ClusterJob"]:
    """Ends the command with a message and status 1 if anything inside fails."""
    with stored(stack, cluster) as found:
        yield found.bootstrapped()
