"""`k3mesh plan`: what a stack file means, worked out offline."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from k3mesh.plan import Plan, plan_settings
from k3mesh.spec import Problem, Refusal
from k3mesh.spec.stack_file import LARGEST_FILE, cluster_settings

REFUSED = 2


def plan(
    stack_file: Annotated[Path, typer.Argument(help="A stack file, like stacks/Pulumi.prod.yaml.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Check a stack file and show its nodes, addresses and paths. Works offline; exits 2 on a refusal."""
    try:
        planned = plan_settings(*cluster_settings(_read(stack_file)))
    except Refusal as refusal:
        typer.echo(str(refusal), err=True)
        if as_json:
            problems = [{"path": problem.path, "message": problem.text} for problem in refusal.problems]
            typer.echo(json.dumps({"problems": problems}))
        raise typer.Exit(REFUSED) from None
    if as_json:
        typer.echo(json.dumps(summary(planned)))
    else:
        _show(planned)


def _read(stack_file: Path) -> bytes:
    try:
        with stack_file.open("rb") as file:
            return file.read(LARGEST_FILE + 1)
    except OSError as error:
        text = f"cannot be read: {error.strerror}. Name a stack file, like stacks/Pulumi.prod.yaml."
        raise Refusal([Problem(str(stack_file), text)]) from None


def summary(planned: Plan) -> dict[str, Any]:
    nodes = {
        name: {
            "role": member.role,
            "meshAddress": member.mesh_address,
            "joinUrls": list(planned.k3s.nodes[name].join_urls) if name in planned.k3s.nodes else [],
            "peers": {peer: "direct" if hop == peer else hop for peer, hop in planned.paths.routes(name).items()},
        }
        for name, member in planned.mesh.members.items()
    }
    endpoint = planned.endpoint
    return {"joinAddress": endpoint.url, "sans": endpoint.sans, "warnings": planned.warnings, "nodes": nodes}


def _show(planned: Plan) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    table = Table(box=None, pad_edge=False)
    for heading in ("Node", "Role", "Address", "Mesh address", "Joins at"):
        table.add_column(heading, overflow="fold")
    for node in planned.nodes:
        where = " ".join(node.addresses) if node.host else f"{node.pool.type} in {node.pool.location}"
        urls = planned.k3s.nodes[node.name].join_urls if node.name in planned.k3s.nodes else ()
        table.add_row(node.name, node.role, where, planned.mesh.members[node.name].mesh_address, "\n".join(urls))
    console.print(f"Cluster {planned.spec.name}, k3s {planned.spec.version}, at {planned.endpoint.url}")
    console.print(f"Certificate names: {', '.join(planned.endpoint.sans)}\n", soft_wrap=True)
    console.print(table)
    for warning in planned.warnings:
        console.print(f"\nWarning: {warning}", style="yellow", soft_wrap=True)
