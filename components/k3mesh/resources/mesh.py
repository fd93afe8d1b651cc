"""The WireGuard mesh."""

from collections.abc import Callable
from dataclasses import dataclass

import pulumi
from pulumi import Input, Output

from k3mesh.phases.jobs import Access, AccessJob, Keyring, MeshJob, PreflightJob
from k3mesh.phases.preflight import Enrolment
from k3mesh.phases.report import Outcome
from k3mesh.plan.mesh import MeshPlan
from k3mesh.resources import phase


@dataclass(frozen=True)
class MeshArgs:
    plan: Input[MeshPlan]
    keyring: Input[Keyring]
    gate: Callable[[Output[Access]], pulumi.Resource] | None = None
    """Makes a read-only check of the hosts. No host is changed until the resource that it returns exists."""


class Mesh(pulumi.ComponentResource):
    """Checks hosts, joins them by WireGuard behind a host firewall, and cleans them when it is destroyed.

    Example: `mesh = Mesh("net", MeshArgs(plan=plan.mesh, keyring=keyring))`
    """

    access: Output[Access]
    """How other components log in to the hosts. Secret."""
    connected: phase.Phase[Outcome]

    def __init__(self, name: str, args: MeshArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("k3mesh:index:Mesh", name, None, opts)
        plan = Output.from_input(args.plan)
        asked = Output.all(keyring=args.keyring, mesh=plan).apply(lambda parts: PreflightJob(**parts))
        preflight = phase.in_place(self, name, "preflight", asked, Enrolment, remembers=True)
        self.access = Output.all(preflight.outcome, asked).apply(
            lambda both: both[0].access(both[1].keyring, both[1].mesh)
        )
        # In the state before any host is changed, so that a failed first run can be destroyed too.
        cleanup = phase.on_delete(self, name, "cleanup", self.access.apply(lambda access: AccessJob(access=access)))
        job = Output.all(access=self.access, mesh=plan).apply(lambda parts: MeshJob(**parts))
        hosts = plan.apply(MeshPlan.digests)
        after = [cleanup, args.gate(self.access)] if args.gate else [cleanup]
        self.connected = phase.repeating(self, name, "connect", job, Outcome, hosts=hosts, after=after)
        self.register_outputs({})
