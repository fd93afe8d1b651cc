"""What the lab reads from a stack's `k3mesh:cluster`: the hosts that it must supply, and a flag that they need."""

from typing import NamedTuple
from urllib.parse import urlsplit

# Containers have the machine's kind of cgroup, and from Kubernetes 1.35 the kubelet must be told to allow v1.
ALLOW_CGROUP_V1 = "fail-cgroupv1=false"


class Wanted(NamedTuple):
    name: str
    addresses: list
    user: str = "root"
    port: int = 22


def existing_hosts(cluster):
    """Every entry of `pools.*.hosts`, and a plain host for each jump address that no node has."""
    wanted, jumps = [], []
    for pool in _pools(cluster).values():
        for name, host in (pool.get("hosts") or {}).items():
            ssh = pool | host
            addresses = [*_listed(host.get("address")), *_listed(host.get("siteAddress"))]
            wanted.append(
                Wanted(name, list(dict.fromkeys(addresses)), ssh.get("user", "root"), int(ssh.get("port", 22)))
            )
            jumps += _listed(ssh.get("jump"))
    nodes = len(wanted)
    for jump in (urlsplit(f"ssh://{jump}") for jump in jumps):
        if not any(jump.hostname in host.addresses for host in wanted):
            name = f"jump-{len(wanted) - nodes + 1}"
            wanted.append(Wanted(name, [jump.hostname], jump.username or "root", jump.port or 22))
    return wanted


def hetzner_pools(cluster):
    return [name for name, pool in _pools(cluster).items() if "count" in pool]


def add_cgroup_v1_flag(cluster):
    if isinstance(cluster, dict):
        flags = cluster.setdefault("k3s", {})
        flags["kubelet-arg"] = [*_listed(flags.get("kubelet-arg")), ALLOW_CGROUP_V1]


def drop_cgroup_v1_flag(cluster):
    flags = (cluster.get("k3s") or {}) if isinstance(cluster, dict) else {}
    if ALLOW_CGROUP_V1 in (arguments := _listed(flags.get("kubelet-arg"))):
        flags["kubelet-arg"] = [argument for argument in arguments if argument != ALLOW_CGROUP_V1]
        if not flags["kubelet-arg"]:
            del flags["kubelet-arg"]
        if not flags:
            del cluster["k3s"]


def _pools(cluster):
    return cluster.get("pools") or {}


def _listed(value):
    if value is None:
        return []
    return value if isinstance(value, list) else [value]
