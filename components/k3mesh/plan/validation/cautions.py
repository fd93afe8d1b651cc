"""Layouts that work, and what they will not survive."""

from collections.abc import Iterator
from ipaddress import ip_network

from k3mesh.plan.hetzner.machines import HetznerPlan
from k3mesh.plan.network.paths import Paths
from k3mesh.plan.nodes import Node
from k3mesh.spec import ClusterSpec, HetznerSpec
from k3mesh.spec.problems import abridge


def cautions(
    spec: ClusterSpec, nodes: list[Node], paths: Paths, hetzner: HetznerPlan | None, no_ingress_since: str | None
) -> Iterator[str]:
    servers = sum(node.role == "server" for node in nodes)
    if servers == 1:
        yield "A single server: the API and the cluster's data will not survive its loss. Use 3."
    elif servers % 2 == 0:
        yield (
            f"An even number of servers ({servers}): etcd will not survive the loss of {servers // 2}, "
            f"which is no better than with {servers - 1}. Use an odd number."
        )
    if sum(node.role == "balancer" for node in nodes) == 1:
        yield "A single balancer: the API's address will not survive its loss. Use 2."
    if any(node.carries_endpoint and not node.host for node in nodes):
        yield (
            "The servers move the floating IP, so the Hetzner token is on machines that run pods: whoever escapes a "
            "container there owns the project. A pool with role: balancer keeps it off them."
        )
    if spec.endpoint.address and any(one and one.allow_cidrs for one in (spec.ingress, *spec.forward.values())):
        yield "allowCidrs cannot see who is behind the balancer at endpoint.address. Have that balancer filter too."
    if not spec.admin_cidrs:
        yield "adminCidrs is empty, so the API answers only the cluster's own hosts. Add your address to use kubectl."
    if everyone := [cidr for cidr in spec.admin_cidrs if ip_network(cidr).prefixlen == 0]:
        yield f"adminCidrs holds {everyone[0]}, which opens the API to everyone."
    if everyone := [cidr for cidr in spec.endpoint.balancer_cidrs if ip_network(cidr).prefixlen == 0]:
        yield f"endpoint.balancerCidrs holds {everyone[0]}, so anyone reaches the API and may send a PROXY header."
    if no_ingress_since:
        yield (
            f"Ports 80 and 443 are not forwarded, since {no_ingress_since}, and k3s's Traefik and ServiceLB are left "
            "alone. Change that, or set ingress to own, none or unmanaged."
        )
    for relay, pairs in sorted(paths.relayed_pairs().items()):
        listed = abridge(map(" <-> ".join, pairs))
        yield f"{relay} is the relay for pairs with no direct path, which are cut off while it is down: {listed}."
    if hetzner and (loose := [name for name, vm in hetzner.vms.items() if vm.placement_group is None]):
        yield (
            f"The limit of {spec.hetzner.max_placement_groups} placement groups leaves {len(loose)} agents without "
            f"one, so they may share a physical host: {abridge(loose)}."
        )
    if not hetzner and spec.hetzner != HetznerSpec():
        yield "The settings under hetzner have no effect, since no pool is at Hetzner."
    if spec.restore_from:
        yield (
            "restoreFrom starts the snapshot's workloads, with its Secrets, so they can act as the original's do. "
            "No snapshot is uploaded while it is set: remove it once this is the real cluster."
        )
    if spec.restore_volumes and not spec.restore_from:
        yield "restoreVolumes has no effect without restoreFrom."
    if spec.offline:
        yield f"Offline, so left as they are: {abridge(spec.offline)}."
