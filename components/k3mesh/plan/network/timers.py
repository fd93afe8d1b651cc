"""How long a balancer waits for a backend, from where the layout puts the two."""

from collections.abc import Iterable
from ipaddress import ip_interface

from k3mesh.plan.nodes import Node
from k3mesh.spec.pools import NETWORK_ZONES

# Several round trips inside a site or a network zone; one, to anywhere on earth or by satellite.
NEAR_CONNECT_MS, FAR_CONNECT_MS = 250, 800


def connect_ms(nodes: Iterable[Node], backends: Iterable[str], vip: str | None) -> int:
    by_name = {node.name: node for node in nodes}
    homes = [_places(node, vip) for node in by_name.values() if node.balances]
    places = (_places(by_name[name], vip) for name in backends)
    return NEAR_CONNECT_MS if all(place & home for place in places for home in homes) else FAR_CONNECT_MS


def _places(node: Node, vip: str | None) -> set[tuple[str, str]]:
    """Two hosts are near each other if they share one."""
    places = {("site", node.detail("site")), ("zone", NETWORK_ZONES.get(node.location))}
    if vip and (node.balances or any(ip in ip_interface(vip).network for ip in node.ips)):
        places.add(("segment", vip))
    return {(kind, name) for kind, name in places if name}
