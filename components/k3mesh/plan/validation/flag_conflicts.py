"""k3s's own flags that contradict the plan."""

from collections.abc import Iterator
from ipaddress import ip_network

from k3mesh.plan.flags import Flags, listed
from k3mesh.plan.network.cni import CNIS
from k3mesh.plan.network.profiles import LISTENERS, node_port_range
from k3mesh.plan.validation.findings import Caution, Finding
from k3mesh.plan.validation.pool_flags import PoolFlags
from k3mesh.spec import ClusterSpec, Problem
from k3mesh.spec.network_values import literal

_OTHER_RUNTIMES = ("docker", "container-runtime-endpoint")
_NOT_ON_A_NEW_VM = {
    "docker": "Docker",
    "container-runtime-endpoint": "that runtime",
    "flannel-cni-conf": "that file",
}


def cluster_flag_conflicts(spec: ClusterSpec, flags: Flags) -> Iterator[Finding]:
    if spec.backups.s3 and flags.get("etcd-disable-snapshots"):
        yield Problem("k3s.etcd-disable-snapshots", "makes k3s ignore backups.s3. Remove one of them.")
    if flags.get("disable-kube-proxy") and CNIS[spec.cni].needs_kube_proxy:
        text = f"with {spec.cni} and no kube-proxy, no Service answers, DNS and the API's included."
        yield Caution("k3s.disable-kube-proxy", f"{text} Remove it, unless you install a replacement.")
    if "coredns" not in listed(flags, "disable"):
        yield from _dns_problems(spec, listed(flags, "cluster-dns"))
    lowest, highest = map(int, node_port_range(flags).split("-"))
    if lowest <= max(LISTENERS):
        yield Caution(
            "k3s.service-node-port-range",
            f"closes TCP and UDP {lowest}-{highest} of every node to all but the mesh, the owner's services included; "
            "SSH, WireGuard and the API stay open. A Service may also take a port that the node needs. "
            "Start it at 20000 or above, and use forward for lower ports.",
        )
    elif lowest <= spec.network.port <= highest:
        text = f"holds network.port ({spec.network.port}), and a Service that gets it cuts the mesh. Move one of them."
        yield Caution("k3s.service-node-port-range", text)


def _dns_problems(spec: ClusterSpec, written: list[str]) -> Iterator[Problem]:
    services = ip_network(spec.network.service_cidr)
    ips = [ip for ip in map(literal, written) if ip]
    if outside := [ip for ip in ips if ip not in services]:
        why = f"{outside[0]} is outside network.serviceCidr ({services})"
    elif taken := [ip for ip in ips if ip in (services[0], services[1], services[-1])]:
        why = f"{taken[0]} is the API's Service or an end of network.serviceCidr ({services})"
    elif len(ips) > 1:
        why = "holds several addresses"
    else:
        return
    yield Problem(
        "k3s.cluster-dns",
        f"{why}, so CoreDNS's Service cannot be made. Remove it, which gives {services[10]}; "
        "for a DNS server of your own, add coredns to k3s.disable.",
        rests_on=("network.serviceCidr", "k3s.disable"),
    )


def pool_flag_conflicts(spec: ClusterSpec, pool: PoolFlags) -> Iterator[Finding]:
    for flag, needed in _NOT_ON_A_NEW_VM.items():
        path, value = pool.flag(flag)
        provided = value in pool.setup.files if flag == "flannel-cni-conf" else pool.setup.packages
        if value and pool.lacks_files and not provided:
            yield Caution(path, f"a new VM lacks {needed}, so its node fails. Provide it with setup, or remove this.")
        if value and flag in _OTHER_RUNTIMES and spec.registries:
            yield Caution(path, "replaces k3s's containerd, so registries has no effect there. Remove one of them.")
    s3 = spec.backups.s3
    for flag in dict.fromkeys(flag for flags in pool.layers.values() for flag in flags if flag.startswith("etcd-s3-")):
        path, value = pool.flag(flag)
        if value and not s3:
            yield Caution(path, "has no effect without backups.s3. Name a bucket there, or remove it.")
    path, insecure = pool.flag("etcd-s3-insecure")
    if s3 and insecure is not None and (s3.endpoint or "").startswith("https://" if insecure else "http://"):
        text = (
            "overrides the scheme of backups.s3.endpoint. Remove it; for a self-signed store, set etcd-s3-endpoint-ca."
        )
        yield Caution(path, text)
