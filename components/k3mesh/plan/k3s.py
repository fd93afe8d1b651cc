"""What each k3s node is told."""

from k3mesh.plan.endpoint import Endpoint
from k3mesh.plan.flags import MUST_MATCH, Flags, listed, merged
from k3mesh.plan.mesh import INTERFACE
from k3mesh.plan.nodes import Node
from k3mesh.plan.record import Record
from k3mesh.spec import ClusterSpec, Registries

API_PORT = 6443
AUTHENTICATION_CONFIG = "/etc/rancher/k3s/k3mesh-authentication.yaml"


class K3sNode(Record):
    role: str
    mesh_address: str
    join_urls: tuple[str, ...]
    flags: Flags
    airgap_images: bool = False
    labels: dict[str, str] = {}
    taints: tuple[str, ...] = ()
    in_ingress: bool = False


class K3sPlan(Record):
    name: str
    version: str
    release_mirror: str
    mtu: int
    endpoint: Endpoint
    nodes: dict[str, K3sNode]
    fixed: dict[str, str]
    """Settings, by key path, that cannot change after founding."""
    max_unavailable: int = 1
    drain_timeout: int = 300
    reconcile: int = 0
    own_cni: bool = False
    registries: Registries | None = None

    def named(self, role: str) -> list[str]:
        return [name for name, node in self.nodes.items() if node.role == role]

    @property
    def runs_service_lb(self) -> bool:
        return "servicelb" not in listed(self.nodes[self.named("server")[0]].flags, "disable")

    def narrowed(self, *roles: str) -> "K3sPlan":
        """Only what installing these roles depends on, so that other edits do not run their phase."""
        nodes = {
            name: node.model_copy(update={"labels": {}, "in_ingress": False})
            for name, node in self.nodes.items()
            if node.role in roles
        }
        return self.model_copy(update={"nodes": nodes, "drain_timeout": 300})


def plan_node(
    spec: ClusterSpec,
    node: Node,
    mesh_address: str,
    endpoint: Endpoint,
    urls: tuple[str, ...],
    users_flags: Flags,
    in_ingress: bool,
) -> K3sNode:
    ours: Flags = {"node-name": node.name, "node-ip": [mesh_address], "flannel-iface": INTERFACE}
    if node.role == "server":
        ours |= _server_flags(spec, mesh_address, endpoint)
    return K3sNode(
        role=node.role,
        mesh_address=mesh_address,
        join_urls=urls,
        flags=dict(sorted(merged(node.role, ours, users_flags).items())),
        airgap_images=spec.airgap_images if node.pool.airgap_images is None else node.pool.airgap_images,
        labels=dict(sorted((node.pool.labels | (node.detail("labels") or {})).items())),
        taints=node.taints,
        in_ingress=in_ingress,
    )


def _server_flags(spec: ClusterSpec, mesh_address: str, endpoint: Endpoint) -> Flags:
    flags: Flags = {
        "advertise-address": mesh_address,
        "tls-san": endpoint.sans,
        "cluster-cidr": [spec.network.pod_cidr],
        "service-cidr": [spec.network.service_cidr],
        "secrets-encryption": True,
        "kube-apiserver-arg": [f"authentication-config={AUTHENTICATION_CONFIG}"],
        "etcd-snapshot-schedule-cron": spec.backups.schedule,
        "etcd-snapshot-retention": spec.backups.retention,
    }
    if spec.cni == "none":
        flags |= {"flannel-backend": "none", "disable-network-policy": True}
    if s3 := spec.backups.s3:
        flags["etcd-s3"] = True
        flags |= {f"etcd-s3-{key}": value for key, value in s3.model_dump(exclude_none=True).items()}
        if s3.endpoint:
            # k3s takes a bare host, and plain HTTP as a flag of its own.
            flags["etcd-s3-endpoint"] = s3.endpoint.split("://")[-1].rstrip("/")
        if s3.endpoint and s3.endpoint.startswith("http://"):
            flags["etcd-s3-insecure"] = True
    return flags


def fixed_settings(spec: ClusterSpec, cluster_flags: Flags) -> dict[str, str]:
    """k3s compares these only when a server first joins, so a later edit would break the next join."""
    fixed = {"network.podCidr": spec.network.pod_cidr, "network.serviceCidr": spec.network.service_cidr}
    for flag in MUST_MATCH:
        if value := cluster_flags.get(flag):
            fixed[f"k3s.{flag}"] = ",".join(value) if isinstance(value, list) else str(value).lower()
    if spec.cni != "flannel":
        fixed["cni"] = spec.cni
    return fixed
