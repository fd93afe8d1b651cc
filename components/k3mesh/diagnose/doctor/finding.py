"""What doctor can find. Scripts match on the codes, so a code is never renamed or reused."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

RECONCILE = "Change reconcile in the stack file and run pulumi up."


class Code(StrEnum):
    NO_HOST_ANSWERS = "no-host-answers"
    HOST_DOWN = "host-down"
    HOST_FROZEN = "host-frozen"
    HOST_KEY_CHANGED = "host-key-changed"
    SSH_BLOCKED = "ssh-blocked"
    SSH_REFUSED = "ssh-refused"
    NOT_EXAMINED = "not-examined"
    NOT_INSTALLED = "not-installed"
    OFFLINE_RUNNING = "offline-running"
    CLOCK_SKEW = "clock-skew"
    DISK_FULL = "disk-full"
    TUNNEL_DOWN = "tunnel-down"
    MESH_ISOLATED = "mesh-isolated"
    MESH_BLOCKED = "mesh-blocked"
    MESH_MTU = "mesh-mtu"
    SERVICE_DOWN = "service-down"
    HAPROXY_DOWN = "haproxy-down"
    K3S_DOWN = "k3s-down"
    ETCD_NO_QUORUM = "etcd-no-quorum"
    ETCD_SPLIT = "etcd-split"
    ETCD_MEMBERS = "etcd-members"
    SERVER_NOT_READY = "server-not-ready"
    SAN_MISSING = "san-missing"
    SERVER_UNREACHABLE = "server-unreachable"
    NODE_MISSING = "node-missing"
    NODE_NOT_READY = "node-not-ready"
    KUBELET_UNREACHABLE = "kubelet-unreachable"
    CNI_DOWN = "cni-down"
    POD_NETWORK = "pod-network"
    DNS_DOWN = "dns-down"
    ADDRESS_UNHELD = "address-unheld"
    ADDRESS_SPLIT = "address-split"
    HETZNER_DISAGREES = "hetzner-disagrees"
    HETZNER_API = "hetzner-api"
    MOVE_FAILS = "move-fails"
    BACKEND_DOWN = "backend-down"
    INGRESS_DOWN = "ingress-down"
    FORWARD_DOWN = "forward-down"
    JOIN_URL_FAILS = "join-url-fails"
    CERTIFICATE_EXPIRING = "certificate-expiring"
    KUBECONFIG_EXPIRING = "kubeconfig-expiring"
    SNAPSHOT_OLD = "snapshot-old"
    BUCKET_STALE = "bucket-stale"
    DRIFT_FILES = "drift-files"
    DRIFT_UNITS = "drift-units"
    DRIFT_VERSION = "drift-version"
    DRIFT_FIREWALL = "drift-firewall"
    DRIFT_PEERS = "drift-peers"
    DRIFT_LABELS = "drift-labels"
    DRIFT_FOREIGN_CONFIG = "drift-foreign-config"


@dataclass(frozen=True)
class Finding:
    code: Code
    hosts: tuple[str, ...]
    """The likeliest culprit first. Empty if no host is concerned."""
    cause: str
    fix: str


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """The same words for several hosts are said once."""
    hosts: dict[Finding, list[str]] = defaultdict(list)
    for finding in findings:
        hosts[replace(finding, hosts=())] += finding.hosts
    return [replace(finding, hosts=tuple(dict.fromkeys(names))) for finding, names in hosts.items()]
