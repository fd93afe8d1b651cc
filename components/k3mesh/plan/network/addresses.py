"""Mesh addresses follow names, so nothing is stored and no edit moves another node.

A name is a stem and a trailing number. The stem's hash picks a starting point and the number counts on from it,
so `web-1` to `web-500` never collide with each other. Deployed clusters depend on this arithmetic: never change it.
"""

import hashlib
import re
from collections.abc import Iterator
from ipaddress import IPv4Network

from k3mesh.plan.nodes import Node, setting_paths, vm_names
from k3mesh.spec import Problem
from k3mesh.spec.network_values import literal

_BLOCKS = 256
# The range's own address, the election token, and the broadcast address.
_RESERVED = 3
_FIRST = 2


def election_token(cidr: str) -> str:
    """The address that Hetzner's balancers pass between them to mark the active one. No traffic goes to it."""
    return str(IPv4Network(cidr)[1])


def _slot(name: str, block: int | None, slots: int) -> int:
    number = re.search(r"[1-9]\d{0,3}$", name)
    stem = name[: number.start()] if number else name
    if block is None:
        start = int.from_bytes(hashlib.sha256(stem.encode()).digest()[:8])
    else:
        start = block * (slots + _RESERVED) // _BLOCKS - (_FIRST if block else 1)
    return (start + (int(number[0]) if number else 0)) % slots


def mesh_addresses(cidr: str, nodes: list[Node], problems: list[Problem]) -> dict[str, str]:
    network = IPv4Network(cidr)
    slots = network.num_addresses - _RESERVED
    if len(nodes) > slots:
        problems.append(Problem("network.meshCidr", f"{cidr} holds {slots} nodes, not {len(nodes)}. Widen it."))
    addresses = {}
    for node in nodes:
        addresses[node.name] = str(network[_FIRST + _slot(node.name, node.pool.mesh_block, slots)])
        if pinned := literal(node.detail("mesh_address") or ""):
            if pinned in network and _FIRST <= int(pinned) - int(network[0]) < _FIRST + slots:
                addresses[node.name] = str(pinned)
            else:
                usable = f"{network[_FIRST]} to {network[-2]}"
                text = f"{pinned} is not a usable address of network.meshCidr. Pick one from {usable}."
                problems.append(Problem(node.key("meshAddress"), text, rests_on=("network.meshCidr",)))
    if len(nodes) <= slots:
        problems += _collisions(network, nodes, addresses)
    return addresses


def _collisions(network: IPv4Network, nodes: list[Node], addresses: dict[str, str]) -> list[Problem]:
    taken = {*addresses.values(), str(network[1])}
    owners: dict[str, Node] = {}
    problems: dict[str, Problem] = {}
    # A named host can move alone, so it is the one that is asked to.
    for node in sorted(nodes, key=lambda node: node.host is not None):
        first = owners.setdefault(addresses[node.name], node)
        path = node.key("meshAddress") if node.host else f"{node.path}.meshBlock"
        if first.name == node.name or path in problems:
            continue
        setting = _reserve(network, node, taken)
        fix = f"Set {setting} here; if {node.name} is already deployed, move or rename {first.name} instead."
        problems[path] = Problem(
            path,
            f"{node.name} and {first.name} would both have the mesh address {addresses[node.name]}. "
            + (fix if setting else "No free place is large enough: widen network.meshCidr."),
            rests_on=("network.meshCidr", *setting_paths(first.path, "meshAddress", "meshBlock")),
        )
    return list(problems.values())


def _reserve(network: IPv4Network, node: Node, taken: set[str]) -> str | None:
    """A setting that moves the node to a free place, which is then taken, so that all fixes work together."""
    for setting, wanted in _places(network, node):
        if taken.isdisjoint(wanted):
            taken.update(wanted)
            return setting
    return None


def _places(network: IPv4Network, node: Node) -> Iterator[tuple[str, list[str]]]:
    if node.host:
        yield from ((f"meshAddress: {address}", [str(address)]) for address in network.hosts())
        return
    slots = network.num_addresses - _RESERVED
    names = vm_names(node.pool_name, node.pool)
    for block in (*range(1, _BLOCKS), 0):
        yield f"meshBlock: {block}", [str(network[_FIRST + _slot(name, block, slots)]) for name in names]
