"""The balancers and their floating address."""

from dataclasses import dataclass
from typing import Any

import pulumi
from pulumi import Input, Output

from k3mesh.phases.jobs import BalanceJob, HetznerApi
from k3mesh.phases.report import Outcome
from k3mesh.plan.balancers import BalancerPlan
from k3mesh.resources import phase
from k3mesh.resources.mesh import Mesh


@dataclass(frozen=True)
class BalancerPairArgs:
    mesh: Mesh
    plan: Input[BalancerPlan]
    hetzner: Input[HetznerApi] | None = None


class BalancerPair(pulumi.ComponentResource):
    """HAProxy on each balancer of a mesh, with keepalived electing the one that holds the floating address.

    Example: `BalancerPair("front", BalancerPairArgs(mesh=mesh, plan=plan.balancers))`
    """

    balanced: phase.Phase[Outcome]

    def __init__(self, name: str, args: BalancerPairArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("k3mesh:index:BalancerPair", name, None, opts)
        plan = Output.from_input(args.plan)
        job = Output.all(access=args.mesh.access, balancers=plan, hetzner=args.hetzner).apply(_job)
        hosts, after = plan.apply(BalancerPlan.digests), [args.mesh.connected.command]
        self.balanced = phase.repeating(self, name, "balance", job, Outcome, hosts=hosts, after=after)
        self.register_outputs({})


def _job(parts: dict[str, Any]) -> BalanceJob:
    return BalanceJob(**parts | {"access": parts["access"].narrowed(parts["balancers"].balancers)})
