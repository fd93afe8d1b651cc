"""`k3mesh snapshot`."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from k3mesh.cli.common import AsJson, Component, Stack, Yes, ask
from k3mesh.cli.deployed import deployed
from k3mesh.cli.git_ignore import keep_out_of_git
from k3mesh.cli.table import plain_console, table
from k3mesh.lifecycle.k3s.backups import snapshots
from k3mesh.lifecycle.k3s.backups.snapshots import Snapshots
from k3mesh.plan.backups import LATEST, RestoreSecrets, bucket_of
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure
from k3mesh.remote.transfer import private_file

app = typer.Typer(no_args_is_help=True, add_completion=False, help="Save, list, download and delete etcd snapshots.")
Output = Annotated[Path | None, typer.Option("--output", "-o", help="A new file, or a folder.")]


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
def list_all(
    name: Annotated[str | None, typer.Argument(help="Only the copies of this one, or of latest.")] = None,
    stack: Stack = None,
    cluster: Component = None,
    as_json: AsJson = False,
) -> None:
    """List the snapshots on the servers' disks and in the bucket, oldest first."""
    with deployed(stack, cluster) as job, Fleet(job.access) as fleet:
        there = Snapshots.of(fleet, job)
        found = there.copies(name) if name else there.listed()
    if as_json:
        typer.echo(json.dumps([snapshot.model_dump() for snapshot in found]))
        return
    listing = table([("Server", "Size", "Taken (UTC)", "Name"), *map(_row, found)])
    listing.columns[-1].no_wrap = True
    plain_console().print(listing)


def _row(one: snapshots.Snapshot) -> tuple[str, ...]:
    return one.server, decimal(one.size), f"{datetime.fromtimestamp(one.time, UTC):%Y-%m-%d %H:%M}", one.name


def _new_file(output: Path | None, name: str) -> Path:
    target = output / name if output and output.is_dir() else output or Path(name)
    if target.exists():
        raise Failure(f"{target} exists already. Name another file with --output.")
    keep_out_of_git(target)
    return target


@app.command()
def download(
    name: Annotated[str, typer.Argument(help="A snapshot's name, or latest.")] = LATEST,
    output: Output = None,
    stack: Stack = None,
    cluster: Component = None,
    as_json: AsJson = False,
) -> None:
    """Copy a snapshot to this machine, and print its path. With the server token it opens every secret."""
    with deployed(stack, cluster) as job, Fleet(job.access) as fleet:
        there = Snapshots.of(fleet, job)
        chosen = there.copies(name)[0]
        there.download(chosen, path := _new_file(output, chosen.name))
    typer.echo(json.dumps({"path": str(path)}) if as_json else path)


@app.command()
def delete(
    name: Annotated[str, typer.Argument(help="A snapshot's name, or latest.")],
    stack: Stack = None,
    cluster: Component = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Delete a snapshot from the servers' disks and from the bucket."""
    with deployed(stack, cluster) as job, Fleet(job.access) as fleet:
        there = Snapshots.of(fleet, job)
        copies = there.copies(name)
        places = ", ".join(copy.server for copy in copies)
        ask(f"To delete {copies[0].name} from {places}.", yes)
        for copy in copies:
            there.delete(copy)
        if there.unseen:
            raise Failure(f"It is gone from {places}, but a copy may be left on {', '.join(there.unseen)}.")
    deleted = [copy.model_dump() for copy in copies]
    typer.echo(json.dumps({"deleted": deleted}) if as_json else f"Deleted {copies[0].name}.")


@app.command()
def export_secrets(
    output: Output = None, stack: Stack = None, cluster: Component = None, as_json: AsJson = False
) -> None:
    """Write the server tokens and the bucket's keys to a file. With it, a new stack is built from a snapshot."""
    with deployed(stack, cluster) as job:
        secrets = RestoreSecrets(
            server_passwords=tuple(job.tokens.server_passwords),
            bucket=bucket_of(job.k3s, job.tokens),
            fixed=job.k3s.fixed,
        )
        with private_file(path := _new_file(output, f"{job.k3s.name}-restore-secrets.json")) as file:
            file.write(f"{secrets.to_json()}\n".encode())
    typer.echo(json.dumps({"path": str(path)}) if as_json else path)
