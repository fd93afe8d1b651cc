"""The commands that need no host."""

import typer

from k3mesh.cli.plan import plan

app = typer.Typer()
app.command()(plan)
