"""Endpoint settings that do not fit the hosts which would carry them."""

from collections.abc import Iterator, Sequence
from ipaddress import ip_interface

from pydantic.alias_generators import to_camel

from k3mesh.plan.network.endpoint import is_own_address
from k3mesh.plan.network.forwarding import Forward
from k3mesh.plan.network.profiles import LISTENERS
from k3mesh.plan.nodes import Node, setting_paths
from k3mesh.spec import ClusterSpec, EndpointSpec, Problem
from k3mesh.spec.network_values import literal

_SEGMENT_KEYS = ("virtual_mac", "interface")


def endpoint_problems(spec: ClusterSpec, nodes: Sequence[Node]) -> Iterator[Problem]:
    endpoint, balancers = spec.endpoint, [node for node in nodes if node.balances]
    existing, at_hetzner = [node for node in balancers if node.host], [node for node in balancers if not node.host]
    if endpoint.address:
        yield from _behind_another_balancer(endpoint, nodes)
    elif existing and at_hetzner:
        fix = "Put all balancers at Hetzner, or all on one segment."
        yield Problem(
            existing[0].path,
            f"{existing[0].name} is an existing host and {at_hetzner[0].name} a Hetzner VM, but a floating address "
            "cannot move between the two. "
            + ("Add a pool with role: balancer, or set endpoint.address." if existing[0].carries_endpoint else fix),
        )
    elif at_hetzner:
        text = "is for existing hosts; at Hetzner the floating IP is created. Remove it."
        yield from _given(endpoint, ("vip", "move_command", *_SEGMENT_KEYS), text)
    elif existing:
        yield from _on_existing_hosts(endpoint, existing)
    if not endpoint.address:
        yield from _given(endpoint, ["balancer_cidrs"], "has no effect without endpoint.address. Remove it.", "address")
    for node in (node for node in existing if endpoint.port == (node.detail("port") or 22)):
        text = f"{endpoint.port} is the SSH port of {node.name}. Pick another."
        yield Problem("endpoint.port", text, node.carries_endpoint, rests_on=setting_paths(node.path, "port"))
    if endpoint.vip:
        vip = ip_interface(endpoint.vip).ip
        for node in (node for node in nodes if vip in node.own_ips):
            text = f"{vip} is the own address of {node.name} ({node.path}). The VIP must be a free address: pick one."
            yield Problem("endpoint.vip", text)


def exposure_problems(nodes: Sequence[Node], forwards: Sequence[Forward]) -> Iterator[Problem]:
    """For someone else's balancer, a forward's port opens on the nodes themselves."""
    first: dict[tuple[str, int], Forward] = {}
    for one in forwards:
        path = one.path if one.path == "ingress" else f"{one.path}.targetPort"
        # Hetzner's VMs share one firewall.
        opened = (node for node in nodes if node.name in one.nodes or not node.host)
        ours = dict.fromkeys(LISTENERS, "k3s") | {node.detail("port") or 22: f"SSH on {node.name}" for node in opened}
        if one.protocol == "tcp" and one.node_port in ours:
            text = (
                f"with endpoint.address, {one.node_port} would open on the nodes, where {ours[one.node_port]} has it."
            )
            yield Problem(path, f"{text} Pick another.")
        elif (other := first.setdefault((one.protocol, one.node_port), one)).allow_cidrs != one.allow_cidrs:
            text = f"{other.path} opens {one.node_port} on the nodes too, with other allowCidrs. Pick another."
            yield Problem(path, text)


def _given(endpoint: EndpointSpec, fields: Sequence[str], text: str, *rests_on: str) -> Iterator[Problem]:
    for field in (field for field in fields if getattr(endpoint, field)):
        yield Problem(f"endpoint.{to_camel(field)}", text, rests_on=tuple(f"endpoint.{key}" for key in rests_on))


def _behind_another_balancer(endpoint: EndpointSpec, nodes: Sequence[Node]) -> Iterator[Problem]:
    text = "has no effect beside endpoint.address, which someone else's balancer has. Remove one of them."
    yield from _given(endpoint, ("vip", "move_command", "router_id", "ipv6", *_SEGMENT_KEYS), text)
    if endpoint.address == "localhost":
        yield Problem("endpoint.address", "localhost cannot be reached from another host. Give an address that can.")
    if own := next((node for node in nodes if node.balances), None):
        text = f"is someone else's balancer, so the pool {own.pool_name} would do nothing. Remove it, or use vip."
        yield Problem("endpoint.address", text)


def _on_existing_hosts(endpoint: EndpointSpec, balancers: Sequence[Node]) -> Iterator[Problem]:
    first = balancers[0]
    if endpoint.ipv6:
        yield Problem("endpoint.ipv6", "is for balancers at Hetzner. Remove it; endpoint.vip may be IPv6.")
    if endpoint.vip:
        text = "has no effect beside moveCommand, which moves the address in place of VRRP. Remove one of them."
        yield from _given(endpoint, _SEGMENT_KEYS if endpoint.move_command else (), text)
    elif endpoint.move_command:
        yield Problem("endpoint.vip", "is missing. Give the address that moveCommand moves.", about_absence=True)
    elif not is_own_address(endpoint, balancers):
        text = "is missing. Give the balancers a free address on their segment to share, like 192.0.2.100/24."
        yield Problem("endpoint.vip", text, about_absence=True)
    elif balancers[1:]:
        yield Problem(
            "endpoint",
            "is missing, and several servers need one address. Set vip to a free one on their segment, like "
            "192.0.2.100/24; or address to that of a load balancer that you have.",
            about_absence=True,
        )
    else:
        yield from _given(endpoint, (*_SEGMENT_KEYS, "router_id"), "has no effect without vip. Remove it.", "vip")
        if alias := next((name for name in first.addresses if "_" in name and not literal(name)), None):
            text = f"{alias} is the endpoint too, but no certificate can hold that name. Give the IP address."
            yield Problem(first.key("address"), text, rests_on=("endpoint.vip", "endpoint.address"))
