"""How the offline commands say no."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import typer

from k3mesh.spec import Problem, Refusal

REFUSED = 2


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
