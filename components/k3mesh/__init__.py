"""Highly available k3s on Hetzner and any SSH hosts, as Pulumi components."""

import gc
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from k3mesh.resources.balancers import BalancerPair as BalancerPair, BalancerPairArgs as BalancerPairArgs
    from k3mesh.resources.cluster import Cluster as Cluster
    from k3mesh.resources.cluster_base import ClusterBase as ClusterBase
    from k3mesh.resources.credentials import Credentials as Credentials
    from k3mesh.resources.hetzner.arguments import HetznerMachinesArgs as HetznerMachinesArgs
    from k3mesh.resources.hetzner.machines import HetznerMachines as HetznerMachines
    from k3mesh.resources.host_command import HostCommand as HostCommand, HostCommandArgs as HostCommandArgs
    from k3mesh.resources.ingress import Ingress as Ingress, IngressArgs as IngressArgs
    from k3mesh.resources.k3s import (
        K3sAgents as K3sAgents,
        K3sAgentsArgs as K3sAgentsArgs,
        K3sServers as K3sServers,
        K3sServersArgs as K3sServersArgs,
    )
    from k3mesh.resources.mesh import Mesh as Mesh, MeshArgs as MeshArgs
    from k3mesh.resources.rancher import Rancher as Rancher, RancherArgs as RancherArgs
    from k3mesh.resources.stack_config import read_stack_config as read_stack_config
    from k3mesh.signatures import (
        Backups as Backups,
        CiliumSpec as CiliumSpec,
        ClusterSpec as ClusterSpec,
        EndpointSpec as EndpointSpec,
        ForwardSpec as ForwardSpec,
        HetznerSpec as HetznerSpec,
        Host as Host,
        IngressSpec as IngressSpec,
        LetsEncrypt as LetsEncrypt,
        Listener as Listener,
        Network as Network,
        Oidc as Oidc,
        Pool as Pool,
        RancherSpec as RancherSpec,
        Registries as Registries,
        S3Target as S3Target,
        Setup as Setup,
    )
    from k3mesh.spec import Refusal as Refusal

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
    "spec": "Backups CiliumSpec ClusterSpec EndpointSpec ForwardSpec HetznerSpec Host IngressSpec LetsEncrypt Network "
    "Oidc Pool RancherSpec Refusal Registries S3Target Setup",
    "spec.mesh": "Listener",
}


# Hidden from type checkers, which would otherwise take any misspelt name for one of ours.
if not TYPE_CHECKING:
    _MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'k3mesh' has no attribute {name!r}")
        # Importing makes many objects and little garbage, so collecting meanwhile only costs time.
        was_on = gc.isenabled()
        gc.disable()
        try:
            return getattr(import_module(f"k3mesh.{_MODULES[name]}"), name)
        finally:
            if was_on:
                gc.enable()
