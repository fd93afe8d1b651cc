"""What each role asks of its hosts, and which of their ports answer whom."""

import re
from collections.abc import Iterable, Sequence
from ipaddress import IPv4Network, IPv6Network, collapse_addresses, ip_network

from k3mesh.plan.flags import Flags, listed
from k3mesh.plan.mesh import CGROUP_V2, Profile
from k3mesh.plan.network.cni import CNIS, VXLAN_PORT
from k3mesh.plan.network.endpoint import API_PORT
from k3mesh.plan.network.forwarding import Forward
from k3mesh.plan.network.stacking import ANYWHERE
from k3mesh.spec import ClusterSpec
from k3mesh.spec.kubernetes_values import Version

_NODE_PORTS = "30000-32767"
_NODE_LISTENERS = (6444, 10010, 10248, 10249, 10250, 10256)
_SERVER_LISTENERS = (API_PORT, 2379, 2380, 2381, 2382, 10257, 10258, 10259)
LISTENERS = (*_NODE_LISTENERS, *_SERVER_LISTENERS)
_OTHER_KUBERNETES = ("/usr/local/bin/k3s", "/var/lib/rancher/k3s/server", "/var/lib/rancher/k3s/agent")
_OTHER_CONFIG = ("/etc/rancher/k3s/config.yaml", "/etc/rancher/rke2", "/etc/kubernetes/kubelet.conf")


def collapsed(cidrs: Iterable[str]) -> tuple[str, ...]:
    networks = [ip_network(cidr) for cidr in cidrs]
    v4 = collapse_addresses(network for network in networks if isinstance(network, IPv4Network))
    v6 = collapse_addresses(network for network in networks if isinstance(network, IPv6Network))
    return (*map(str, v4), *map(str, v6))


def node_port_range(cluster_flags: Flags) -> str:
    return str(cluster_flags.get("service-node-port-range", _NODE_PORTS))


def _kernel_needs(spec: ClusterSpec) -> tuple[str, ...]:
    return (
        "overlay",
        *CNIS[spec.cni].kernel_modules,
        *([CGROUP_V2] if Version.parse(spec.version).minor >= 35 else []),
    )


def waived_needs(flags: Flags) -> tuple[str, ...]:
    """A kubelet's own configuration file may allow cgroup v1 too, and only the host has that."""
    allows_v1 = re.compile(r"-*(fail[-_]cgroupv1=(false|False|FALSE|f|F|0)|config([-_]dir)?=.*)")
    own_runtime = flags.get("docker") or flags.get("container-runtime-endpoint")
    waived = {
        "overlay": own_runtime or flags.get("snapshotter", "overlayfs") != "overlayfs",
        CGROUP_V2: any(map(allows_v1.fullmatch, listed(flags, "kubelet-arg"))),
    }
    return tuple(need for need, is_waived in waived.items() if is_waived)


def exposed_ports(forwards: Sequence[Forward], api_sources: tuple[str, ...]) -> dict[int, tuple[str, ...]]:
    """For someone else's balancer. It may pass the client's address on as the source."""
    exposed = {one.check.port: api_sources for one in forwards if one.check}
    for one in forwards:
        exposed[one.node_port] = collapsed((*(one.allow_cidrs or ANYWHERE), *api_sources))
    return exposed


def plan_profiles(
    spec: ClusterSpec, cluster_flags: Flags, api_sources: tuple[str, ...], forwards: Sequence[Forward]
) -> dict[str, Profile]:
    node_ports, cni = node_port_range(cluster_flags), CNIS[spec.cni]
    registry = ("5001",) if cluster_flags.get("embedded-registry") else ()
    agent = Profile(
        memory_cgroup=True,
        kernel_needs=_kernel_needs(spec),
        program_folders=("/var/lib/rancher/k3s/data", "/usr/local/bin", "/usr/local/lib/k3mesh"),
        foreign_paths=(*_OTHER_KUBERNETES, *_OTHER_CONFIG),
        free_tcp=(*_NODE_LISTENERS, *cni.listeners),
        free_udp=(VXLAN_PORT,),
        private_tcp=("2379-2382", *registry, "10248-10250", "10256-10259", node_ports, *cni.private_tcp),
        private_udp=(str(VXLAN_PORT), node_ports, *cni.private_udp),
        limited_tcp={API_PORT: ()} if registry else {},
        inner_links=cni.links,
    )
    server = agent.model_copy(
        update={
            "hub": True,
            "relay_rank": 1,
            "slowest_ms": 10,
            "distinct_hostnames": True,
            "free_tcp": (*LISTENERS, *cni.listeners),
            "limited_tcp": {API_PORT: collapsed(spec.admin_cidrs)},
        }
    )
    if spec.endpoint.address:
        server = server.model_copy(update={"limited_tcp": {API_PORT: api_sources}})

    def limited(protocol: str) -> dict[int, tuple[str, ...]]:
        ports = (one for one in forwards if one.protocol == protocol and one.allow_cidrs)
        return {one.port: collapsed((*one.allow_cidrs, *api_sources)) for one in ports}

    def public(protocol: str) -> tuple[int, ...]:
        return tuple(one.port for one in forwards if one.protocol == protocol and not one.allow_cidrs)

    balancer = Profile(
        relay_rank=0,
        packages=("haproxy", "keepalived"),
        foreign_paths=_OTHER_KUBERNETES,
        free_tcp=(spec.endpoint.port,),
        limited_tcp={spec.endpoint.port: api_sources} | limited("tcp"),
        limited_udp=limited("udp"),
        public_tcp=public("tcp"),
        public_udp=public("udp"),
        shared_address=None if spec.endpoint.move_command else spec.endpoint.vip,
        shared_link=spec.endpoint.interface,
    )
    return {"agent": agent, "balancer": balancer, "server": server}
