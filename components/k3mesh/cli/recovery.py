"""`k3mesh restore` and `k3mesh reboot`."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from k3mesh.cli.deployed import AsJson, Component, Stack, Yes, deployed, pulumi_command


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
    """
    from k3mesh.operations import restore as restoring
    from k3mesh.phases.report import Failure

    with deployed(stack, cluster) as job:
        plan = restoring.prepare(job, server, snapshot)
        for step in (*plan.describe(), "Then pulumi up runs, with the stack file as it is now."):
            typer.echo(f"  - {step}", err=True)
        if not yes:
            typer.confirm(f"Restore the cluster {job.k3s.name}?", abort=True, err=True)
        notes = restoring.restore(plan)
        if plan.lost:
            notes.append(f"Reinstall {', '.join(plan.lost)} and change generation, or remove it from the stack file.")
        typer.echo(json.dumps({"restoredOn": plan.first, "notes": notes}) if as_json else "\n".join(notes))
        if subprocess.run(pulumi_command(stack, "up", "--yes", "--skip-preview"), stdout=sys.stderr).returncode:
            raise Failure("The data is restored, but pulumi up failed. Mend what it says, and run it again.")


def reboot(
    nodes: Annotated[list[str] | None, typer.Argument(help="By default every online host.")] = None,
    stack: Stack = None,
    cluster: Component = None,
    as_json: AsJson = False,
) -> None:
    """Drain, reboot and uncordon hosts one at a time, never at the cost of etcd's quorum."""
    from k3mesh.operations import reboot as rebooting

    with deployed(stack, cluster) as job:
        done = rebooting.reboot(job, [name.lower() for name in nodes or ()])
    typer.echo(json.dumps({"rebooted": done}) if as_json else f"Rebooted {', '.join(done)}.")
