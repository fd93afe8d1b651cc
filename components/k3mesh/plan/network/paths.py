"""Who dials whom: the same site, else a shared address family with one side dialable, else a relay."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from k3mesh.plan.mesh import Member, Profile
from k3mesh.plan.network.endpoint import is_private
from k3mesh.spec.network_values import literal


@dataclass(frozen=True, slots=True)
class _Reach:
    v4: str | None
    v6: str | None
    site: str | None
    site_address: str | None
    nat: bool
    at_hetzner: bool
    private: tuple[str, ...]
    """Those of its addresses that have no route from Hetzner."""


def _reach(member: Member) -> _Reach:
    # Until a name is resolved it may be of either family; preflight looks again once it is.
    ips = [(address, literal(address)) for address in member.addresses]
    v4, v6 = (next((text for text, ip in ips if ip is None or ip.version == family), None) for family in (4, 6))
    at_hetzner = member.login.provisioned
    private = () if at_hetzner else tuple(text for text, ip in ips if ip and is_private(ip))
    return _Reach(v4, v6, member.site, member.site_address, member.nat, at_hetzner, private)


class Paths:
    def __init__(self, members: Mapping[str, Member], profiles: Mapping[str, Profile]) -> None:
        self._members = members
        self._profiles = profiles
        self._reach = {name: _reach(member) for name, member in members.items()}
        self._hash = {name: zlib.crc32(name.encode()) for name in members}
        self._relays = sorted(name for name in members if self._rank(name) is not None and not members[name].offline)
        self._best_of: dict[int, list[str]] = {}

    def dial(self, caller: str, callee: str) -> str | None:
        """The address at which `caller` dials `callee`, if it can."""
        ours, theirs = self._reach[caller], self._reach[callee]
        same_site = ours.site is not None and ours.site == theirs.site
        if same_site and theirs.site_address:
            return theirs.site_address
        if theirs.nat and not same_site:
            return None
        address = (ours.v4 and theirs.v4) or (ours.v6 and theirs.v6)
        # The pair is still direct: the callee dials the VM.
        return None if ours.at_hetzner and address in theirs.private else address

    def direct(self, one: str, other: str) -> bool:
        """Whether either dials the other. Spelt out, since 500 nodes ask it some 400,000 times."""
        ours, theirs = self._reach[one], self._reach[other]
        same_family = bool((ours.v4 and theirs.v4) or (ours.v6 and theirs.v6))
        if ours.site is not None and ours.site == theirs.site:
            return same_family or bool(ours.site_address or theirs.site_address)
        return same_family and not (ours.nat and theirs.nat)

    def relay(self, one: str, other: str) -> str | None:
        """The same answer from both ends, spread over the best rank of relays that both reach."""
        both = self._relay_bits[one] & self._relay_bits[other]
        shared = self._best_of.get(both) or self._best_of.setdefault(both, self._best(both))
        return shared[(self._hash[one] + self._hash[other]) % len(shared)] if shared else None

    def routes(self, name: str) -> dict[str, str | None]:
        """Each peer's next hop: itself when direct, else its relay, or None if there is no way."""
        peers = (peer for peer in self._members if peer != name)
        return {peer: peer if self.direct(name, peer) else self.relay(name, peer) for peer in peers}

    def relayed_pairs(self) -> dict[str, list[tuple[str, str]]]:
        pairs: dict[str, list[tuple[str, str]]] = {}
        # Two dialable IPv4 hosts always have a path; most large clusters hold nothing else.
        if all(reach.v4 and not reach.nat for reach in self._reach.values()):
            return pairs
        for one, other in combinations(self._members, 2):
            if not self.direct(one, other) and (relay := self.relay(one, other)):
                pairs.setdefault(relay, []).append((one, other))
        return pairs

    def broken(self) -> Iterator[tuple[Member, list[str], str]]:
        """Each member that lacks a path which may not be relayed, the peers concerned, and why."""
        hubs = [name for name, member in self._members.items() if self._profiles[member.role].hub]
        for name, member in self._members.items():
            # Servers also need each other, and so do balancers. Such a pair is reported once, at its later name.
            alike = [peer for peer, other in self._members.items() if other.role == member.role and peer < name]
            needed = [*(() if name in hubs else hubs), *(() if self._rank(name) is None else alike)]
            if cut_off := [peer for peer in needed if not self.direct(name, peer)]:
                yield member, cut_off, self._why_not(name, cut_off[0])

    def unblock(self, one: str, other: str, port: int) -> str:
        """What to do if no packet passes between the two."""
        dials = [(caller, self.dial(caller, callee)) for caller, callee in ((one, other), (other, one))]
        if ways := " or ".join(f"from {caller} to {address}" for caller, address in dials if address):
            return f"Let UDP port {port} through {ways}, or mark a host behind NAT nat: true."
        return f"Their relay {self.relay(one, other)} must reach both and forward between them."

    def _why_not(self, one: str, other: str) -> str:
        ours, theirs = self._reach[one], self._reach[other]
        if (ours.v4 and theirs.v4) or (ours.v6 and theirs.v6):
            return "both are behind NAT. Put them in one site, or make one dialable and remove its nat"
        family, other_family = ("IPv4", "IPv6") if ours.v4 else ("IPv6", "IPv4")
        return f"{one} has only {family} and {other} only {other_family}. List an address of both families for one"

    def _rank(self, name: str) -> int | None:
        return self._profiles[self._members[name].role].relay_rank

    @cached_property
    def _relay_bits(self) -> dict[str, int]:
        """For each member, a bit for each relay that it reaches."""
        return {
            name: sum(1 << bit for bit, relay in enumerate(self._relays) if relay != name and self.direct(name, relay))
            for name in self._members
        }

    def _best(self, bits: int) -> list[str]:
        ranks = {relay: self._rank(relay) or 0 for bit, relay in enumerate(self._relays) if bits >> bit & 1}
        best = min(ranks.values(), default=0)
        return [relay for relay, rank in ranks.items() if rank == best]
