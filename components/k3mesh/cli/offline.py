"""The commands that need no host."""

import typer

from k3mesh.cli.init import init
from k3mesh.cli.plan.command import plan
from k3mesh.cli.schema import schema

app = typer.Typer()
app.command()(init)
app.command()(schema)
app.command()(plan)
