"""What the user writes: strict models that accept a value however it was spelt."""

from k3mesh.spec.cluster import Backups, ClusterSpec, EndpointSpec, HetznerSpec, Network, S3Target
from k3mesh.spec.pools import Host, Pool
from k3mesh.spec.problems import Problem, Refusal

__all__ = [
    "Backups",
    "ClusterSpec",
    "EndpointSpec",
    "HetznerSpec",
    "Host",
    "Network",
    "Pool",
    "Problem",
    "Refusal",
    "S3Target",
]
