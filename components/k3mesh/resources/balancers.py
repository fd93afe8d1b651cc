"""The balancers and their floating address."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pulumi
from pulumi import Input, Output

from k3mesh.phases.jobs import BalanceJob
from k3mesh.phases.outcomes import Outcome
from k3mesh.plan.balancers import BalancerPlan
from k3mesh.plan.credentials import HetznerApi
from k3mesh.plan.network.endpoint import host_port
from k3mesh.remote.access import Access
from k3mesh.resources import phase, triggers
from k3mesh.resources.engine import applied, refuse
from k3mesh.resources.mesh import Mesh
from k3mesh.resources.standalone import once_made
from k3mesh.spec.problems import suggest


@dataclass(frozen=True)
class BalancerPairArgs:
    """A mesh that names `balancers`, `endpoint` and `ports`; or any mesh, with the `plan` of a cluster.

    Example: `BalancerPairArgs(mesh)`
    """

    mesh: Mesh
    plan: Input[BalancerPlan] | None = None
    hetzner: Input[HetznerApi] | None = None


@dataclass(frozen=True)
class PairEndpoint:
    """Where clients reach the balancers. Whatever uses it waits until one of them holds the address."""

    address: Output[str]
    sans: Output[list[str]]
    """Every name and address under which the balancers are reached: what the backends' certificates need."""
    ports: Mapping[str, int]

    def host_port(self, port: str) -> Output[str]:
        """`ADDRESS:NUMBER` for the port of this name."""
        if port not in self.ports:
            refuse(f"{port} is not one of the balancers' ports. {suggest(str(port), self.ports)}")
        return self.address.apply(lambda address: host_port(address, self.ports[port]))


class BalancerPair(pulumi.ComponentResource):
    """HAProxy on each balancer of a mesh, with keepalived electing the one that holds the floating address.

    Example:
        hosts = {"lb-1": "192.0.2.11", "lb-2": "192.0.2.12", "db-1": "192.0.2.21"}
        ports = {"sql": Listener(port=5432, backends=["db-1"], allow_cidrs=["192.0.2.0/24"])}
        endpoint = EndpointSpec(vip="192.0.2.100")
        mesh = Mesh("net", MeshArgs(hosts=hosts, balancers=["lb-1", "lb-2"], endpoint=endpoint, ports=ports))
        pair = BalancerPair("front", BalancerPairArgs(mesh))
        pulumi.export("database", pair.endpoint.host_port("sql"))
    """

    endpoint: PairEndpoint
    """Only without a `plan`: a cluster's plan has an endpoint of its own."""
    balanced: phase.Phase[Outcome]

    def __init__(self, name: str, args: BalancerPairArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        mesh, alone = args.mesh, args.mesh.standalone
        planned = alone.outline.balancers if alone else None
        if (args.plan is None) == (planned is None) or (planned and args.hetzner is not None):
            refuse(f"{name}: give the mesh balancers, endpoint and ports, and pass only the mesh; or pass a plan.")
        super().__init__("k3mesh:index:BalancerPair", name, None, opts)
        plan: Output[Any] = alone.plan.balancers if alone and planned else Output.from_input(args.plan)
        access = applied(Access.narrowed, mesh.access, plan.balancers)
        job = applied(BalanceJob, access=access, balancers=plan, hetzner=args.hetzner)
        hosts, after = applied(triggers.of_balancers, plan, mesh.plan), [mesh.connected.command]
        self.balanced = phase.repeating(self, name, "balance", job, Outcome, hosts=hosts, after=after)
        if alone and planned:
            pruned = alone.prune(self, name, mesh.access, mesh.connected, self.balanced)
            endpoint = once_made(pruned.command, alone.plan.endpoint)
            ports = {frontend.name: frontend.port for frontend in planned.frontends}
            self.endpoint = PairEndpoint(endpoint.address, endpoint.sans, ports)
        self.register_outputs({})
