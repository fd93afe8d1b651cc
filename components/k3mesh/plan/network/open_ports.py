"""Which ports answer whom, once both the host's firewall and Hetzner's have had their say."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from k3mesh.plan.build import Plan
from k3mesh.plan.hetzner.machines import ANYWHERE, Rule
from k3mesh.plan.k3s import API_PORT
from k3mesh.plan.mesh import Member
from k3mesh.plan.network.forwarding import METRICS_PORT
from k3mesh.plan.nodes import PENDING

ANYONE, MESH, OWNERS_CHOICE, BALANCERS, FUTURE_VMS = "anyone", "mesh", "as its owner set it", "balancers", "<new-vms>"


@dataclass(frozen=True)
class Opening:
    protocol: str
    port: str | None
    purpose: str
    sources: tuple[str, ...]
    """Ranges, and the words above."""


def open_ports(plan: Plan) -> dict[Opening, list[str]]:
    """The hosts that have each opening."""
    known: dict[object, list[Opening]] = {}
    hosts: dict[Opening, list[str]] = {}
    for member in plan.mesh.members.values():
        alike = (member.role, member.login.provisioned, member.login.port, *member.serves.items())
        if alike not in known:
            openings = list(_on_host(plan, member))
            known[alike] = list(_behind_hetzner(plan, member, openings)) if member.login.provisioned else openings
        for opening in known[alike]:
            hosts.setdefault(opening, []).append(member.name)
    return hosts


def _on_host(plan: Plan, member: Member) -> Iterator[Opening]:
    profile, frontends = plan.mesh.profiles[member.role], plan.balancers.frontends
    balancer = member.role == plan.balancers.role
    names = {frontend.port: frontend.name for frontend in frontends} if balancer else {API_PORT: "api"}
    yield Opening("tcp", str(member.login.port or 22), "SSH", (OWNERS_CHOICE,))
    yield Opening("udp", str(plan.mesh.port), "WireGuard", (ANYONE,))
    for port, sources in profile.limited_tcp.items():
        yield Opening("tcp", str(port), names.get(port, "forward"), _plain((*sources, MESH)))
    yield from (Opening("tcp", str(port), names.get(port, "forward"), (ANYONE,)) for port in profile.public_tcp)
    if profile.shared_address:
        yield Opening("vrrp", None, "election", (BALANCERS,))
    if balancer:
        yield Opening("tcp", str(METRICS_PORT), "metrics", (MESH,))
    yield from (Opening("tcp", str(port), name, (MESH,)) for name, port in member.serves.items())
    for protocol, ports in (("tcp", profile.private_tcp), ("udp", profile.private_udp)):
        yield from (Opening(protocol, port, "Kubernetes", (MESH,)) for port in ports)


def _behind_hetzner(plan: Plan, member: Member, openings: Sequence[Opening]) -> Iterator[Opening]:
    assert plan.hetzner
    balancer = member.role == plan.balancers.role
    rules = plan.hetzner.balancer_rules(plan.api_sources) if balancer else plan.hetzner.node_rules()
    unassigned = any(node.addresses == (PENDING,) and node.role != member.role for node in plan.nodes)
    for opening in openings:
        admitted = _admitted(rules, opening.protocol, opening.port)
        if opening.sources in ((OWNERS_CHOICE,), (ANYONE,)):
            sources = admitted or (MESH,)
        elif opening.sources == (MESH,) or not admitted:
            sources = (MESH,)
        else:
            # Hetzner's rule then holds the same ranges as the host's, or admits everyone.
            sources = (*opening.sources[:-1], *([FUTURE_VMS] if unassigned else ()), MESH)
        yield Opening(opening.protocol, opening.port, opening.purpose, sources)
    yield Opening("icmp", None, "ping, path MTU", _admitted(rules, "icmp", None))


def _admitted(rules: Sequence[Rule], protocol: str, port: str | None) -> tuple[str, ...]:
    matching = (rule for rule in rules if (rule.protocol, rule.port) == (protocol, port))
    return _plain(tuple(source for rule in matching for source in rule.sources))


def _plain(sources: tuple[str, ...]) -> tuple[str, ...]:
    return (ANYONE,) if set(ANYWHERE) <= set(sources) else sources
