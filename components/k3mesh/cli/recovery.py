"""`k3mesh restore`."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from k3mesh.cli.common import AsJson, Component, Stack, Yes
from k3mesh.cli.deployed import deployed
from k3mesh.lifecycle.k3s import restore as restoring
from k3mesh.lifecycle.k3s.backups.snapshots import Snapshots
from k3mesh.remote.fleet import Fleet


def restore(
    snapshot: Annotated[
        str | None,
        typer.Option(help="A snapshot of this cluster: a file, a name on a disk or in the bucket, or latest."),
    ] = None,
    server: Annotated[str | None, typer.Option(help="The survivor whose data to keep, or where to restore.")] = None,
    stack: Stack = None,
    cluster: Component = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Recover from lost quorum with a surviving server, or from a snapshot with --snapshot.

    If no server is left: replace them in the stack file, run pulumi up, which stops at the servers, then restore.
    To undo an upgrade: set the old version, run pulumi up --skip-preview, which records it and refuses, then restore
    the before-upgrade snapshot.
    """
    with deployed(stack, cluster) as job, ExitStack() as borrowed:
        file = None if snapshot is None else Path(snapshot)
        if file and not file.is_file():
            with Fleet(job.access) as fleet:
                file = borrowed.enter_context(Snapshots.of(fleet, job).borrowed(str(snapshot)))
        plan = restoring.prepare(job, server, file)
        for step in plan.describe():
            typer.echo(f"  - {step}", err=True)
        if not yes:
            typer.confirm(f"Restore the cluster {job.k3s.name}?", abort=True, err=True)
        notes = restoring.restore(plan)
        if plan.lost:
            notes.append(f"Reinstall {', '.join(plan.lost)} and change generation, or remove it from the stack file.")
        notes.append("Now run pulumi up --refresh, and read its preview: it also applies any edit that is pending.")
        typer.echo(json.dumps({"restoredOn": plan.first, "notes": notes}) if as_json else "\n".join(notes))
