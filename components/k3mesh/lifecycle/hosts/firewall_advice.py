"""Which rules a host's own ufw or firewalld lacks, as commands for its owner to run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from ipaddress import ip_network
from typing import Any

from k3mesh.node.host import ufw
from k3mesh.node.host.traffic import Traffic
from k3mesh.plan.mesh import INTERFACE, MeshPlan, Profile


def needed_traffic(mesh: MeshPlan, profile: Profile, vrrp_peers: Sequence[str]) -> Iterator[Traffic]:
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
    if allow.get("routed", False) != need.get("routed", False):
        return False
    if any(allow.get(field, need.get(field)) != need.get(field) for field in ("protocol", "link")):
        return False
    spans = [[int(end) for end in re.findall(r"\d+", span)] for span in allow.get("ports", "").split(",") if span]
    if spans and not any(span[0] <= need.get("port", 0) <= span[-1] for span in spans):
        return False
    if "source" not in allow:
        return True
    if "source" not in need:
        return False
    allowed, needed = ip_network(allow["source"], strict=False), ip_network(need["source"])
    return needed[0] in allowed and needed[-1] in allowed


def _firewalld(need: Traffic) -> str:
    if protocol := need.get("protocol"):
        what = f"--add-port={need['port']}/{protocol}" if "port" in need else f"--add-protocol={protocol}"
    elif "link" in need:
        what = f"--zone=trusted --add-interface={need['link']}"
    else:
        what = f"--zone=trusted --add-source={need['source']}"
    return f"firewall-cmd --permanent {what}"


def missing_rules(
    firewall: Mapping[str, Any], mesh: MeshPlan, profile: Profile, vrrp_peers: Sequence[str]
) -> list[str]:
    needs = needed_traffic(mesh, profile, vrrp_peers)
    unmet = [need for need in needs if not any(_covers(allow, need) for allow in firewall["allows"])]
    if firewall["kind"] == "ufw":
        return list(dict.fromkeys(f"ufw {ufw.rule(need)}" for need in unmet))
    return [*dict.fromkeys(map(_firewalld, unmet)), "firewall-cmd --reload"] if unmet else []
