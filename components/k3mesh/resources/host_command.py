"""A user's own script on a host of a mesh."""

from dataclasses import dataclass
from functools import partial

import pulumi
from pulumi import Input, Output

from k3mesh.phases.jobs import ScriptJob
from k3mesh.phases.outcomes import Printed
from k3mesh.plan.mesh import MeshPlan
from k3mesh.remote.access import Access
from k3mesh.resources import phase
from k3mesh.resources.engine import applied, refuse
from k3mesh.resources.mesh import Mesh


@dataclass(frozen=True)
class HostCommandArgs:
    """Scripts run as root under `bash -euo pipefail`. They and `stdin` are secret in the state, and in no argv.

    Example: `HostCommandArgs(mesh, "cp-1", "cat > /etc/motd", stdin="Welcome", on_delete="rm -f /etc/motd")`
    """

    mesh: Mesh
    host: str
    script: Input[str]
    stdin: Input[str] = ""
    on_delete: Input[str] = ""
    """Runs when the resource is deleted. Its failure is reported, and stops nothing."""
    timeout: int = 600
    """Seconds."""


class HostCommand(pulumi.ComponentResource):
    """Runs a script on a host, with the mesh's login and pinned host key, once the mesh is connected.

    It runs again when its arguments, the host's login or generation, or the mesh's `reconcile` change, so it must be
    safe to repeat. If it fails, the end of its stderr is shown.

    Example: `HostCommand("kernel", HostCommandArgs(mesh, "cp-1", "uname -r")).stdout`
    """

    stdout: Output[str]
    """Secret."""

    def __init__(self, name: str, args: HostCommandArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        if not isinstance(args.timeout, int) or args.timeout < 1:
            refuse(f"{name}: timeout must be a whole number of seconds, like 600.")
        address = args.mesh.address(args.host)
        super().__init__("k3mesh:index:HostCommand", name, None, opts)

        def job(script: Input[str], stdin: Input[str]) -> Output[ScriptJob]:
            return applied(partial(_job, name, args), args.mesh.access, args.mesh.plan, script, stdin, address)

        # Apart from the script, so that one which failed halfway is undone too. And always there, or else taking
        # on_delete out of the program would run it.
        undo = phase.on_delete(self, name, "undo", job(args.on_delete, ""))
        online = args.mesh.plan.apply(lambda plan: self._is_online(args.host, plan))
        # A cluster's addresses follow from its plan, and so do not wait for the mesh.
        after = [undo] if args.mesh.standalone else [undo, args.mesh.connected.command]
        ran = phase.in_place(self, name, "script", job(args.script, args.stdin), Printed, runs=online, after=after)
        self.stdout = Output.secret(ran.outcome.apply(lambda printed: printed.stdout))
        self.register_outputs({})

    def _is_online(self, host: str, plan: MeshPlan) -> bool:
        if host in plan.offline:
            pulumi.log.warn(f"{host} is offline. The script runs once it is back.", self)
        return host not in plan.offline


def _job(
    name: str, args: HostCommandArgs, access: Access, plan: MeshPlan, script: str, stdin: str, _: str
) -> ScriptJob:
    if not isinstance(script, str) or not isinstance(stdin, str):
        refuse(f"{name}: script, stdin and on_delete must be text. Serialise data first, as with Output.json_dumps.")
    # Nothing of the other hosts, so that their coming and going runs no script again.
    alone = Access(keyring=access.keyring, logins=access.narrowed([args.host]).logins)
    return ScriptJob(
        access=alone, host=args.host, script=script, stdin=stdin, seconds=args.timeout, reconcile=plan.reconcile
    )
