"""What the user writes: strict models that accept a value however it was spelt."""

from k3mesh.spec.access import Oidc
from k3mesh.spec.cilium import CiliumSpec
from k3mesh.spec.cluster import Backups, ClusterSpec, EndpointSpec, HetznerSpec, Network, S3Target
from k3mesh.spec.ingress import ForwardSpec, IngressSpec
from k3mesh.spec.pools import Host, Pool
from k3mesh.spec.problems import Problem, Refusal
from k3mesh.spec.rancher import LetsEncrypt, RancherSpec
from k3mesh.spec.registries import Registries
from k3mesh.spec.setup import Setup

__all__ = [
    "Backups",
    "CiliumSpec",
    "ClusterSpec",
    "EndpointSpec",
    "ForwardSpec",
    "HetznerSpec",
    "Host",
    "IngressSpec",
    "LetsEncrypt",
    "Network",
    "Oidc",
    "Pool",
    "Problem",
    "RancherSpec",
    "Refusal",
    "Registries",
    "S3Target",
    "Setup",
]
