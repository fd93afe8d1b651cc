"""The `k3mesh` command."""

import pkgutil
from collections import UserDict
from typing import Any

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
        command = typer.main.get_command(own)
        command.name = name
        return command


class _Group(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = _Commands(_COMMANDS)


app = typer.Typer(cls=_Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def k3mesh() -> None:
    """Plan and operate k3mesh clusters."""
