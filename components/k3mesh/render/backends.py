"""HAProxy's backends for one port.

A connection takes the `_prompt` backend, which gives up on a dead host within the layout's `connect_ms` and passes
slow ones over. Haste cannot cause an outage: while no host is prompt, the patient `_ready` backend takes it.
"""

from collections.abc import Iterable, Iterator, Mapping

from k3mesh.plan.balancers import Frontend

# Four lost packets in a row do not happen by chance.
_PULSE_FALL = 4
_PULSES_A_SECOND = 100
# Half the time for which a stopping Traefik serves on.
_SLOWEST_PULSE_MS = 3000


def backends(frontend: Frontend, addresses: Mapping[str, str], twin: str | None) -> Iterator[str]:
    """Starts with the frontend's own lines that choose between them. A `twin` makes the same checks for it."""
    servers = {name: f"    server {name} {addresses[name]}:{frontend.backend_port}" for name in sorted(addresses)}
    if frontend.quick_check and frontend.thorough_check:
        return _of_an_api(frontend, frontend.quick_check, frontend.thorough_check, servers)
    return _of_an_app(frontend, servers, twin)


def _of_an_app(frontend: Frontend, servers: Mapping[str, str], twin: str | None) -> Iterator[str]:
    name, check = frontend.name, frontend.plain_check

    def checked(kind: str, timeout: str, timing: str) -> Iterator[str]:
        if frontend.proxy_protocol:
            yield "    default-server send-proxy-v2"
        if twin:
            yield from _tracking(f"{twin}_{kind}", servers)
            return
        if check:
            yield from _http_check(check.path)
            yield f"    default-server port {check.port}"
        yield f"    timeout check {timeout}"
        yield f"    default-server check {timing}"
        yield from servers.values()

    yield f"    use_backend {name}_prompt if {{ nbsrv({name}_prompt) gt 0 }}"
    yield f"    default_backend {name}_ready"

    yield "\n# One that fails a check may be finishing its requests, so its sessions are left alone."
    yield "# It rises slowly, since an ingress listens a moment before it knows its routes."
    yield f"backend {name}_ready"
    yield from checked("ready", "3s", "inter 2s fastinter 700ms downinter 1s fall 3 rise 4")

    yield f"\nbackend {name}_prompt"
    yield from _haste(frontend)
    # A bare connection proves little, and a database may ban a client that makes many.
    seldom = f"inter 4s fastinter 700ms downinter 1s fall {_PULSE_FALL} rise 4"
    often = f"{_pulse(frontend, servers)} fastinter 100ms rise 25"
    yield from checked("prompt", f"{frontend.connect_ms + 150}ms", often if check else seldom)


def _of_an_api(frontend: Frontend, quick: str, thorough: str, servers: Mapping[str, str]) -> Iterator[str]:
    name = frontend.name
    yield f"    use_backend {name}_prompt if {{ nbsrv({name}_pulse) gt 0 }} {{ nbsrv({name}_prompt) gt 0 }}"
    yield f"    use_backend {name}_ready if {{ nbsrv({name}_ready) gt 0 }}"
    yield f"    default_backend {name}_any"

    yield "\n# Only this check ends sessions."
    yield f"backend {name}_ready"
    yield from _https_check(quick, "3s", "inter 2s fastinter 500ms downinter 500ms fall 3")
    yield "    default-server observe layer4 error-limit 3 on-error mark-down on-marked-down shutdown-sessions"
    yield from _steering(name, servers, ["thorough"])
    yield from servers.values()

    yield f"\nbackend {name}_prompt"
    yield from _haste(frontend)
    yield "    default-server on-marked-down shutdown-sessions"
    yield from _steering(name, servers, ["pulse", "thorough"])
    yield from _tracking(f"{name}_ready", servers)

    yield "\n# These two only steer new connections."
    yield f"backend {name}_pulse"
    yield from _https_check(quick, f"{4 * frontend.connect_ms}ms", f"{_pulse(frontend, servers)} fastinter 20ms")
    yield from servers.values()

    yield f"\nbackend {name}_thorough"
    yield from _https_check(thorough, "5s", "inter 4s fastinter 1s downinter 1s fall 3")
    yield from servers.values()

    yield "\n# When none is ready: whichever accepts a connection."
    yield f"backend {name}_any"
    yield from servers.values()


def _haste(frontend: Frontend) -> Iterator[str]:
    yield f"    timeout connect {frontend.connect_ms}ms"
    yield "    retries 8"


def _pulse(frontend: Frontend, servers: Mapping[str, str]) -> str:
    """`inter` also bounds a check's TCP and TLS handshakes, which take two round trips."""
    spread_out = min(1000 * len(servers) // _PULSES_A_SECOND, _SLOWEST_PULSE_MS)
    return f"inter {max(2 * frontend.connect_ms, spread_out)}ms fall {_PULSE_FALL}"


def _tracking(backend: str, servers: Mapping[str, str]) -> Iterator[str]:
    return (f"{line} track {backend}/{server}" for server, line in servers.items())


def _steering(name: str, servers: Mapping[str, str], checks: list[str]) -> Iterator[str]:
    def passes(server: str, kinds: Iterable[str]) -> str:
        return " ".join(f"{{ srv_is_up({name}_{kind}/{server}) }}" for kind in kinds)

    yield "    # While one is ready but fails another check, draw lots among those that pass the most."
    for server in servers:
        half_ready = " || ".join(f"{passes(server, ['ready'])} !{passes(server, [kind])}" for kind in checks)
        yield f"    tcp-request content set-var(txn.lot) rand({len(servers)}) if {half_ready}"
    for index, server in enumerate(servers):
        yield f"    use-server {server} if {{ var(txn.lot) -m int le {index} }} {passes(server, checks)}"
    # A slow server is better than one without etcd.
    for kinds in [checks, *([kind] for kind in reversed(checks) if checks[1:])]:
        for server in servers:
            yield f"    use-server {server} if {{ var(txn.lot) -m found }} {passes(server, kinds)}"


def _http_check(path: str) -> Iterator[str]:
    yield "    option httpchk"
    yield f"    http-check send meth GET uri {path} ver HTTP/1.1 hdr Host localhost"
    yield "    http-check expect status 200"


def _https_check(path: str, timeout: str, timing: str) -> Iterator[str]:
    yield from _http_check(path)
    yield f"    timeout check {timeout}"
    # The mesh has already authenticated the backend.
    yield f"    default-server check check-ssl verify none rise 1 {timing}"
