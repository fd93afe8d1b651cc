"""`k3mesh snapshot`."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from k3mesh.cli.common import AsJson, Component, Stack
from k3mesh.cli.deployed import deployed
from k3mesh.cli.table import plain_console, table
from k3mesh.lifecycle.k3s import snapshots
from k3mesh.remote.fleet import Fleet

app = typer.Typer(no_args_is_help=True, add_completion=False, help="Save, list and download etcd snapshots.")


@app.command()
def save(
    name: Annotated[str, typer.Option(help="The start of the snapshot's name.")] = "on-demand",
    stack: Stack = None,
    cluster: Component = None,
    as_json: AsJson = False,
) -> None:
    """Take a snapshot now, and print its name. It stays until you delete it."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}", name):
        raise typer.BadParameter("use up to 63 letters, digits, dots and dashes", param_hint="--name")
    with deployed(stack, cluster) as job, Fleet(job.access) as fleet:
        snapshot = snapshots.save(fleet, job, name)
    typer.echo(snapshot.to_json() if as_json else snapshot.name)


@app.command("list")
def list_all(stack: Stack = None, cluster: Component = None, as_json: AsJson = False) -> None:
    """List the snapshots on the servers' disks, oldest first."""
    with deployed(stack, cluster) as job, Fleet(job.access) as fleet:
        found = snapshots.listed(fleet, job)
    if as_json:
        typer.echo(json.dumps([snapshot.model_dump() for snapshot in found]))
        return
    listing = table([("Server", "Size", "Taken (UTC)", "Name"), *map(_row, found)])
    listing.columns[-1].no_wrap = True
    plain_console().print(listing)


def _row(one: snapshots.Snapshot) -> tuple[str, ...]:
    return one.server, decimal(one.size), f"{datetime.fromtimestamp(one.time, UTC):%Y-%m-%d %H:%M}", one.name


@app.command()
def download(
    name: Annotated[str | None, typer.Argument(help="By default the newest.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A new file, or a folder.")] = None,
    stack: Stack = None,
    cluster: Component = None,
    as_json: AsJson = False,
) -> None:
    """Copy a snapshot to this machine, and print its path. With the server token it opens every secret."""
    with deployed(stack, cluster) as job, Fleet(job.access) as fleet:
        path = snapshots.download(fleet, job, name, output)
    typer.echo(json.dumps({"path": str(path)}) if as_json else path)
