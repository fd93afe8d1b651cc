"""`k3mesh schema`."""

import json
from typing import Annotated

import typer

from k3mesh.plan.stack_schema import stack_schema


def schema_text() -> str:
    return json.dumps(stack_schema(), indent=2) + "\n"


def schema(as_json: Annotated[bool, typer.Option("--json", help="It is JSON either way.")] = False) -> None:
    """Print the JSON Schema of a stack file, for editors and linters."""
    typer.echo(schema_text(), nl=False)
