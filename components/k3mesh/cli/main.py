"""The commands, by name."""

import typer

from k3mesh.cli import recovery, snapshot
from k3mesh.cli.plan import plan

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(plan)
app.command()(recovery.reboot)
app.command()(recovery.restore)
app.add_typer(snapshot.app, name="snapshot")


@app.callback()
def k3mesh() -> None:
    """Plan and operate k3mesh clusters."""
