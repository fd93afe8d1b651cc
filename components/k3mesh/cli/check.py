"""`k3mesh check`."""

import json
import re
from contextlib import chdir
from pathlib import Path
from typing import Annotated, Any

import typer

from k3mesh.cli import stack_files
from k3mesh.cli.common import AsJson, Component, Stack, reporting_refusals
from k3mesh.cli.deployed import explaining
from k3mesh.cli.pulumi_cli import ask_pulumi
from k3mesh.cli.stack_state import clusters_in, exported, the_one
from k3mesh.cli.table import plain_console
from k3mesh.diagnose.check import check_hosts
from k3mesh.phases.jobs import PreflightJob
from k3mesh.phases.outcomes import KnownHosts
from k3mesh.plan import plan_settings
from k3mesh.remote.access import Keyring
from k3mesh.remote.keys import public_key
from k3mesh.remote.report import Failure
from k3mesh.resources.project_files import project_file, read
from k3mesh.spec.stack_file import cluster_settings

HOST_PROBLEMS = 1


def check(
    stack_file: Annotated[Path | None, typer.Argument(help="By default the file of the selected stack.")] = None,
    stack: Stack = None,
    cluster: Component = None,
    as_json: AsJson = False,
) -> None:
    """Examine a stack file's existing hosts as pulumi up would, and change nothing.

    Exits 0 if all are fit, 1 if a host has a problem, and 2 if the file is refused.
    """
    with reporting_refusals(as_json):
        file = stack_file or stack_files.find(stack)
        text = read(file)
        plan = plan_settings(*cluster_settings(text))
    with explaining(HOST_PROBLEMS, as_json):
        project = project_file(file.parent)
        with chdir(project.parent if project else "."):
            stack = stack or stack_files.stack_of(file)
            keyring, memory, notes = _from_the_stack(stack, cluster, plan.spec.name, text)
        verdict = check_hosts(plan.mesh, keyring, memory)
    verdict["notes"] = [*notes, *verdict["notes"]]
    if as_json:
        typer.echo(json.dumps(verdict))
    else:
        _show(verdict)
    if not verdict["ok"]:
        raise typer.Exit(HOST_PROBLEMS)


def _from_the_stack(
    stack: str | None, cluster: str | None, planned: str, text: bytes
) -> tuple[Keyring, KnownHosts, list[str]]:
    """The keys and pins that the next `pulumi up` would use, as far as there is a stack to ask."""
    keyring, memory, notes = Keyring(owner="", seed="", vm_key=""), KnownHosts(), []
    # First without its secrets, so that nobody is asked to log in or for a passphrase that is not needed.
    export = ask_pulumi(stack, "stack", "export", quietly=True)
    deployed = export and any("preflight" in found.phases for found in clusters_in(export))
    clusters = clusters_in(exported(stack)) if deployed else []
    if cluster and clusters:
        clusters = [the_one(clusters, cluster)]
    elif len(clusters) > 1 or not stack:
        clusters = [found for found in clusters if found.name == planned]
    if clusters:
        found = the_one(clusters, None)
        job = found.job("preflight", PreflightJob)
        keyring, memory = job.keyring if job else keyring, found.outcome("preflight", KnownHosts) or memory
    else:
        notes.append("No deployed stack was found for this file, so its hosts are judged as for a first pulumi up.")
    if setting := re.search(rb"^ +((?:[\w-]+:)?sshPrivateKey):", text, re.MULTILINE):
        key = export and ask_pulumi(stack, "config", "get", setting[1].decode())
        if not key:
            return keyring, memory, [*notes, "sshPrivateKey could not be read through pulumi, so it was not used."]
        try:
            public_key(key)
        except ValueError as error:
            raise Failure(f"sshPrivateKey {error}.") from None
        keyring = keyring.model_copy(update={"supplied_key": key.strip()})
    return keyring, memory, notes


def _show(verdict: dict[str, Any]) -> None:
    console = plain_console(soft_wrap=True)
    for note in verdict["notes"]:
        console.print(f"Note: {note}", style="yellow")
    for problem in verdict["problems"]:
        console.print(f"  - {problem['host'] or problem['path']}: {problem['message']}".replace("\n", "\n    "))
    count, examined = len(verdict["problems"]), len(verdict["examined"])
    if count:
        console.print(
            f"{count} problem{'s' * (count > 1)} would stop pulumi up. No host was changed.", style="bold red"
        )
    else:
        fit = f"All {examined} hosts are fit." if examined > 1 else "The host is fit."
        console.print(fit if examined else "There is no existing host to examine.", style="bold green")
