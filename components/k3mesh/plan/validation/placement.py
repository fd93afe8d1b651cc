"""Where nodes are: servers far apart, hosts or ports that others cannot dial, and no node for the cluster's DNS."""

from collections.abc import Iterator, Sequence
from itertools import chain

from k3mesh.plan.flags import Flags, listed
from k3mesh.plan.ingress import IngressPlan
from k3mesh.plan.network.endpoint import is_private
from k3mesh.plan.nodes import Node
from k3mesh.plan.validation.findings import Caution
from k3mesh.spec.pools import NETWORK_ZONES
from k3mesh.spec.problems import abridge

# Helsinki shares a network zone with the German locations, at over 1,000 km from them.
_FAR_IN_ITS_ZONE = "hel1"
_ETCD_NEEDS = "Every write waits for a majority of servers, and k3s supports embedded etcd only in one location."


def placement_cautions(nodes: Sequence[Node], flags: Flags, port: int) -> Iterator[Caution]:
    return chain(_distance(nodes), private_address_cautions(nodes), _dns(nodes, flags), mesh_port_cautions(port))


def _distance(nodes: Sequence[Node]) -> Iterator[Caution]:
    servers = [node for node in nodes if node.role == "server"]
    locations = sorted({node.location for node in servers if node.location})
    sites = sorted({site for node in servers if (site := node.detail("site"))})
    if len({NETWORK_ZONES[location] for location in locations}) > 1:
        apart = f"in different network zones, too far apart for etcd: {abridge(locations)}"
    elif len(locations) > 1 and _FAR_IN_ITS_ZONE in locations:
        apart = f"over 1,000 km apart: {abridge(locations)}"
    elif locations and any(node.host for node in servers):
        apart = f"both at Hetzner ({abridge(locations)}) and on existing hosts, which may be far apart"
    elif len(sites) > 1:
        apart = f"in different sites, which may be far apart: {abridge(sites)}"
    else:
        return
    yield Caution("pools", f"the servers are {apart}. {_ETCD_NEEDS} Keep them within 10 ms; agents may be anywhere.")


def private_address_cautions(nodes: Sequence[Node]) -> Iterator[Caution]:
    has_vms = any(not node.host for node in nodes)
    public = [node for node in nodes if not node.detail("nat") and not any(map(is_private, node.own_ips))]
    callers = {(ip.version, node.detail("site")) for node in public for ip in node.ips}
    hidden: dict[str, list[str]] = {}
    for node in (node for node in nodes if node.host and node.ips and not node.detail("nat")):
        dialled, site = min(node.ips, key=lambda ip: ip.version), node.detail("site")
        strangers = any(family == dialled.version and (not site or other != site) for family, other in callers)
        if is_private(dialled) and (has_vms or strangers):
            hidden.setdefault(node.path.removesuffix(f".{node.name}"), []).append(f"{node.name} ({dialled})")
    for path, named in hidden.items():
        if has_vms:
            text = f"Hetzner's VMs cannot dial the private address of {abridge(named)}, so these dial the VMs and keep"
            yield Caution(path, f"{text} the path open. Say so with nat: true, and give those on one network a site.")
        else:
            text = f"hosts with public addresses may be unable to dial the private address of {abridge(named)}."
            yield Caution(path, f"{text} If so, set nat: true. If they can, give both the same site.")


def _dns(nodes: Sequence[Node], flags: Flags) -> Iterator[Caution]:
    workers = [node for node in nodes if node.role != "balancer"]
    if workers and "coredns" not in listed(flags, "disable") and not any(map(_takes_dns, workers)):
        yield Caution(
            "pools",
            "no node can run CoreDNS, since each has a taint that it does not tolerate, so pods will resolve no name. "
            "Leave one pool without taints, or taint the servers CriticalAddonsOnly=true:NoExecute instead.",
        )


def _takes_dns(node: Node) -> bool:
    control_plane = "node-role.kubernetes.io/control-plane"
    evicts = any(taint.startswith(control_plane) and taint.endswith(":NoExecute") for taint in node.taints)
    return node.repelling_taints <= {"CriticalAddonsOnly", control_plane} and not evicts


def mesh_port_cautions(port: int) -> Iterator[Caution]:
    if port < 1024:
        text = f"{port} is under 1024. Under the AppArmor profile of Ubuntu 25.04 and newer, the mesh then works only"
        yield Caution("network.port", f"{text} until a host's next boot. Pick a higher one, like 51820.")


def ingress_cautions(nodes: Sequence[Node], ingress: IngressPlan | None, *, chosen: bool) -> Iterator[Caution]:
    """Left out, `ingress.pools` means every agent, and Traefik tolerates every taint."""
    near = {node.detail("site") for node in nodes if node.balances} - {None}

    def unfit(node: Node) -> str:
        # A server's taint is customary, and it serves only if there is no agent.
        tainted = node.role == "agent" and bool(node.repelling_taints)
        return " and ".join(
            ["tainted"] * tainted + ["behind NAT"] * bool(node.detail("nat") and node.detail("site") not in near)
        )

    serving = set(ingress.nodes if ingress and not chosen else ())
    if odd := [node for node in nodes if node.name in serving and unfit(node)]:
        pools = {node.pool_name: node.role for node in nodes if node.role != "balancer"}
        others = [name for name in pools if name not in {node.pool_name for node in odd}]
        fitting = [name for name in others if pools[name] == "agent"] or others or list(pools)
        named = abridge(f"{node.name} ({unfit(node)})" for node in odd)
        text = f"is left out, so ports 80 and 443 are also served by {named}. Name the pools that should serve them,"
        yield Caution("ingress.pools", f"{text} like ingress: {{pools: [{', '.join(fitting)}]}}")
