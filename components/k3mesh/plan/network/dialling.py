"""Who dials whom, between groups of nodes that all have the same answers."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from k3mesh.plan.build import Plan
from k3mesh.plan.nodes import Node


@dataclass(frozen=True)
class Dialling:
    nodes: list[str]
    dials: list[str]
    """With the group's own nodes, if they dial each other."""
    awaits: list[str]
    """Those that it cannot dial, but that dial it."""
    relayed: list[str]


def place_of(node: Node) -> str | None:
    return node.detail("site") or node.location or None


def grouped(nodes: Iterable[Node], key: Callable[[Node], Hashable]) -> list[list[Node]]:
    groups: dict[Hashable, list[Node]] = {}
    for node in nodes:
        groups.setdefault(key(node), []).append(node)
    return list(groups.values())


def dialling(plan: Plan) -> list[Dialling]:
    sites = Counter(node.detail("site") for node in plan.nodes)
    vm = next((node.name for node in plan.nodes if not node.host), None)
    private = {node.name for node in plan.nodes if vm and not node.detail("nat") and not plan.paths.dial(vm, node.name)}

    def reach(node: Node) -> Hashable:
        families = frozenset(ip.version for ip in node.ips), len(node.ips) < len(node.addresses)
        shared_site = (site, bool(node.detail("site_address"))) if sites[site := node.detail("site")] > 1 else None
        return families, bool(node.detail("nat")), shared_site, node.name in private, bool(private and not node.host)

    groups, dial = [[node.name for node in group] for group in grouped(plan.nodes, reach)], plan.paths.dial
    found = []
    for ours in groups:
        entry = Dialling(ours, [], [], [])
        for theirs in (theirs for theirs in groups if theirs != ours[:1] or len(ours) > 1):
            one, other = ours[0], theirs[-1]
            (entry.dials if dial(one, other) else entry.awaits if dial(other, one) else entry.relayed).extend(theirs)
        found.append(entry)
    return found
