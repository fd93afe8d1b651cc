"""What each k3s node is told."""

from ipaddress import ip_network

from k3mesh.plan.charts.cilium import CiliumPlan
from k3mesh.plan.flags import MUST_MATCH, Flags, listed, merged
from k3mesh.plan.mesh import INTERFACE
from k3mesh.plan.network.cni import CNIS, Cni
from k3mesh.plan.network.endpoint import Endpoint
from k3mesh.plan.nodes import Node
from k3mesh.plan.record import Record, digest
from k3mesh.spec import ClusterSpec, Oidc, Registries
from k3mesh.spec.kubernetes_values import Version

AUTHENTICATION_CONFIG = "/etc/rancher/k3s/k3mesh-authentication.yaml"
# So that no provider can name system:masters, or a node.
OIDC_PREFIX = "oidc:"
IPV6_ONLY = "k3mesh.io/ipv6-only"


class ClusterDns(Record):
    address: str
    name: str
    """One that every cluster has."""


class K3sNode(Record):
    role: str
    mesh_address: str
    join_urls: tuple[str, ...]
    flags: Flags
    airgap_images: bool = False
    labels: dict[str, str] = {}
    taints: tuple[str, ...] = ()
    in_ingress: bool = False
    offline: bool = False
    reads: dict[str, str] = {}
    """A digest of each file of `setup` that a flag names."""


class K3sPlan(Record):
    name: str
    version: str
    release_mirror: str
    mtu: int
    endpoint: Endpoint
    nodes: dict[str, K3sNode]
    fixed: dict[str, str]
    """Settings, by key path, that cannot change after bootstrap."""
    max_unavailable: int = 1
    drain_timeout: int = 300
    discard_volumes: tuple[str, ...] = ()
    reconcile: int = 0
    own_cni: bool = False
    registries: Registries | None = None
    mesh_cidr: str | None = None
    oidc: Oidc | None = None
    cilium: CiliumPlan | None = None

    def named(self, role: str) -> list[str]:
        return [name for name, node in self.nodes.items() if node.role == role]

    def bucket_flags(self, server: str | None = None) -> Flags:
        """Empty if nothing is uploaded."""
        flags = self.nodes[server].flags if server else self._server_flags
        return {key: value for key, value in flags.items() if key.startswith("etcd-s3") and flags.get("etcd-s3")}

    def ships(self, part: str) -> bool:
        return part not in listed(self._server_flags, "disable")

    @property
    def _server_flags(self) -> Flags:
        return next(node.flags for node in self.nodes.values() if node.role == "server")

    @property
    def cni(self) -> Cni:
        return CNIS[self.fixed.get("cni", "flannel")]

    @property
    def pod_mtu(self) -> int | None:
        """None if it is not for k3mesh to know."""
        return self.cni.overhead and self.mtu - self.cni.overhead

    @property
    def dns(self) -> ClusterDns | None:
        """None without k3s's CoreDNS."""
        flags = self._server_flags
        if not self.ships("coredns"):
            return None
        address = next(iter(listed(flags, "cluster-dns")), None) or ip_network(listed(flags, "service-cidr")[0])[10]
        return ClusterDns(
            address=str(address), name=f"kubernetes.default.svc.{flags.get('cluster-domain', 'cluster.local')}"
        )

    @property
    def no_proxy(self) -> list[str]:
        """Whatever nodes dial inside the cluster, which an HTTP proxy cannot reach."""
        ranges = (self.mesh_cidr, self.fixed["network.podCidr"], self.fixed["network.serviceCidr"])
        return [*filter(None, ranges), *self.endpoint.addresses]

    def narrowed(self, *roles: str) -> "K3sPlan":
        """Only what installing these roles depends on, so that other edits do not run their phase."""
        nodes = {
            name: node.model_copy(update={"labels": {}, "in_ingress": False, "offline": False})
            for name, node in self.nodes.items()
            if node.role in roles
        }
        return self.model_copy(update={"nodes": nodes, "drain_timeout": 300, "discard_volumes": (), "cilium": None})


def plan_node(
    spec: ClusterSpec,
    node: Node,
    mesh_address: str,
    endpoint: Endpoint,
    urls: tuple[str, ...],
    users_flags: Flags,
    in_ingress: bool,
    reads: dict[str, str],
) -> K3sNode:
    ours: Flags = {"node-name": node.name, "node-ip": [mesh_address], "flannel-iface": INTERFACE}
    if node.role == "server":
        ours |= _server_flags(spec, mesh_address, endpoint) | _bucket_retention(spec, node.name)
    labels, taints = node.pool.labels | (node.detail("labels") or {}), node.taints
    if is_ipv6_only(node):
        # Only a taint steers the Helm controller's jobs, and a harder one would push the user's own pods off.
        labels, taints = labels | {IPV6_ONLY: "true"}, (*taints, f"{IPV6_ONLY}=true:PreferNoSchedule")
    return K3sNode(
        role=node.role,
        mesh_address=mesh_address,
        join_urls=urls,
        flags=dict(sorted(merged(node.role, ours, users_flags).items())),
        airgap_images=spec.airgap_images if node.pool.airgap_images is None else node.pool.airgap_images,
        labels=dict(sorted(labels.items())),
        taints=taints,
        in_ingress=in_ingress,
        offline=node.name in spec.offline,
        reads=reads,
    )


def is_ipv6_only(node: Node) -> bool:
    """Pods are IPv4, so there they reach nothing outside the cluster."""
    return len(node.ips) == len(node.addresses) and all(ip.version == 6 for ip in node.own_ips)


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
        **CNIS[spec.cni].server_flags,
    }
    if s3 := spec.upload_target:
        flags["etcd-s3"] = True
        flags |= {f"etcd-s3-{key}": value for key, value in s3.model_dump(exclude_none=True).items()}
        if s3.endpoint:
            # k3s takes a bare host, and plain HTTP as a flag of its own.
            flags["etcd-s3-endpoint"] = s3.endpoint.split("://")[-1].rstrip("/")
        if s3.endpoint and s3.endpoint.startswith("http://"):
            flags["etcd-s3-insecure"] = True
    return flags


def _bucket_retention(spec: ClusterSpec, server: str) -> Flags:
    """k3s prunes all objects whose names start alike together, so each server of each cluster gets a start of its own.

    Unlike a multiplied retention, that restarts nobody when a server is added.
    """
    if not spec.upload_target:
        return {}
    flags: Flags = {"etcd-snapshot-name": f"{spec.name[:24]}-{digest(spec.name, server)[:8]}"}
    version = Version.parse(spec.version)
    # Where this flag exists, it may default to 5 whatever the other says.
    if version.patch >= {32: 8, 33: 4}.get(version.minor, 0):
        flags["etcd-s3-retention"] = spec.backups.retention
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
