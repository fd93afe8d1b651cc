"""Our own nftables table. It only drops traffic to our ports and ranges; the owner's rules decide the rest."""

from collections.abc import Iterable, Iterator

from k3mesh.plan.mesh import INTERFACE, MeshPlan, Profile
from k3mesh.render.service import FIREWALL_UNIT, HEADER, TUNNEL_UNIT, File, Service, needrestart_exemption, unit_file

RULES = "/etc/k3mesh/firewall.nft"
# Debian's nftables.service flushes every table when it starts, reloads or stops, so this unit follows it.
_UNIT = f"""\
[Unit]
Description=k3mesh: host firewall
DefaultDependencies=no
After=local-fs.target nftables.service
Before=network-pre.target
Wants=network-pre.target
PartOf=nftables.service
ReloadPropagatedFrom=nftables.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/sbin/nft -f {RULES}
ExecReload=/usr/sbin/nft -f {RULES}

[Install]
WantedBy=multi-user.target nftables.service
"""


def firewall(mesh: MeshPlan, profile: Profile, ssh_port: int, served: Iterable[int] = ()) -> Service:
    """`served` are the host's own further ports that answer only on the mesh."""
    profile = profile.model_copy(update={"private_tcp": (*profile.private_tcp, *map(str, sorted(set(served))))})
    rules = File(path=RULES, content=ruleset(mesh, profile, ssh_port), effect="reload", check=("nft", "-c", "-f"))
    files = (rules, unit_file(FIREWALL_UNIT, _UNIT), needrestart_exemption(TUNNEL_UNIT))
    return Service(unit=FIREWALL_UNIT, files=files, always_reload=True)


def ruleset(mesh: MeshPlan, profile: Profile, ssh_port: int) -> str:
    inner = _set((mesh.cidr, *mesh.inner_ranges.values()))
    links = [f'"{link}"' for link in ("lo", INTERFACE, *profile.inner_links)]
    trusted = _set(link for link in links if "*" not in link)
    # Older nft takes no wildcard inside a set.
    pattern_rules = "".join(f"\n        iifname {link} accept" for link in links if "*" in link)
    port_rules = "".join(f"\n        {rule}" for rule in _port_rules(profile))
    # Hosts that run no pods forward only as relays, from the mesh into the mesh.
    forward_rule = "" if profile.inner_links else f'\n        iifname "{INTERFACE}" oifname != "{INTERFACE}" drop'
    # One `ct` rule turns connection tracking on, whose table a busy balancer fills. Replies need it only where they
    # may be bound for a pod, or for a closed port that nothing listens on.
    tracks = profile.inner_links or profile.private_tcp or profile.private_udp
    reply_rule = "\n        ct direction reply accept" if tracks else ""
    return f"""\
{HEADER}table inet k3mesh
delete table inet k3mesh

table inet k3mesh {{
    # Before destination NAT, which would carry NodePorts past an input chain.
    chain arriving {{
        type filter hook prerouting priority mangle; policy accept;
        iifname {trusted} accept{pattern_rules}{reply_rule}
        ip daddr {inner} drop
        fib daddr type local jump to_this_host
    }}

    chain to_this_host {{
        tcp dport {ssh_port} accept
        udp dport {mesh.port} accept{port_rules}
    }}

    chain passing {{
        type filter hook forward priority filter; policy accept;{forward_rule}
    }}
}}
"""


def _port_rules(profile: Profile) -> Iterator[str]:
    for port, sources in profile.limited_tcp.items():
        for family, has_colon in (("ip", False), ("ip6", True)):
            if listed := [source for source in sources if (":" in source) == has_colon]:
                yield f"tcp dport {port} {family} saddr {_set(listed)} accept"
        yield f"tcp dport {port} drop"
    # A rule for each, since ranges in one set must not overlap.
    yield from (f"tcp dport {ports} drop" for ports in profile.private_tcp)
    yield from (f"udp dport {ports} drop" for ports in profile.private_udp)


def _set(items: Iterable[str]) -> str:
    return "{ " + ", ".join(items) + " }"
