"""Our own nftables table. It acts only on our ports and ranges; the owner's rules decide the rest."""

from collections.abc import Iterable, Iterator, Sequence

from k3mesh.plan.mesh import BALANCER, INTERFACE, MeshPlan, Profile
from k3mesh.plan.network.stacking import ANYWHERE, listener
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


def firewall(
    mesh: MeshPlan, profile: Profile, ssh_port: int, served: Iterable[int] = (), endpoint: Sequence[str] = ()
) -> Service:
    """`served` are the host's own further ports that answer only on the mesh. `endpoint` is as a member's."""
    profile = profile.model_copy(update={"private_tcp": (*profile.private_tcp, *map(str, sorted(set(served))))})
    rules = File(
        path=RULES, content=ruleset(mesh, profile, ssh_port, endpoint), effect="reload", check=("nft", "-c", "-f")
    )
    files = (rules, unit_file(FIREWALL_UNIT, _UNIT), needrestart_exemption(TUNNEL_UNIT))
    return Service(unit=FIREWALL_UNIT, files=files, always_reload=True)


def ruleset(mesh: MeshPlan, profile: Profile, ssh_port: int, endpoint: Sequence[str] = ()) -> str:
    inner = _set((mesh.cidr, *mesh.inner_ranges.values()))
    links = [f'"{link}"' for link in ("lo", INTERFACE, *profile.inner_links)]
    trusted = _set(link for link in links if "*" not in link)
    # Older nft takes no wildcard inside a set.
    pattern_rules = _lines(f"iifname {link} accept" for link in links if "*" in link)
    port_rules = _lines(_port_rules(profile))
    endpoint_rules = _lines(f"{match} jump to_the_endpoint" for match in _bound_for(endpoint))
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

    chain to_this_host {{{endpoint_rules}
        tcp dport {ssh_port} accept
        udp dport {mesh.port} accept{port_rules}
    }}

    chain passing {{
        type filter hook forward priority filter; policy accept;{forward_rule}
    }}
{_endpoint_chains(mesh.profiles[BALANCER], inner, endpoint, ssh_port) if endpoint else ""}}}
"""


def _endpoint_chains(balancer: Profile, inner: str, endpoint: Sequence[str], ssh_port: int) -> str:
    # sshd's port may come from the operator's SSH config, so the plan cannot keep it out of the way.
    spare_ssh = [] if set(endpoint).isdisjoint(ANYWHERE) else [f"tcp dport {ssh_port} return"]
    public = [
        *(f"tcp dport {port}" for port in balancer.public_tcp),
        *(f"udp dport {port}" for port in balancer.public_udp),
    ]
    admitted = (*spare_ssh, *_port_rules(balancer), *(f"{match} accept" for match in public))
    redirects = (
        f"{match} {protocol} dport {port} dnat to :{listener(port)}"
        for match in _bound_for(endpoint)
        for protocol, ports in (("tcp", balancer.open_tcp), ("udp", balancer.open_udp))
        for port in ports
    )
    return f"""
    chain to_the_endpoint {{{_lines(admitted)}
    }}

    # k3s and Traefik have the endpoint's ports here, so HAProxy listens on others.
    chain to_haproxy {{
        ip daddr {inner} return
        ip daddr 127.0.0.0/8 return
        ip6 daddr ::1 return{_lines((*spare_ssh, *redirects))}
    }}

    # Before the rules of pods' host ports and of kube-proxy.
    chain redirecting {{
        type nat hook prerouting priority -110; policy accept;
        fib daddr type local jump to_haproxy
    }}

    chain redirecting_own {{
        type nat hook output priority -110; policy accept;
        fib daddr type local jump to_haproxy
    }}
"""


def _bound_for(endpoint: Sequence[str]) -> Iterator[str]:
    return (f"{'ip6' if ':' in address else 'ip'} daddr {address}" for address in endpoint)


def _lines(rules: Iterable[str]) -> str:
    return "".join(f"\n        {rule}" for rule in rules)


def _port_rules(profile: Profile) -> Iterator[str]:
    for protocol, limited in (("tcp", profile.limited_tcp), ("udp", profile.limited_udp)):
        for port, sources in limited.items():
            for family, has_colon in (("ip", False), ("ip6", True)):
                if listed := [source for source in sources if (":" in source) == has_colon]:
                    yield f"{protocol} dport {port} {family} saddr {_set(listed)} accept"
            yield f"{protocol} dport {port} drop"
    # A rule for each, since ranges in one set must not overlap.
    yield from (f"tcp dport {ports} drop" for ports in profile.private_tcp)
    yield from (f"udp dport {ports} drop" for ports in profile.private_udp)


def _set(items: Iterable[str]) -> str:
    return "{ " + ", ".join(items) + " }"
