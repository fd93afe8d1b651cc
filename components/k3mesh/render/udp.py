"""The daemon that forwards UDP, which HAProxy cannot."""

import json
from collections.abc import Collection, Mapping

from k3mesh.plan.balancers import BalancerPlan
from k3mesh.plan.network.stacking import listener
from k3mesh.render import service
from k3mesh.render.service import FIREWALL_UNIT, File, Service, unit_file

UNIT = "k3mesh-udp-proxy.service"
CONFIG = "/etc/k3mesh/udp-proxy.json"
_UNIT = f"""\
[Unit]
Description=k3mesh: forward UDP
After=network.target {FIREWALL_UNIT}
Wants={FIREWALL_UNIT}
StartLimitIntervalSec=0

[Service]
User=haproxy
AmbientCapabilities=CAP_NET_BIND_SERVICE CAP_NET_RAW
LimitNOFILE=16384
{service.daemon_command("udp_proxy")} {CONFIG}
Restart=always
RestartSec=1

[Install]
WantedBy=multi-user.target
"""


def udp_proxy(plan: BalancerPlan, offline: Collection[str], sources: Mapping[str, str], *, stacked: bool) -> Service:
    ports = [
        {
            "port": listener(one.port) if stacked else one.port,
            "backends": [address for name, address in one.backends.items() if name not in offline],
            "backend_port": one.backend_port,
        }
        for one in plan.udp
    ]
    config = File(path=CONFIG, content=json.dumps({"ipv6": plan.ipv6, "ports": ports}, indent=2) + "\n")
    programs = service.program_files(sources, "udp_proxy", "network/probe")
    return Service(unit=UNIT, files=(config, unit_file(UNIT, _UNIT), *programs))
