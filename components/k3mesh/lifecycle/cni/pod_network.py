"""Prove that full-size packets pass between every two nodes' pod networks."""

from collections.abc import Mapping, Sequence
from ipaddress import ip_network

from k3mesh.kube.client import Kube, Object
from k3mesh.node.network import pod_network
from k3mesh.plan.network.cni import VXLAN_PORT, Cni
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure, by_common_end, poll, wait_for
from k3mesh.spec.problems import abridge

# The CNI learns of a new node from the API.
_SETTLE_SECONDS = 20
_ECHO_SECONDS = 3


def fix(cni: Cni) -> str:
    return (
        f"Let UDP port {VXLAN_PORT} (VXLAN) through on the mesh link: look at nft list ruleset and ufw there. "
        f"If nothing blocks it, {cni.restart}."
    )


def gateways(nodes: Mapping[str, Object], cni: Cni) -> dict[str, str]:
    """Each node's own address in the pod network."""
    if key := cni.gateway_annotation:
        noted = {name: node["metadata"].get("annotations", {}).get(key) for name, node in nodes.items()}
        return {name: address for name, address in noted.items() if address}
    ranges = {name: node.get("spec", {}).get("podCIDR") for name, node in nodes.items()}
    return {name: str(ip_network(cidr)[0]) for name, cidr in ranges.items() if cidr}


def prove(fleet: Fleet, kube: Kube, nodes: Sequence[str], cni: Cni, mtu: int) -> None:
    addresses = poll(lambda: gateways(kube.nodes(), cni), lambda found: found.keys() >= set(nodes), _SETTLE_SECONDS)
    waiting = list(nodes)
    if without := [name for name in nodes if name not in addresses]:
        raise Failure(
            f"Kubernetes has given no pod range to {abridge(without)}. See kubectl describe node {without[0]}"
        )
    names = {addresses[name]: name for name in nodes}

    def missed(name: str) -> list[str]:
        others = [address for address in names if address != addresses[name]]
        seen = fleet.call(name, pod_network.paths, addresses=others, mtu=mtu, seconds=_ECHO_SECONDS)
        return [names[address] for address in (*seen["silent"], *seen["narrow"])]

    def broken() -> str | None:
        pairs = [(name, other) for name, others in fleet.each(waiting, missed).items() for other in others]
        waiting[:] = dict.fromkeys(name for name, _ in pairs)
        return abridge(f"between {name} and {abridge(others)}" for name, others in by_common_end(pairs)) or None

    if seen := wait_for(broken, _SETTLE_SECONDS):
        raise Failure(f"The mesh works, but pods' packets of {mtu} bytes do not pass {seen}. {fix(cni)}")
