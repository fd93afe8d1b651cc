"""The layout as a Mermaid flowchart."""

import re
from collections.abc import Callable, Hashable, Iterator
from itertools import product

from k3mesh.plan import Plan
from k3mesh.plan.network.dialling import grouped, place_of
from k3mesh.plan.nodes import Node
from k3mesh.plan.survival import services
from k3mesh.spec.problems import abridge

_MOST_BOXES = 18
_LONGEST_LABEL = 64
# From the finest. The first that gives few enough boxes is drawn.
_GROUPINGS: tuple[Callable[[Node], Hashable], ...] = (
    lambda node: node.name,
    lambda node: (node.pool_name, place_of(node), bool(node.detail("nat"))),
    lambda node: node.pool_name,
    lambda node: (node.role, place_of(node)),
    lambda node: node.role,
)
Boxes = dict[str, list[Node]]


def diagram(plan: Plan) -> str:
    groups = next(groups for key in _GROUPINGS if len(groups := grouped(plan.nodes, key)) <= _MOST_BOXES)
    # Ids are ours, since a name may be one of Mermaid's words, like `end`.
    boxes = {f"n{number}": group for number, group in enumerate(groups)}
    lines = [*_entrance(plan), *_places(boxes), *_forwarding(plan, boxes), *_tunnels(plan, boxes)]
    return "flowchart TB\n" + "".join(f"    {line}\n" for line in lines)


def _label(*lines: str) -> str:
    """Whatever could mean something to Mermaid, Markdown or HTML is written as an entity."""
    short = (line if len(line) <= _LONGEST_LABEL else line[: _LONGEST_LABEL - 3] + "..." for line in lines)
    special = r"[^A-Za-z0-9.,/ -]|(?<=direction) |^[- ]"
    return '"' + "<br/>".join(re.sub(special, lambda found: f"#{ord(found[0])};", line) for line in short) + '"'


def _entrance(plan: Plan) -> Iterator[str]:
    ports = abridge(str(frontend.port) for frontend in plan.balancers.frontends)
    yield f"clients([clients]) --> address([{_label(*plan.endpoint.addresses, f'TCP {ports}')}])"


def _places(boxes: Boxes) -> Iterator[str]:
    places: dict[str | None, list[str]] = {}
    for box, nodes in boxes.items():
        titles = {
            (f"site {place}" if node.host else f"Hetzner {place}") if (place := place_of(node)) else None
            for node in nodes
        }
        places.setdefault(titles.pop() if len(titles) == 1 else None, []).append(f"{box}[{_describe(nodes)}]")
    yield from places.pop(None, [])
    for number, (title, inside) in enumerate(places.items()):
        yield f"subgraph place{number}[{_label(title or '')}]"
        yield from (f"    {line}" for line in inside)
        yield "end"


def _describe(nodes: list[Node]) -> str:
    first, behind_nat = nodes[0], sum(bool(node.detail("nat")) for node in nodes)
    if len(nodes) == 1:
        machine = first.addresses if first.host else [first.pool.type or ""]
        return _label(first.name, first.role + (", behind NAT" if behind_nat else ""), *machine)
    pools = abridge(dict.fromkeys(node.pool_name for node in nodes), 3)
    return _label(pools, f"{len(nodes)} {first.role}s" + (f", {behind_nat} behind NAT" if behind_nat else ""))


def _holding(boxes: Boxes, role: str) -> list[str]:
    return [box for box, nodes in boxes.items() if nodes[0].role == role]


def _forwarding(plan: Plan, boxes: Boxes) -> Iterator[str]:
    balancers = " & ".join(_holding(boxes, plan.balancers.role))
    if balancers:
        yield f"address --> {balancers}"
    for box, nodes in boxes.items():
        served = [name for name, one in services(plan).items() if any(node.name in one.backends for node in nodes)]
        if served:
            yield f"{balancers or 'address'} -->|{_label(abridge(served, 3))}| {box}"


def _tunnels(plan: Plan, boxes: Boxes) -> Iterator[str]:
    """Of the full mesh, only what is not plain: who alone can dial a server, and who needs a relay."""
    paths, box_of = plan.paths, {node.name: box for box, nodes in boxes.items() for node in nodes}
    for agents, servers in product(_holding(boxes, "agent"), _holding(boxes, "server")):
        if any(not paths.dial(server.name, agent.name) for agent, server in product(boxes[agents], boxes[servers])):
            yield f'{agents} ==>|"dials"| {servers}'
    relayed = {(end, relay) for relay, pairs in paths.relayed_pairs().items() for pair in pairs for end in pair}
    for end, relay in sorted({(box_of[end], box_of[relay]) for end, relay in relayed}):
        yield f'{end} -.-|"relay"| {relay}'
