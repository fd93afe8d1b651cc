"""`k3mesh ssh`."""

import json
import shlex
import subprocess
import sys
from contextlib import ExitStack
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from k3mesh.cli.common import Component, Stack, Via
from k3mesh.cli.deployed import explaining
from k3mesh.cli.stack_state import clusters_in, exported, the_one
from k3mesh.cli.via import job_via
from k3mesh.phases.jobs import PreflightJob
from k3mesh.phases.outcomes import KnownHosts
from k3mesh.plan.mesh import Login
from k3mesh.remote.access import Access
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure
from k3mesh.remote.session import Fault, fault_of
from k3mesh.spec.problems import suggest

app = typer.Typer(add_completion=False)
# As ssh itself does, so that no status of the command's is mistaken for it.
NOT_LOGGED_IN = 255
_WITH_A_VALUE = ("--stack", "-s", "--cluster", "--via")


class OptionsEndAtTheCommand(TyperCommand):
    """Our options may stand on either side of NODE. From the next word on, all belong to the host's command."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ours = args[: args.index("--")] if "--" in args else args
        words = [
            at for at, word in enumerate(ours) if word[:1] != "-" and (not at or ours[at - 1] not in _WITH_A_VALUE)
        ]
        return super().parse_args(ctx, [*args[: words[1]], "--", *args[words[1] :]] if words[1:] else args)


@app.command(cls=OptionsEndAtTheCommand)
def ssh(
    node: Annotated[str, typer.Argument(help="The node's name, as in the stack file.")],
    command: Annotated[
        list[str] | None, typer.Argument(help="One word is a line for the shell; several are passed as they are.")
    ] = None,
    stack: Stack = None,
    cluster: Component = None,
    via: Via = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the login, and the command's output, as JSON.")
    ] = False,
) -> None:
    """Log in to a host with the stack's keys and its pinned host key. Exits as the command does, or with 255."""
    name = node.lower()
    line = [command[0] if len(command) == 1 else shlex.join(command)] if command else []
    with explaining(NOT_LOGGED_IN, as_json), ExitStack() as held:
        job = job_via(via, stack, cluster) if via else None
        access, nodes = (job.access, list(job.mesh.members)) if job else _from_the_stack(stack, cluster)
        login = _login(access, nodes, name)
        said: dict[str, object] = {"node": name, "address": login.address, "user": login.user, "port": login.port}
        said |= {"jump": login.jump, "hostKey": login.host_key}
        status = 0
        if line or not as_json:
            program, *arguments = _that_opens(held.enter_context(Fleet(access)), name)
            terminal = "-t" if sys.stdin.isatty() and sys.stdout.isatty() and not as_json else "-T"
            argv = [program, terminal, *arguments, *line]
            done = subprocess.run(argv, capture_output=as_json, encoding="utf-8", errors="replace")
            status = done.returncode if done.returncode >= 0 else 128 - done.returncode
            said |= {"exitStatus": status, "stdout": done.stdout, "stderr": done.stderr}
    if as_json:
        typer.echo(json.dumps(said))
    raise typer.Exit(status)


def _from_the_stack(stack: str | None, cluster: str | None) -> tuple[Access, list[str]]:
    """From preflight, which also knows offline hosts and those of a first run that failed later."""
    found = the_one(clusters_in(exported(stack)), cluster)
    job, memory = found.job("preflight", PreflightJob), found.outcome("preflight", KnownHosts)
    if job is None or memory is None:
        raise Failure("No host has passed preflight yet, so no host key is pinned. Run k3mesh check, then pulumi up.")
    logins = {name: memory.pinned(name, member.login) for name, member in job.mesh.members.items()}
    return memory.access(job.keyring, job.mesh).model_copy(update={"logins": logins}), list(logins)


def _login(access: Access, nodes: list[str], name: str) -> Login:
    if name not in nodes:
        raise Failure(f"{name} is not a node. {suggest(name, nodes)}")
    if not (login := access.logins.get(name)) or not login.host_key:
        raise Failure(f"{name} has been offline, so no host key is pinned. Use plain ssh.")
    return login


def _that_opens(fleet: Fleet, name: str) -> list[str]:
    """Tried with a command of no effect: the user's own must never run twice."""
    fleet.relayed([name])
    attempts = fleet.attempts(name, fleet.relays.get(name))
    for program, *arguments in attempts[:-1]:
        tried = subprocess.run([program, "-T", "-n", *arguments, "true"], capture_output=True, errors="replace")
        if fault_of(tried.returncode, tried.stderr) is not Fault.LOGIN:
            return [program, *arguments]
    return attempts[-1]
