"""The cluster as the last `pulumi up` recorded it, for the commands that work on a live one."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from k3mesh.phases.jobs import ClusterJob
from k3mesh.phases.report import Failure

Stack = Annotated[str | None, typer.Option("--stack", "-s", help="The Pulumi stack. By default the selected one.")]
Component = Annotated[str | None, typer.Option("--cluster", help="The cluster's name, if the stack has several.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
_RECORD = "k3mesh:index:Cluster$command:local:Command::"


def pulumi_command(stack: str | None, *arguments: str) -> list[str]:
    return ["pulumi", *arguments, *([f"--stack={stack}"] if stack else [])]


def _recorded_job(stack: str | None, cluster: str | None) -> ClusterJob:
    # Only stdout is taken, so that Pulumi can still ask for its passphrase.
    exported = subprocess.run(pulumi_command(stack, "stack", "export", "--show-secrets"), stdout=subprocess.PIPE)
    if exported.returncode:
        raise Failure(
            "The stack could not be read. Run this in the project's folder, with --stack if none is selected."
        )
    resources = json.loads(exported.stdout)["deployment"].get("resources") or []
    records = [item for item in resources if _RECORD in item["urn"] and item["urn"].endswith("-record")]
    jobs = [ClusterJob.model_validate_json(json.loads(item["inputs"]["stdin"]["plaintext"])) for item in records]
    matches = [job for job in jobs if cluster in (None, job.k3s.name)]
    if len(matches) != 1:
        names = ", ".join(job.k3s.name for job in jobs)
        raise Failure(f"Name one with --cluster: {names}." if jobs else "This stack has no cluster yet. Run pulumi up.")
    return matches[0]


@contextmanager
def deployed(stack: str | None, cluster: str | None) -> Iterator[ClusterJob]:
    """Ends the command with a message and status 1 if anything inside fails."""
    job = None
    try:
        yield (job := _recorded_job(stack, cluster))
    except (Failure, OSError) as failure:
        typer.echo(job.without_secrets(str(failure)) if job else str(failure), err=True)
        raise typer.Exit(1) from None
