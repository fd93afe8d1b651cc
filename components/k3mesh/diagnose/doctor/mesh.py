"""Verdicts on the paths between hosts."""

import re
from collections.abc import Iterator
from itertools import combinations

from k3mesh.diagnose.doctor.case import Case
from k3mesh.diagnose.doctor.finding import RECONCILE, Code, Finding
from k3mesh.remote.report import by_common_end
from k3mesh.render.service import TUNNEL_UNIT
from k3mesh.spec.problems import abridge

_NO_PACKET = -1


def planned_peers(case: Case, name: str) -> dict[str, list[str]] | None:
    """Addresses by public key, as the tunnel's rendered file has them. None if it could not be rendered."""
    for service in (service for service in case.wanted(name) if service.unit == TUNNEL_UNIT):
        peers = re.findall(r"^PublicKey = (\S+)\nAllowedIPs = (.*)$", service.files[0].content, re.MULTILINE)
        return {key: addresses.split(", ") for key, addresses in peers}
    return None


def peers(case: Case) -> Iterator[Finding]:
    names = {entry.public_key: name for name, entry in case.roster.entries.items()}
    owners = {f"{case.address(name)}/32": name for name in case.job.mesh.members}
    for name, facts in case.facts.hosts.items():
        if name in case.lost or facts.tunnel is None or (planned := planned_peers(case, name)) is None:
            continue
        live = facts.tunnel.peers
        wrong = [key for key in planned if sorted(live.get(key, ())) != sorted(planned[key])]
        unrouted = (cidr for key in wrong for cidr in planned[key] if cidr not in live.get(key, ()))
        case.cut |= {frozenset((name, owners[cidr])) for cidr in unrouted if cidr in owners}
        faults = [f"{'has the wrong addresses for' if key in live else 'lacks'} the peer {names[key]}" for key in wrong]
        faults += [f"has an unplanned peer ({names.get(key, key)})" for key in live if key not in planned]
        if facts.tunnel.mtu != case.job.mesh.mtu:
            faults.append(f"has the MTU {facts.tunnel.mtu}, not {case.job.mesh.mtu}")
        if faults:
            yield Finding(Code.DRIFT_PEERS, (name,), f"Its tunnel {abridge(faults)}.", RECONCILE)


def paths(case: Case) -> Iterator[Finding]:
    port = case.job.mesh.port
    up = [name for name in case.job.access.logins if name not in case.lost]
    tried = {pair: sizes for pair in combinations(up, 2) if (sizes := _largest_packets(case, *pair))}
    silent = _not_through_a_broken_relay(case, [pair for pair, sizes in tried.items() if max(sizes) == _NO_PACKET])
    reached = {name for pair, sizes in tried.items() if max(sizes) != _NO_PACKET for name in pair}
    for name, others in by_common_end(silent):
        if name not in reached and len(others) > 1:
            case.lost.add(name)
            fix = (
                f"Let UDP port {port} through to it and from it, in its own firewall and its provider's. "
                "If its address has changed, or it is behind NAT, put that in the stack file."
            )
            yield Finding(Code.MESH_ISOLATED, (name,), "It answers SSH, but reaches no host through the mesh.", fix)
        else:
            cause = f"No packet passes through the mesh between {name} and {abridge(others)}."
            yield Finding(Code.MESH_BLOCKED, (name, *others), cause, case.routes.unblock(name, others[0], port))
    narrow = {pair: max(sizes) for pair, sizes in tried.items() if _NO_PACKET < max(sizes) < case.job.mesh.mtu}
    yield from _narrow(case, narrow)


def _largest_packets(case: Case, one: str, other: str) -> list[int]:
    """From each end that could try. An echo tests both directions, so the better result is the true one."""
    seen = case.facts.hosts
    ends = [(source, target) for source, target in ((one, other), (other, one)) if source in seen]
    return [path.mtu if (path := case.path(*end)) else _NO_PACKET for end in ends if seen[end[0]].paths is not None]


def _not_through_a_broken_relay(case: Case, silent: list[tuple[str, str]]) -> list[tuple[str, str]]:
    news = [pair for pair in silent if frozenset(pair) not in case.cut]
    case.cut |= set(map(frozenset, silent))

    def relay_is_sound(one: str, other: str) -> bool:
        relay = None if case.routes.direct(one, other) else case.routes.relay(one, other)
        return not relay or not (relay in case.lost or {frozenset((one, relay)), frozenset((other, relay))} & case.cut)

    return [pair for pair in news if relay_is_sound(*pair)]


def _narrow(case: Case, largest: dict[tuple[str, str], int]) -> Iterator[Finding]:
    mtu = case.job.mesh.mtu
    # Large packets are lost, so TLS between them may stall.
    case.cut |= set(map(frozenset, largest))
    misset = {name for name, facts in case.facts.hosts.items() if facts.tunnel and facts.tunnel.mtu != mtu}
    largest = {pair: size for pair, size in largest.items() if misset.isdisjoint(pair)}
    works = min(filter(None, largest.values()), default=None)
    for name, others in by_common_end(largest):
        cause = f"Packets of {mtu} bytes are dropped between {name} and {abridge(others)}, while small ones pass."
        setting = f"Set network.mtu: {works}" if works else "Lower network.mtu"
        yield Finding(Code.MESH_MTU, (name, *others), cause, f"{setting} and run pulumi up, or widen that path.")
