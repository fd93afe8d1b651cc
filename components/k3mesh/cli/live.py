"""The commands that log in to hosts."""

import typer

from k3mesh.cli import recovery, snapshot

app = typer.Typer()
app.command()(recovery.reboot)
app.command()(recovery.restore)
app.add_typer(snapshot.app, name="snapshot")
