"""Which ports answer whom, once both the host's firewall and Hetzner's have had their say."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from k3mesh.plan.build import Plan
from k3mesh.plan.hetzner.machines import Rule
from k3mesh.plan.mesh import BALANCER, METRICS_PORT, Member, Profile
from k3mesh.plan.network.endpoint import API_PORT
from k3mesh.plan.network.stacking import ANYWHERE
from k3mesh.plan.nodes import PENDING

ANYONE, MESH, OWNERS_CHOICE, BALANCERS, FUTURE_VMS = "anyone", "mesh", "as its owner set it", "balancers", "<new-vms>"
_AT_ENDPOINT = " at the endpoint"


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
        alike = (member.role, member.login.provisioned, member.login.port, *member.serves.items(), *member.serves_udp)
        if alike not in known:
            openings = list(_on_host(plan, member))
            known[alike] = list(_behind_hetzner(plan, member, openings)) if member.login.provisioned else openings
        for opening in known[alike]:
            hosts.setdefault(opening, []).append(member.name)
    return hosts


def _on_host(plan: Plan, member: Member) -> Iterator[Opening]:
    profile, frontends = plan.mesh.profile_of(member), plan.balancers.frontends
    yield Opening("tcp", str(member.login.port or 22), "SSH", (OWNERS_CHOICE,))
    yield Opening("udp", str(plan.mesh.port), "WireGuard", (ANYONE,))
    if member.balances:
        # A server has the same ports at its own address too, with other rules.
        place = _AT_ENDPOINT if member.endpoint else ""
        names, balancer = {one.port: one.name + place for one in frontends}, plan.mesh.profiles[BALANCER]
        yield from _limited(balancer, names)
        yield from (Opening("tcp", str(port), names[port], (ANYONE,)) for port in balancer.public_tcp)
        for one in plan.balancers.udp:
            yield Opening(
                "udp", str(one.port), one.name + place, _plain((*balancer.limited_udp.get(one.port, ANYWHERE), MESH))
            )
    for port, sources in member.serves_udp.items():
        yield Opening("udp", str(port), "forward", _plain((*sources, MESH)))
    if member.role != BALANCER:
        yield from _limited(profile, {API_PORT: "api"} | {port: name for name, port in member.serves.items()})
    if profile.shared_address:
        yield Opening("vrrp", None, "election", (BALANCERS,))
    if member.balances:
        yield Opening("tcp", str(METRICS_PORT), "metrics", (MESH,))
    yield from (
        Opening("tcp", str(port), name, (MESH,))
        for name, port in member.serves.items()
        if port not in plan.mesh.exposed
    )
    for protocol, ports in (
        ("tcp", plan.mesh.profiles[member.role].private_tcp),
        ("udp", plan.mesh.profiles[member.role].private_udp),
    ):
        yield from (Opening(protocol, port, "Kubernetes", (MESH,)) for port in ports)


def _limited(profile: Profile, names: Mapping[int, str]) -> Iterator[Opening]:
    for port, sources in profile.limited_tcp.items():
        yield Opening("tcp", str(port), names[port], _plain((*sources, MESH)))


def _behind_hetzner(plan: Plan, member: Member, openings: Sequence[Opening]) -> Iterator[Opening]:
    assert plan.hetzner
    rules = plan.hetzner.balancer_rules(plan.api_sources) if member.balances else plan.hetzner.node_rules()
    unassigned = member.balances and any(node.addresses == (PENDING,) and node.role != BALANCER for node in plan.nodes)
    for opening in openings:
        admitted = _admitted(rules, opening.protocol, opening.port)
        for_nodes = unassigned and (not member.endpoint or opening.purpose.endswith(_AT_ENDPOINT))
        if opening.sources in ((OWNERS_CHOICE,), (ANYONE,)):
            sources = admitted or (MESH,)
        elif for_nodes and opening.port == str(plan.hetzner.api_port) and not admitted:
            sources = (FUTURE_VMS, MESH)
        elif opening.sources == (MESH,) or not admitted:
            sources = (MESH,)
        else:
            # Hetzner's rule then holds the same ranges as the host's, or admits everyone.
            sources = (*opening.sources[:-1], *([FUTURE_VMS] if for_nodes else ()), MESH)
        yield Opening(opening.protocol, opening.port, opening.purpose, sources)
    yield Opening("icmp", None, "ping, path MTU", _admitted(rules, "icmp", None))


def _admitted(rules: Sequence[Rule], protocol: str, port: str | None) -> tuple[str, ...]:
    matching = (rule for rule in rules if (rule.protocol, rule.port) == (protocol, port))
    return _plain(tuple(source for rule in matching for source in rule.sources))


def _plain(sources: tuple[str, ...]) -> tuple[str, ...]:
    return (ANYONE,) if set(ANYWHERE) <= set(sources) else sources
