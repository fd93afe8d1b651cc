"""`k3mesh plan`: what a stack file means, and what deploying it would do.

Without a stack or a token it must be quick, so what only those need is imported where it is used.
"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from k3mesh.cli import stack_files
from k3mesh.cli.common import REFUSED, AsJson, Component, reporting_refusals
from k3mesh.cli.plan.report import Report, summary
from k3mesh.plan import plan_settings
from k3mesh.resources.project_files import project_file, read
from k3mesh.resources.setup_files import with_project_files
from k3mesh.spec import Problem, Refusal
from k3mesh.spec.stack_file import cluster_settings


def plan(
    stack_file: Annotated[Path | None, typer.Argument(help="By default the only one, or the selected stack's.")] = None,
    deployed: Annotated[bool, typer.Option("--deployed", help="Say what an up would do to the file's stack.")] = False,
    stack: Annotated[str | None, typer.Option("--stack", "-s", help="The same, for the stack of this name.")] = None,
    cluster: Component = None,
    diagram: Annotated[bool, typer.Option("--diagram", help="Draw the layout as Mermaid.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown, for a pull request.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check a stack file, and show its nodes, paths, ports and the failures that it survives.

    With a Hetzner token it adds the monthly cost. Exits 2 on a refusal, and 1 if the stack cannot be read.
    """
    if markdown and (as_json or diagram):
        raise typer.BadParameter("cannot go with --json or --diagram", param_hint="--markdown")
    with reporting_refusals(as_json), _refusals_as_markdown(markdown):
        if cluster and not (deployed or stack):
            raise Refusal([Problem("--cluster", "has no effect without --deployed or --stack. Add one.")])
        stack_file = stack_file or stack_files.find(stack)
        project = project_file(stack_file.parent)
        planned = plan_settings(*cluster_settings(read(stack_file)))
        report = Report(with_project_files(planned, (project or stack_file).parent))
        if report.plan.hetzner and (others := stack_files.namesakes(stack_file, report.plan.spec.name)):
            report.beside_others.append(
                f"name: {report.plan.spec.name} is also the name in {', '.join(others)}. In one Hetzner project the "
                "two would want the same VMs and floating IP. Rename the newer one, or give it a project of its own."
            )
        settings = _compare(report, stack_file, stack, cluster, as_json) if deployed or stack else {}
    if as_json or not diagram:
        _add_cost(report, settings)
    _print(report, diagram, markdown, as_json)
    if report.forecast and report.forecast.problems:
        typer.echo(f"pulumi up would refuse. {Refusal(report.forecast.problems)}", err=True)
        raise typer.Exit(REFUSED)


@contextmanager
def _refusals_as_markdown(wanted: bool) -> Iterator[None]:
    try:
        yield
    except Refusal as refused:
        if wanted:
            from k3mesh.cli.plan.markdown import refusal

            typer.echo(refusal(refused.problems))
        raise


def _compare(report: Report, file: Path, stack: str | None, cluster: str | None, as_json: bool) -> Mapping[str, str]:
    """Returns the stack's own settings, if Hetzner's are among them."""
    from k3mesh.cli.deployed import explaining
    from k3mesh.cli.plan.deployed import against_export, stack_settings
    from k3mesh.cli.stack_state import exported

    project = project_file(file.parent) or project_file(Path())
    if not stack:
        if not (stack := stack_files.stack_of(file)):
            raise Refusal([Problem("--deployed", f"cannot tell the stack from the name {file.name}. Use --stack.")])
        # The selected name may say whose stack it is.
        selected = stack_files.selected_stack(project) or ""
        stack = selected if selected.endswith(f"/{stack}") else stack
    with explaining(as_json=as_json), chdir(project.parent if project else Path()):
        report.plan, report.forecast = against_export(report.plan, exported(stack), cluster)
        return stack_settings(stack) if report.plan.hetzner else {}


def _add_cost(report: Report, settings: Mapping[str, str]) -> None:
    if not report.plan.hetzner:
        return
    if not (token := (settings.get("hcloud:token") or os.environ.get("HCLOUD_TOKEN", "")).strip()):
        report.notes.append("For the monthly cost, set HCLOUD_TOKEN, or add --deployed to use the stack's token.")
        return
    from k3mesh.plan.credentials import HETZNER_API, HetznerApi
    from k3mesh.plan.hetzner.cost import monthly_cost
    from k3mesh.remote.hetzner.catalogue import price_list
    from k3mesh.remote.report import Failure

    endpoint = settings.get("hcloud:endpoint") or os.environ.get("HCLOUD_ENDPOINT") or HETZNER_API
    try:
        report.cost = monthly_cost(report.plan.hetzner, price_list(HetznerApi(token=token, endpoint=endpoint.strip())))
    except Failure as failure:
        report.notes.append(f"The monthly cost is left out: {failure}.")
        return
    for item in (item for item in report.cost.items if not item.each):
        report.notes.append(
            f"Hetzner lists no {item.name} in {item.location}, so up may fail. The total leaves it out."
        )


def _print(report: Report, diagram: bool, markdown: bool, as_json: bool) -> None:
    from k3mesh.render.diagram import diagram as drawn

    if as_json:
        typer.echo(json.dumps(summary(report) | ({"diagram": drawn(report.plan)} if diagram else {})))
    elif diagram:
        typer.echo(drawn(report.plan), nl=False)
    elif markdown:
        from k3mesh.cli.plan.markdown import markdown as written

        typer.echo(written(report))
    else:
        from k3mesh.cli.plan.text import show

        show(report)
