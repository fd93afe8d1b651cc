"""The whole cluster: every component, in order."""

from typing import Any

from pulumi import Output, ResourceOptions

from k3mesh.resources.balancers import BalancerPair
from k3mesh.resources.cluster_base import ClusterBase
from k3mesh.resources.ingress import Ingress
from k3mesh.resources.k3s import K3sAgents, K3sServers
from k3mesh.resources.mesh import Mesh
from k3mesh.resources.rancher import Rancher


class Cluster(ClusterBase):
    """A highly available k3s cluster. `spec` may also be a mapping, as a stack file holds it.

    Example:
        cluster = Cluster("prod", spec, credentials=Credentials(hcloud_token=token))
        pulumi.export("kubeconfig", cluster.kubeconfig)
    """

    mesh: Mesh
    """For a `HostCommand`, and for the nodes' mesh addresses."""
    ingress: Ingress | None
    rancher: Rancher | None

    def _make_components(self, name: str) -> None:
        child, machines = ResourceOptions(parent=self), None
        if self.outline.hetzner:
            # Imported here, since the SDK is slow to load and many clusters never need it.
            from k3mesh.resources.hetzner.machines import HetznerMachines

            machines = HetznerMachines(f"{name}-hetzner", self.machines_args(), child)
        self.mesh = mesh = Mesh(f"{name}-mesh", self.mesh_args(machines), child)
        balancers = BalancerPair(f"{name}-balancers", self.balancer_args(mesh), child)
        servers = K3sServers(f"{name}-servers", self.server_args(mesh, balancers), child)
        agents = K3sAgents(f"{name}-agents", self.agent_args(mesh, servers), child)
        self.finish(mesh, balancers, servers, agents)
        self.ingress = Ingress(f"{name}-ingress", self.ingress_args(), child) if self.outline.ingress else None
        self.rancher = None
        if self.outline.rancher and self.ingress:
            self.rancher = Rancher(f"{name}-rancher", self.rancher_args(self.ingress), child)
        self.register_outputs({})

    def outputs(self) -> dict[str, Output[Any]]:
        """The stack outputs by their names, ready for `pulumi.export`."""
        return {
            "joinAddress": self.join_address,
            "sans": self.sans,
            "floatingIp": self.floating_ip,
            "nodes": self.nodes,
            "kubeconfig": self.kubeconfig,
            "serverToken": self.server_token,
            "agentToken": self.agent_token,
            **({"rancherUrl": self.rancher.url, "rancherPassword": self.rancher.password} if self.rancher else {}),
        }
