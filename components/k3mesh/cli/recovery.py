"""`k3mesh restore`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from k3mesh.cli.common import AsJson, Component, Stack, Yes
from k3mesh.cli.deployed import deployed
from k3mesh.lifecycle.k3s import restore as restoring


def restore(
    snapshot: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A downloaded snapshot of this cluster.")
    ] = None,
    server: Annotated[str | None, typer.Option(help="The survivor whose data to keep, or where to restore.")] = None,
    stack: Stack = None,
    cluster: Component = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Recover from lost quorum with a surviving server, or from a snapshot with --snapshot.

    If no server is left: replace them in the stack file, run pulumi up, which stops at the servers, then restore.
    To undo an upgrade: set the old version, run pulumi up, which refuses it, then restore the before-upgrade snapshot.
    """
    with deployed(stack, cluster) as job:
        plan = restoring.prepare(job, server, snapshot)
        for step in plan.describe():
            typer.echo(f"  - {step}", err=True)
        if not yes:
            typer.confirm(f"Restore the cluster {job.k3s.name}?", abort=True, err=True)
        notes = restoring.restore(plan)
        if plan.lost:
            notes.append(f"Reinstall {', '.join(plan.lost)} and change generation, or remove it from the stack file.")
        notes.append("Now run pulumi up --refresh, and read its preview: it also applies any edit that is pending.")
        typer.echo(json.dumps({"restoredOn": plan.first, "notes": notes}) if as_json else "\n".join(notes))
