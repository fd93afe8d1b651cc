"""HAProxy under our own unit and config, beside any that the host's owner runs."""

from collections.abc import Iterator, Mapping

from k3mesh.plan.balancers import BalancerPlan, Frontend
from k3mesh.plan.forwarding import METRICS_PORT
from k3mesh.render.service import FIREWALL_UNIT, HEADER, File, Service, unit_file

UNIT = "k3mesh-haproxy.service"
CONFIG = "/etc/k3mesh/haproxy.cfg"
SOCKET = "/run/k3mesh/haproxy.sock"
DOWN_FLAG = "/run/k3mesh/haproxy-down"
SERVING_PATH = "/serving"
# So that a flood on one port cannot use up the connections that the API needs.
_CONNECTIONS_PER_FORWARD = 10_000

_UNIT = f"""\
[Unit]
Description=k3mesh: HAProxy
After=network.target {FIREWALL_UNIT}
Wants={FIREWALL_UNIT}
StartLimitIntervalSec=0

[Service]
Type=notify
RuntimeDirectory=k3mesh
RuntimeDirectoryPreserve=yes
ExecStart=/usr/sbin/haproxy -Ws -f {CONFIG}
ExecReload=/bin/kill -USR2 $MAINPID
# keepalived watches this file, and gives the address up the moment HAProxy ends.
ExecStartPost=/bin/sh -c 'echo 0 > {DOWN_FLAG}'
ExecStopPost=/bin/sh -c 'echo 1 > {DOWN_FLAG}'
KillMode=mixed
SuccessExitStatus=143
Restart=always

[Install]
WantedBy=multi-user.target
"""
_PREAMBLE = f"""\
global
    user haproxy
    group haproxy
    log /dev/log daemon notice
    stats socket {SOCKET} mode 600 level admin expose-fd listeners

defaults
    mode tcp
    log global
    option tcpka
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


def haproxy(plan: BalancerPlan, departing: Mapping[str, Mapping[str, str]]) -> Service:
    """`departing` holds mesh addresses by each frontend's `group` and name."""
    lines = [
        line
        for frontend in plan.frontends
        for line in _frontend(frontend, {**departing.get(frontend.group, {}), **frontend.backends}, plan.ipv6)
    ]
    text = HEADER + _PREAMBLE + "\n".join((*lines, *_metrics(plan))) + "\n"
    config = File(path=CONFIG, content=text, effect="reload", check=("haproxy", "-c", "-f"))
    return Service(unit=UNIT, files=(config, unit_file(UNIT, _UNIT)))


def _frontend(frontend: Frontend, backends: Mapping[str, str], ipv6: bool) -> Iterator[str]:
    servers = [f"    server {server} {address}:{frontend.backend_port}" for server, address in sorted(backends.items())]

    yield f"\nfrontend {frontend.name}"
    yield f"    bind 0.0.0.0:{frontend.port}"
    if ipv6:
        yield f"    bind [::]:{frontend.port} v6only"
    if frontend.quick_check and frontend.thorough_check:
        yield from _twice_checked(frontend.name, frontend.quick_check, frontend.thorough_check, backends, servers)
    else:
        yield from _once_checked(frontend, servers)


def _once_checked(frontend: Frontend, servers: list[str]) -> Iterator[str]:
    yield f"    maxconn {_CONNECTIONS_PER_FORWARD}"
    yield f"    default_backend {frontend.name}_ready"

    yield f"\nbackend {frontend.name}_ready"
    yield "    timeout check 3s"
    if check := frontend.plain_check:
        yield from _http_check(check.path)
        yield f"    default-server port {check.port}"
    if frontend.proxy_protocol:
        yield "    default-server send-proxy-v2"
    yield "    # It rises slowly, since an ingress listens a moment before it knows its routes."
    yield "    default-server check inter 2s fastinter 700ms downinter 1s fall 2 rise 4"
    yield "    # One that fails its check may be finishing its requests, so its sessions are left alone."
    yield "    default-server observe layer4 error-limit 3 on-error mark-down"
    yield from servers


def _twice_checked(
    name: str, quick: str, thorough: str, backends: Mapping[str, str], servers: list[str]
) -> Iterator[str]:
    yield f"    use_backend {name}_ready if {{ nbsrv({name}_ready) gt 0 }}"
    yield f"    default_backend {name}_any"

    yield f"\nbackend {name}_ready"
    yield from _check(quick, "timeout check 3s", "inter 2s fastinter 500ms downinter 500ms fall 3")
    yield "    default-server observe layer4 error-limit 3 on-error mark-down on-marked-down shutdown-sessions"
    yield "    # While one passes only the quick check, steer to one that passes both, if there is any."
    for server in sorted(backends):
        half_ready = f"{{ srv_is_up({name}_ready/{server}) }} !{{ srv_is_up({name}_thorough/{server}) }}"
        yield f"    tcp-request content set-var(txn.steer) bool(true) if {half_ready}"
    for server in sorted(backends):
        yield f"    use-server {server} if {{ var(txn.steer) -m found }} {{ srv_is_up({name}_thorough/{server}) }}"
    yield from servers

    yield f"\nbackend {name}_thorough"
    yield from _check(thorough, "timeout check 5s", "inter 4s fastinter 1s downinter 1s fall 3")
    yield from servers

    yield "\n# When none is ready: whichever accepts a connection."
    yield f"backend {name}_any"
    yield from servers


def _metrics(plan: BalancerPlan) -> Iterator[str]:
    yield "\nfrontend k3mesh_metrics"
    yield "    mode http"
    yield "    timeout client 30s"
    yield "    # Only this host's own address gets traffic. It need not exist yet when HAProxy starts."
    yield from (f"    bind {address}:{METRICS_PORT} transparent" for address in plan.balancers.values())
    yield f"    monitor-uri {SERVING_PATH}"
    yield f"    monitor fail if {{ nbsrv({plan.frontends[0].name}_ready) eq 0 }}"
    yield "    http-request use-service prometheus-exporter if { path /metrics }"


def _http_check(path: str) -> Iterator[str]:
    yield "    option httpchk"
    yield f"    http-check send meth GET uri {path} ver HTTP/1.1 hdr Host localhost"
    yield "    http-check expect status 200"


def _check(path: str, timeout: str, timing: str) -> Iterator[str]:
    yield from _http_check(path)
    yield f"    {timeout}"
    # The mesh has already authenticated the backend.
    yield f"    default-server check check-ssl verify none rise 1 {timing}"
