"""HAProxy under our own unit and config, beside any that the host's owner runs."""

from collections.abc import Collection, Iterator, Mapping

from k3mesh.plan.balancers import BalancerPlan, Frontend
from k3mesh.plan.mesh import METRICS_PORT
from k3mesh.plan.network.stacking import listener
from k3mesh.render.backends import backends
from k3mesh.render.flag_files import USUAL, FlagFiles
from k3mesh.render.service import FIREWALL_UNIT, HEADER, File, Service, needrestart_exemption, unit_file

UNIT = "k3mesh-haproxy.service"
CONFIG = "/etc/k3mesh/haproxy.cfg"
SOCKET = "/run/k3mesh/haproxy.sock"
SERVING_PATH = "/serving"
# So that a flood on one port cannot use up the connections that the API needs.
_CONNECTIONS_PER_FORWARD = 10_000

_PREAMBLE = f"""\
global
    user haproxy
    group haproxy
    log /dev/log daemon notice warning
    stats socket {SOCKET} mode 600 level admin expose-fd listeners

defaults
    mode tcp
    log global
    option tcpka
    # Ends a silent session with a dead host, which after a reload no check does.
    srvtcpka-idle 15s
    srvtcpka-intvl 5s
    srvtcpka-cnt 6
    # It also bounds a check's TLS handshake, and a busy server that fails its check loses its sessions.
    timeout connect 2s
    # Watches, exec and agents' tunnels are silent for long.
    timeout client 4h
    timeout server 4h
    timeout client-fin 30s
    retries 4
    option redispatch 1
    # Never by source: a joining server could be pinned to itself.
    balance roundrobin
"""


def haproxy(
    plan: BalancerPlan,
    departing: Mapping[str, Mapping[str, str]],
    offline: Collection[str] = (),
    *,
    stacked: bool = False,
    flags: FlagFiles = USUAL,
    source: str | None = None,
) -> Service:
    """`departing` holds mesh addresses by each frontend's `group` and name. It is `stacked` on a server.

    An `offline` host is no backend: if it runs after all, it passes its checks but has not learnt of newer peers.
    """
    lines = [f"    source {source}"] if source else []
    checkers: dict[object, str] = {}
    for frontend in plan.frontends:
        listed = {**departing.get(frontend.group, {}), **frontend.backends}
        addresses = {name: address for name, address in listed.items() if name not in offline}
        checks = (frontend.plain_check or frontend.name, frozenset(addresses.items()))
        lines += [*_frontend(frontend, plan.ipv6, stacked), *backends(frontend, addresses, checkers.get(checks))]
        checkers.setdefault(checks, frontend.name)
    text = HEADER + _PREAMBLE + "\n".join((*lines, *_metrics(plan, offline, stacked))) + "\n"
    config = File(path=CONFIG, content=text, effect="reload", check=("haproxy", "-c", "-f"))
    return Service(unit=UNIT, files=(config, unit_file(UNIT, _unit(flags)), needrestart_exemption(UNIT)))


def _unit(flags: FlagFiles) -> str:
    return f"""\
[Unit]
Description=k3mesh: HAProxy
After=network.target {FIREWALL_UNIT}
Wants={FIREWALL_UNIT}
StartLimitIntervalSec=0

[Service]
Type=notify
RuntimeDirectory={flags.runtime_directories}
RuntimeDirectoryPreserve=yes
ExecStart=/usr/sbin/haproxy -Ws -f {CONFIG}
ExecReload=/bin/kill -USR2 $MAINPID
# keepalived watches this file, and gives the address up the moment HAProxy ends.
ExecStartPost=/bin/sh -c 'echo 0 > {flags.haproxy_down}'
ExecStopPost=/bin/sh -c 'echo 1 > {flags.haproxy_down}'
KillMode=mixed
SuccessExitStatus=143
Restart=always

[Install]
WantedBy=multi-user.target
"""


def _frontend(frontend: Frontend, ipv6: bool, stacked: bool) -> Iterator[str]:
    port = listener(frontend.port) if stacked else frontend.port
    yield f"\nfrontend {frontend.name}"
    yield f"    bind 0.0.0.0:{port}"
    if ipv6:
        yield f"    bind [::]:{port} v6only"
    if not frontend.quick_check:
        yield f"    maxconn {_CONNECTIONS_PER_FORWARD}"


def _metrics(plan: BalancerPlan, offline: Collection[str], stacked: bool) -> Iterator[str]:
    yield "\nfrontend k3mesh_metrics"
    yield "    mode http"
    yield "    timeout client 30s"
    yield "    # Only this host's own address gets traffic. It need not exist yet when HAProxy starts."
    yield from (f"    bind {address}:{METRICS_PORT} transparent" for address in plan.balancers.values())
    yield f"    monitor-uri {SERVING_PATH}"
    api = plan.frontends[0]
    half = sum(name not in offline for name in api.backends) // 2
    cut_off = f"{{ nbsrv({api.name}_ready) le {half} }} {{ nbsrv({api.name}_thorough) eq 0 }}"
    yield f"    monitor fail if {cut_off if stacked else f'{{ nbsrv({api.name}_ready) eq 0 }}'}"
    yield "    http-request use-service prometheus-exporter if { path /metrics }"
