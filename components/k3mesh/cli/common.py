"""The options that commands share, and how they say no."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from k3mesh.spec import Problem, Refusal

REFUSED = 2
Stack = Annotated[str | None, typer.Option("--stack", "-s", help="The Pulumi stack. By default the selected one.")]
Component = Annotated[str | None, typer.Option("--cluster", help="The cluster's name, if the stack has several.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
Via = Annotated[
    str | None, typer.Option(help="Without the stack: a server, as [user@]host[:port], that your own SSH key opens.")
]


def at_a_terminal() -> bool:
    return sys.stdin.isatty()


def ask(plan: str, yes: bool) -> None:
    typer.echo(plan, err=True)
    if at_a_terminal() and not yes:
        typer.confirm("Go on?", abort=True, err=True)


def problems_as_json(problems: Iterable[Problem]) -> list[dict[str, str]]:
    return [{"path": problem.path, "message": problem.text} for problem in problems]


@contextmanager
def reporting_refusals(as_json: bool) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        typer.echo(str(refusal), err=True)
        if as_json:
            typer.echo(json.dumps({"problems": problems_as_json(refusal.problems)}))
        raise typer.Exit(REFUSED) from None
