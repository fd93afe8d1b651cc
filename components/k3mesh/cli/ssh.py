"""`k3mesh ssh`."""

import json
import shlex
import subprocess
import sys
from contextlib import closing
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from k3mesh.cli.common import Component, Stack
from k3mesh.cli.deployed import stored
from k3mesh.cli.stack_state import StoredCluster
from k3mesh.phases.jobs import PreflightJob
from k3mesh.phases.outcomes import KnownHosts
from k3mesh.plan.mesh import Login
from k3mesh.remote.key_agent import KeyAgent
from k3mesh.remote.report import Failure
from k3mesh.remote.session import Fault, fault_of
from k3mesh.remote.ssh import Ssh
from k3mesh.spec.problems import suggest

app = typer.Typer(add_completion=False)
# As ssh itself does, so that no status of the command's is mistaken for it.
NOT_LOGGED_IN = 255
_WITH_A_VALUE = ("--stack", "-s", "--cluster")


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
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the login, and the command's output, as JSON.")
    ] = False,
) -> None:
    """Log in to a host with the stack's keys and its pinned host key. Exits as the command does, or with 255."""
    name = node.lower()
    line = [command[0] if len(command) == 1 else shlex.join(command)] if command else []
    with stored(stack, cluster, NOT_LOGGED_IN, as_json) as found, closing(KeyAgent()) as agent:
        login, keys = _login(found, name)
        said: dict[str, object] = {"node": name, "address": login.address, "user": login.user, "port": login.port}
        said |= {"jump": login.jump, "hostKey": login.host_key}
        status = 0
        if line or not as_json:
            program, *arguments = _that_opens(Ssh(agent, name, login, keys).attempts())
            terminal = "-t" if sys.stdin.isatty() and sys.stdout.isatty() and not as_json else "-T"
            argv = [program, terminal, *arguments, *line]
            done = subprocess.run(argv, capture_output=as_json, encoding="utf-8", errors="replace")
            status = done.returncode if done.returncode >= 0 else 128 - done.returncode
            said |= {"exitStatus": status, "stdout": done.stdout, "stderr": done.stderr}
    if as_json:
        typer.echo(json.dumps(said))
    raise typer.Exit(status)


def _login(found: StoredCluster, name: str) -> tuple[Login, list[str]]:
    """From preflight, which also knows offline hosts and those of a first run that failed later."""
    job, memory = found.job("preflight", PreflightJob), found.outcome("preflight", KnownHosts)
    if job is None or memory is None:
        raise Failure("No host has passed preflight yet, so no host key is pinned. Run k3mesh check, then pulumi up.")
    if name not in job.mesh.members:
        raise Failure(f"{name} is not a node. {suggest(name, job.mesh.members)}")
    login = memory.pinned(name, job.mesh.members[name].login)
    if not login.host_key:
        raise Failure(f"{name} has been offline since it was added, so no host key is pinned. Use plain ssh.")
    return login, memory.access(job.keyring, job.mesh).keyring.keys_for(login)


def _that_opens(attempts: list[list[str]]) -> list[str]:
    """Tried with a command of no effect: the user's own must never run twice."""
    for program, *arguments in attempts[:-1]:
        tried = subprocess.run([program, "-T", "-n", *arguments, "true"], capture_output=True, errors="replace")
        if fault_of(tried.returncode, tried.stderr) is not Fault.LOGIN:
            return [program, *arguments]
    return attempts[-1]
