"""Highly available k3s on Hetzner and any SSH hosts, as Pulumi components."""

from importlib import import_module
from typing import TYPE_CHECKING

from k3mesh.spec import Refusal

if TYPE_CHECKING:
    from k3mesh.resources.balancers import BalancerPair, BalancerPairArgs
    from k3mesh.resources.cluster import Cluster
    from k3mesh.resources.cluster_base import ClusterBase
    from k3mesh.resources.credentials import Credentials
    from k3mesh.resources.hetzner.arguments import HetznerMachinesArgs
    from k3mesh.resources.hetzner.machines import HetznerMachines
    from k3mesh.resources.host_command import HostCommand, HostCommandArgs
    from k3mesh.resources.ingress import Ingress, IngressArgs
    from k3mesh.resources.k3s import K3sAgents, K3sAgentsArgs, K3sServers, K3sServersArgs
    from k3mesh.resources.mesh import Mesh, MeshArgs
    from k3mesh.resources.rancher import Rancher, RancherArgs
    from k3mesh.resources.stack_config import read_stack_config
    from k3mesh.signatures import (
        Backups,
        ClusterSpec,
        EndpointSpec,
        ForwardSpec,
        HetznerSpec,
        Host,
        IngressSpec,
        LetsEncrypt,
        Listener,
        Network,
        Pool,
        RancherSpec,
        Registries,
        S3Target,
    )

# Loaded on first use: the phases and the command import this package too, and Pulumi's SDK is slow to load.
_NAMES_BY_MODULE = {
    "resources.balancers": "BalancerPair BalancerPairArgs",
    "resources.cluster": "Cluster",
    "resources.cluster_base": "ClusterBase",
    "resources.credentials": "Credentials",
    "resources.hetzner.arguments": "HetznerMachinesArgs",
    "resources.hetzner.machines": "HetznerMachines",
    "resources.host_command": "HostCommand HostCommandArgs",
    "resources.ingress": "Ingress IngressArgs",
    "resources.k3s": "K3sAgents K3sAgentsArgs K3sServers K3sServersArgs",
    "resources.mesh": "Mesh MeshArgs",
    "resources.rancher": "Rancher RancherArgs",
    "resources.stack_config": "read_stack_config",
    "spec.mesh": "Listener",
}
__all__ = [
    "Backups",
    "BalancerPair",
    "BalancerPairArgs",
    "Cluster",
    "ClusterBase",
    "ClusterSpec",
    "Credentials",
    "EndpointSpec",
    "ForwardSpec",
    "HetznerMachines",
    "HetznerMachinesArgs",
    "HetznerSpec",
    "Host",
    "HostCommand",
    "HostCommandArgs",
    "Ingress",
    "IngressArgs",
    "IngressSpec",
    "K3sAgents",
    "K3sAgentsArgs",
    "K3sServers",
    "K3sServersArgs",
    "LetsEncrypt",
    "Listener",
    "Mesh",
    "MeshArgs",
    "Network",
    "Pool",
    "Rancher",
    "RancherArgs",
    "RancherSpec",
    "Refusal",
    "Registries",
    "S3Target",
    "read_stack_config",
]


# Hidden from type checkers, which would otherwise take any misspelt name for one of ours.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'k3mesh' has no attribute {name!r}")
        module = next((module for module, names in _NAMES_BY_MODULE.items() if name in names.split()), "spec")
        return getattr(import_module(f"k3mesh.{module}"), name)
