"""A port of the floating address and where it goes: the one value behind HAProxy, the firewalls and the ingress."""

from collections.abc import Iterator, Sequence
from typing import Literal

from k3mesh.plan.mesh import METRICS_PORT
from k3mesh.plan.network.cni import VXLAN_PORT
from k3mesh.plan.network.stacking import listener, listener_clashes
from k3mesh.plan.nodes import Node
from k3mesh.plan.record import Record
from k3mesh.spec import ClusterSpec, Problem
from k3mesh.spec.problems import suggest

# Each takes a rule of a Hetzner firewall, which has room for 50.
MOST_FORWARDS = 20


class PlainCheck(Record):
    """An HTTP path on a port of its own."""

    port: int
    path: str


class Forward(Record):
    name: str
    path: str
    """Its key path, for messages."""
    port: int
    node_port: int
    nodes: tuple[str, ...]
    allow_cidrs: tuple[str, ...] = ()
    """Empty for everyone."""
    proxy_protocol: bool = False
    check: PlainCheck | None = None
    protocol: Literal["tcp", "udp"] = "tcp"


def chosen_nodes(nodes: Sequence[Node], pools: Sequence[str]) -> tuple[str, ...]:
    if pools:
        return tuple(node.name for node in nodes if node.pool_name in pools and node.role != "balancer")
    agents, servers = (tuple(node.name for node in nodes if node.role == role) for role in ("agent", "server"))
    return agents or servers


def pool_problems(spec: ClusterSpec, nodes: Sequence[Node], path: str, pools: Sequence[str]) -> Iterator[Problem]:
    known = [name for name, pool in spec.pools.items() if pool.role != "balancer"]
    for pool in (pool for pool in pools if pool not in known):
        text = f"{pool} is not a pool of servers or agents. {suggest(pool, known)}"
        yield Problem(f"{path}.pools", text, rests_on=(f"pools.{pool}", f"pools.{pool}.role"))
    if pools and set(pools) <= set(known) and not chosen_nodes(nodes, pools):
        rests_on = tuple(f"pools.{pool}.{key}" for pool in pools for key in ("count", "hosts"))
        yield Problem(f"{path}.pools", "has no node. Add one, or name another pool.", rests_on=rests_on)


def further_forwards(spec: ClusterSpec, nodes: Sequence[Node], problems: list[Problem]) -> Iterator[Forward]:
    if len(spec.forward) > MOST_FORWARDS:
        problems.append(Problem("forward", f"has more than the limit of {MOST_FORWARDS} ports. Shorten it."))
    for name, wanted in sorted(spec.forward.items()):
        problems += pool_problems(spec, nodes, f"forward.{name}", wanted.pools)
        if wanted.protocol == "udp" and wanted.proxy_protocol:
            problems.append(Problem(f"forward.{name}.proxyProtocol", "is for TCP only. Remove it."))
        yield Forward(
            name=f"{wanted.protocol}-{name}",
            path=f"forward.{name}",
            port=wanted.port,
            node_port=wanted.target_port or wanted.port,
            nodes=chosen_nodes(nodes, wanted.pools),
            allow_cidrs=wanted.allow_cidrs,
            proxy_protocol=wanted.proxy_protocol,
            protocol=wanted.protocol,
        )


def served_ports(node: Node, forwards: Sequence[Forward]) -> dict[str, int]:
    own = [forward for forward in forwards if node.name in forward.nodes]
    check = next((forward.check for forward in own if forward.check), None)
    return {forward.name: forward.node_port for forward in own} | ({"check": check.port} if check else {})


def claimed_ports(node: Node, forwards: Sequence[Forward], api_port: int) -> tuple[int, ...]:
    """Those that k3mesh's own programs take. A user's may well be listening on theirs already."""
    if node.role == "balancer":
        return (METRICS_PORT, *(forward.port for forward in forwards))
    served = served_ports(node, [forward for forward in forwards if forward.check]).values()
    listeners = map(listener, (api_port, *(forward.port for forward in forwards)))
    return (*served, METRICS_PORT, *listeners) if node.carries_endpoint else tuple(served)


def taken_on_balancers(spec: ClusterSpec, nodes: Sequence[Node]) -> dict[int, str]:
    """What each port is already for."""
    # A server's sshd keeps its port if only the VIP's is redirected.
    vip_alone = bool(spec.endpoint.vip) and not spec.endpoint.move_command
    sharing = (node for node in nodes if node.balances and not (node.carries_endpoint and vip_alone))
    ssh = {node.detail("port") or 22: f"SSH on {node.name}" for node in sharing}
    return ssh | {METRICS_PORT: "HAProxy's metrics", spec.endpoint.port: "the API (endpoint.port)"}


def udp_clashes(spec: ClusterSpec, nodes: Sequence[Node], forwards: Sequence[Forward]) -> Iterator[Problem]:
    ours = {spec.network.port: "WireGuard (network.port)", VXLAN_PORT: "the pod network"}
    taken = dict(ours)
    for forward in forwards:
        if (owner := taken.setdefault(forward.port, forward.path)) != forward.path:
            yield Problem(f"{forward.path}.port", f"UDP {forward.port} is taken by {owner}. Pick another.")
        elif owner := ours.get(forward.node_port, ""):
            yield Problem(f"{forward.path}.targetPort", f"UDP {forward.node_port} is taken by {owner}. Pick another.")
    if any(node.carries_endpoint for node in nodes):
        yield from listener_clashes(
            {one.port: one.path for one in forwards}, [*ours, *(one.node_port for one in forwards)]
        )


def port_clashes(spec: ClusterSpec, nodes: Sequence[Node], forwards: Sequence[Forward]) -> Iterator[Problem]:
    taken = taken_on_balancers(spec, nodes)
    if spec.endpoint.port == METRICS_PORT:
        yield Problem("endpoint.port", f"{METRICS_PORT} serves HAProxy's metrics. Pick another.")
    for forward in forwards:
        # The ingress's ports cannot be moved, so it has a message of its own.
        if forward.port in taken and forward.path != "ingress":
            yield Problem(f"{forward.path}.port", f"{forward.port} is taken by {taken[forward.port]}. Pick another.")
        taken.setdefault(forward.port, forward.path)
    if any(node.carries_endpoint for node in nodes):
        ports = {one.port: one.path for one in forwards if one.path == "ingress"} | {spec.endpoint.port: "endpoint"}
        yield from listener_clashes(
            ports | {one.port: one.path for one in forwards}, [one.node_port for one in forwards]
        )
