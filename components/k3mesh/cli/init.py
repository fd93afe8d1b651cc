"""`k3mesh init`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.markup import escape

from k3mesh.cli.common import AsJson, reporting_refusals
from k3mesh.cli.schema import schema_text
from k3mesh.plan import plan_settings
from k3mesh.scaffold import project, source
from k3mesh.scaffold.answers import DEFAULT_LOCATION, DEFAULT_NAME, HOST_FORM, KINDS, ONLY_SERVERS, items, settings_from
from k3mesh.spec import Problem, Refusal
from k3mesh.spec.kubernetes_values import EXAMPLE_VERSION
from k3mesh.spec.pools import NETWORK_ZONES
from k3mesh.spec.values import choice

_QUESTIONS = {
    "--kind": f"Where the cluster runs ({', '.join(KINDS)})",
    "--name": "The cluster's name",
    "--admin-cidr": "Your address as the cluster sees it, or a range; it may reach the API",
    "--location": f"Hetzner's location ({', '.join(NETWORK_ZONES)})",
    "--balancer": f"Your balancers, best two, each as {HOST_FORM}; none to have the servers balance",
    "--server": f"Your servers, best three, each as {HOST_FORM}",
    "--agent": f"Your agents, each as {HOST_FORM}",
    "--vip": "A free address on their segment, for them to share; none for one server, or a balancer that you have",
    "--address": "The address of the load balancer that you have",
}
_NEEDED = {"hybrid": ("--agent",), "onprem": ("--server",)}
_USED_BY = {
    **dict.fromkeys(("--location", "--type"), ("hetzner", "hybrid", *ONLY_SERVERS)),
    **dict.fromkeys(("--balancer", "--server", "--vip", "--address"), ("onprem",)),
    **dict.fromkeys(("--agent", "--user"), ("onprem", "hybrid")),
}
_SUGGESTED = {"--name": DEFAULT_NAME, "--location": DEFAULT_LOCATION}
_HOSTS = escape(f"as {HOST_FORM}. Repeat it, or list several with commas.")


def init(
    folder: Annotated[Path, typer.Argument(help="An empty or new folder, or a project to add a stack to.")] = Path(),
    kind: Annotated[
        str | None, typer.Option(help=f"{', '.join(KINDS)}. hybrid is Hetzner with your own agents.")
    ] = None,
    name: Annotated[str | None, typer.Option(help=f"Of the cluster and its stack. By default {DEFAULT_NAME}.")] = None,
    admin_cidr: Annotated[list[str] | None, typer.Option(help="Your address or range. Repeat it for more.")] = None,
    location: Annotated[str | None, typer.Option(help=f"At Hetzner. By default {DEFAULT_LOCATION}.")] = None,
    vm_type: Annotated[str | None, typer.Option("--type", help="Of Hetzner's servers and agents, like cpx32.")] = None,
    balancer: Annotated[list[str] | None, typer.Option(help=f"A balancer of yours, {_HOSTS}")] = None,
    server: Annotated[list[str] | None, typer.Option(help="A server of yours, likewise.")] = None,
    agent: Annotated[list[str] | None, typer.Option(help="An agent of yours, likewise.")] = None,
    vip: Annotated[str | None, typer.Option(help="A free address for your balancers, or else your servers.")] = None,
    address: Annotated[str | None, typer.Option(help="Instead of --vip: a load balancer that you have.")] = None,
    user: Annotated[str | None, typer.Option(help="The SSH user of hosts that name none.")] = None,
    k3s_version: Annotated[str, typer.Option(help="The k3s release.")] = EXAMPLE_VERSION,
    release_mirror: Annotated[str | None, typer.Option(help="Where k3s comes from, if not from GitHub.")] = None,
    origin: Annotated[
        str | None, typer.Option("--source", help="k3mesh's wheel, folder or URL. By default where this one came from.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a Pulumi project, or a further stack. Asks for what the flags leave out; exits 2 on a refusal."""
    flags = {"--kind": kind, "--name": name, "--location": location, "--type": vm_type, "--vip": vip, "--user": user}
    flags |= {"--address": address, "--k3s-version": k3s_version, "--release-mirror": release_mirror}
    lists = {"--admin-cidr": admin_cidr, "--balancer": balancer, "--server": server, "--agent": agent}
    given = {flag: value for flag, value in flags.items() if value is not None}
    given |= {flag: " ".join(values) for flag, values in lists.items() if values}
    with reporting_refusals(as_json):
        if project.is_ours(folder):
            if origin is not None:
                raise Refusal([Problem("--source", "has no effect in a project that exists. Edit requirements.txt.")])
            plan, notes = plan_settings(settings_from(_completed(given))), list[str]()
            files = project.further_stack(folder, plan)
        else:
            project.refuse_unless_empty(folder)
            requirement, notes = source.requirement(source.installed_from() if origin is None else source.given(origin))
            plan = plan_settings(settings_from(_completed(given)))
            files = project.project_files(plan, requirement, schema_text())
        written = project.write(folder, files)
    notes += [f"{file} was there already, and is kept. See that it lists .venv." for file in files.keys() - written]
    commands = project.next_commands(folder, plan)
    if as_json:
        place = {"folder": str(folder.resolve()), "stack": plan.spec.name, "stackFile": project.stack_file_of(plan)}
        typer.echo(json.dumps(place | {"files": written, "warnings": plan.warnings, "notes": notes, "next": commands}))
        return
    typer.echo(f"Wrote {', '.join(written)}.\nThe cluster's settings are in {project.stack_file_of(plan)}.")
    for line in (*(f"Warning: {warning}" for warning in plan.warnings), *(f"Note: {note}" for note in notes)):
        typer.echo(line)
    typer.echo("\nNext, once Pulumi has a backend (pulumi login):\n" + "\n".join(f"  {line}" for line in commands))


def _completed(given: dict[str, str]) -> dict[str, str]:
    """With every answer that this kind needs, and none that it would ignore."""
    at_terminal, given = sys.stdin is not None and sys.stdin.isatty(), dict(given)
    asking = at_terminal and "--kind" not in given
    if asking:
        given["--kind"] = _ask("--kind", KINDS[0])
    try:
        kind = given["--kind"] = choice(*KINDS)(given["--kind"]) if "--kind" in given else ""
    except ValueError as error:
        raise Refusal([Problem("--kind", str(error))]) from None
    usable = [flag for flag in (*_QUESTIONS, *given) if not kind or kind in _USED_BY.get(flag, KINDS)]
    problems = [
        Problem(flag, f"has no effect with --kind {kind}. Remove it, or use --kind {' or '.join(_USED_BY[flag])}.")
        for flag in given
        if flag not in usable
    ]
    missing = [flag for flag in ("--kind", "--admin-cidr", *_NEEDED.get(kind, ())) if not items(given.get(flag))]
    if at_terminal and not problems and (missing or asking):
        for flag in (flag for flag in _QUESTIONS if flag in missing or (flag in usable and flag not in given)):
            if flag == "--address" and (given.get("--vip") or len(items(given["--server"])) == 1):
                continue
            given[flag] = _ask(flag, None if flag in missing else _SUGGESTED.get(flag, ""))
    elif not at_terminal:
        problems += [
            Problem(flag, f"is missing, and there is no terminal to ask at. {_QUESTIONS[flag]}.") for flag in missing
        ]
    if problems:
        raise Refusal(problems)
    return given


def _ask(flag: str, default: str | None) -> str:
    return str(typer.prompt(_QUESTIONS[flag], default=default, show_default=bool(default), err=True))
