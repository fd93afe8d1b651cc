"""The `k3mesh` command."""

import pkgutil
from collections import UserDict
from importlib import metadata
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

_COMMANDS = {
    "init": "init:init",
    "schema": "schema:schema",
    "plan": "plan.command:plan",
    "check": "check:check",
    "doctor": "doctor:doctor",
    "kubeconfig": "kubeconfig.command:kubeconfig",
    "ssh": "ssh:app",
    "reboot": "maintenance:reboot",
    "patch": "maintenance:patch",
    "restore": "recovery:restore",
    "snapshot": "snapshot:app",
}


class _Commands(UserDict[str, Any]):
    """Each is imported when it is asked for, so that `plan` loads nothing that logs in to hosts."""

    def __getitem__(self, name: str) -> Any:
        found = pkgutil.resolve_name(f"k3mesh.cli.{self.data[name]}")
        if not isinstance(own := found, typer.Typer):
            (own := typer.Typer(add_completion=False)).command()(found)
        own.rich_markup_mode = None
        command = typer.main.get_command(own)
        command.name = name
        # Or the list of commands would cut each summary short.
        for one in (command, *getattr(command, "commands", {}).values()):
            one.short_help = (one.help or "").partition("\n")[0]
        return command


class _Group(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = _Commands(_COMMANDS)


# Rich's help would take [user@] for markup, and show flags as if they took a value.
app = typer.Typer(
    cls=_Group, rich_markup_mode=None, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"k3mesh {metadata.version('k3mesh')}")
        raise typer.Exit


@app.callback()
def k3mesh(
    _: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Plan and operate k3mesh clusters."""
