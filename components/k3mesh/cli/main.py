"""The `k3mesh` command."""

import typer

from k3mesh.cli import live, offline

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(offline.app)
app.add_typer(live.app)


@app.callback()
def k3mesh() -> None:
    """Plan and operate k3mesh clusters."""
