"""keepalived, which elects the active balancer, and the daemon that speaks for the balancer's health."""

import json
from collections.abc import Mapping, Sequence

from k3mesh.plan.balancers import BalancerPlan
from k3mesh.plan.mesh import INTERFACE, METRICS_PORT
from k3mesh.plan.network.failover import SharedSegment
from k3mesh.plan.network.links import Link
from k3mesh.render import haproxy, service
from k3mesh.render.flag_files import USUAL, FlagFiles
from k3mesh.render.service import HEADER, TUNNEL_UNIT, File, Service, unit_file

UNIT = "k3mesh-keepalived.service"
WATCH_UNIT = "k3mesh-balancer-watch.service"
CONFIG = "/etc/k3mesh/keepalived.conf"
WATCH_CONFIG = "/etc/k3mesh/balancer-watch.json"
STARTUP_SECONDS = 2
_FLAGS = """\
[Service]
# A missing flag reads as healthy. Not with init_file, which 2.2.8 to 2.3.2 write over the flag at each start.
ExecStartPre=-/bin/sh -c '[ -e {flag} ] || (set -C; echo 1 > {flag})'
"""


def keepalived(plan: BalancerPlan, link: Link, peers: Sequence[str], flags: FlagFiles = USUAL) -> Service:
    over_mesh = link.name == INTERFACE
    tunnel = f" {TUNNEL_UNIT}" if over_mesh else ""
    virtual_mac = isinstance(plan.failover, SharedSegment) and plan.failover.virtual_mac
    # keepalived cannot move to another link or MAC by a reload. Naming both here makes that a restart.
    text = f"""\
[Unit]
Description=k3mesh: keepalived on {link.name}{" with a virtual MAC" if virtual_mac else ""}
After=network-online.target {haproxy.UNIT}{tunnel}
Wants=network-online.target
PartOf={tunnel.strip()}
StartLimitIntervalSec=0

[Service]
RuntimeDirectory={flags.runtime_directories}
RuntimeDirectoryPreserve=yes
ExecStart=/usr/sbin/keepalived --dont-fork --vrrp -f {CONFIG} -p /run/k3mesh/keepalived.pid -r /run/k3mesh/vrrp.pid
ExecReload=/bin/kill -HUP $MAINPID
Restart=always
RestartSec=1

[Install]
WantedBy=multi-user.target{tunnel}
"""
    config = File(
        path=CONFIG, content=_config(plan, link, peers, flags), effect="reload", check=("keepalived", "-t", "-f")
    )
    files = (
        config,
        unit_file(UNIT, text),
        service.start_up_drop_in(UNIT, "flags", _FLAGS.format(flag=flags.haproxy_down)),
        service.needrestart_exemption(UNIT),
    )
    return Service(unit=UNIT, files=files, folders=(flags.folder,))


def _config(plan: BalancerPlan, link: Link, peers: Sequence[str], flags: FlagFiles) -> str:
    unicast = [f"unicast_src_ip {link.address}", "unicast_peer {", *(f"    {peer}" for peer in peers), "}"]
    address, further = plan.failover.vrrp_settings(link)
    lines = [*(unicast if peers else []), *further]
    settings = "".join(f"\n    {line}" for line in lines)
    return f"""\
{HEADER}global_defs {{
    vrrp_version 3
    # Time to hear a holder that is already there.
    vrrp_startup_delay {STARTUP_SECONDS}
    # A busy holder must not be late with its adverts.
    vrrp_priority -20
}}

track_file haproxy_down {{
    file {flags.haproxy_down}
    weight 0
}}

track_file unfit {{
    file {flags.unfit}
    weight 0
}}

vrrp_instance k3mesh {{
    state BACKUP
    nopreempt
    # The same for all. The higher it is, the sooner after three silent adverts a standby takes over.
    priority 200
    interface {link.name}
    virtual_router_id {plan.router_id}{settings}
    virtual_ipaddress {{
        {address}
    }}
    track_file {{
        haproxy_down
        unfit
    }}
}}
"""


def balancer_watch(
    plan: BalancerPlan,
    active_address: str | None,
    mover: Mapping[str, object],
    sources: Mapping[str, str],
    neighbours: Mapping[str, Link] | None = None,
    flags: FlagFiles = USUAL,
) -> Service:
    """Only a server is given `neighbours`: the other balancers' links for VRRP, by name."""
    urls = {name: f"http://{peer}:{METRICS_PORT}{haproxy.SERVING_PATH}" for name, peer in plan.balancers.items()}
    settings: dict[str, object] = {
        "socket": haproxy.SOCKET,
        "backend": f"{plan.frontends[0].name}_ready",
        "serving_urls": list(urls.values()),
        "link": INTERFACE,
        "unfit_flag": flags.unfit,
        "holder_address": active_address,
        **mover,
    }
    if neighbours is not None:
        settings["neighbours"] = {urls[name]: link.address for name, link in neighbours.items() if name in urls}
    text = f"""\
[Unit]
Description=k3mesh: watch HAProxy and the floating address
After=network-online.target {haproxy.UNIT}
StartLimitIntervalSec=0

[Service]
RuntimeDirectory={flags.runtime_directories}
RuntimeDirectoryPreserve=yes
{service.daemon_command("balancer_watch")} {WATCH_CONFIG}
Restart=always
RestartSec=1

[Install]
WantedBy=multi-user.target
"""
    config = File(path=WATCH_CONFIG, content=json.dumps(settings, indent=2) + "\n", mode=0o600)
    programs = service.program_files(sources, "balancer_watch", "conntrack", "floating_ip", "holder", "move_command")
    return Service(unit=WATCH_UNIT, files=(config, unit_file(WATCH_UNIT, text), *programs))
