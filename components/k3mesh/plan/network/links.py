"""Which of a host's links carries a shared address."""

from collections.abc import Mapping, Sequence
from ipaddress import ip_interface

from k3mesh.plan.record import Record


class Link(Record):
    name: str
    address: str
    holds_shared_subnet: bool = True


def shared_link(addresses: Mapping[str, Sequence[str]], shared: str, named: str | None) -> Link | None:
    """`addresses` holds each link's addresses with their prefixes. `named` is the user's choice of link."""
    vip = ip_interface(shared).ip
    candidates = [
        Link(name=name, address=str(own.ip), holds_shared_subnet=vip in own.network)
        for name, listed in addresses.items()
        for own in map(ip_interface, listed)
        if own.version == vip.version and own.ip != vip and named in (None, name)
    ]
    on_subnet = [link for link in candidates if link.holds_shared_subnet]
    return next(iter(on_subnet or (candidates if named else [])), None)
