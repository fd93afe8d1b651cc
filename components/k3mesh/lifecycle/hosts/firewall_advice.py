"""Which rules a host's own ufw or firewalld lacks, as commands for its owner to run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import ip_network
from typing import Any

from k3mesh.plan.mesh import INTERFACE, MeshPlan, Profile


@dataclass(frozen=True)
class Traffic:
    routed: bool = False
    protocol: str | None = None
    port: int | None = None
    source: str | None = None
    link: str | None = None


def _needs(mesh: MeshPlan, profile: Profile, vrrp_peers: Sequence[str]) -> Iterator[Traffic]:
    yield Traffic(protocol="udp", port=mesh.port)
    yield from (Traffic(protocol="tcp", port=port) for port in profile.public_tcp)
    yield from (Traffic(protocol="udp", port=port) for port in profile.public_udp)
    for protocol, limited in (("tcp", profile.limited_tcp), ("udp", profile.limited_udp)):
        for port, sources in limited.items():
            yield from (Traffic(protocol=protocol, port=port, source=source) for source in sources)
    yield from (Traffic(protocol="vrrp", source=peer) for peer in vrrp_peers)
    for routed in (False, True):
        yield Traffic(routed=routed, link=INTERFACE)
        if profile.inner_links:
            yield from (Traffic(routed=routed, source=cidr) for cidr in mesh.inner_ranges.values())


def _covers(allow: Mapping[str, Any], need: Traffic) -> bool:
    if allow.get("routed", False) != need.routed:
        return False
    if any(allow.get(field, getattr(need, field)) != getattr(need, field) for field in ("protocol", "link")):
        return False
    spans = [[int(end) for end in re.findall(r"\d+", span)] for span in allow.get("ports", "").split(",") if span]
    if spans and not any(span[0] <= (need.port or 0) <= span[-1] for span in spans):
        return False
    if "source" not in allow:
        return True
    if need.source is None:
        return False
    allowed, needed = ip_network(allow["source"], strict=False), ip_network(need.source)
    return needed[0] in allowed and needed[-1] in allowed


def _ufw(need: Traffic) -> str:
    if need.port:
        return f"ufw allow {need.port}/{need.protocol}"
    what = f"in on {need.link}" if need.link else f"from {need.source}"
    return f"ufw {'route ' if need.routed else ''}allow {what}"


def _firewalld(need: Traffic) -> str:
    if need.protocol:
        what = f"--add-port={need.port}/{need.protocol}" if need.port else f"--add-protocol={need.protocol}"
    else:
        what = "--zone=trusted " + (f"--add-interface={need.link}" if need.link else f"--add-source={need.source}")
    return f"firewall-cmd --permanent {what}"


def missing_rules(
    firewall: Mapping[str, Any], mesh: MeshPlan, profile: Profile, vrrp_peers: Sequence[str]
) -> list[str]:
    needs = _needs(mesh, profile, vrrp_peers)
    unmet = [need for need in needs if not any(_covers(allow, need) for allow in firewall["allows"])]
    if firewall["kind"] == "ufw":
        return list(dict.fromkeys(map(_ufw, unmet)))
    return [*dict.fromkeys(map(_firewalld, unmet)), "firewall-cmd --reload"] if unmet else []
