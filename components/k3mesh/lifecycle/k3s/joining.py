"""Before k3s starts on a node, try from that node the exact paths that k3s will need."""

from collections.abc import Mapping, Sequence

from k3mesh.node.network import probe
from k3mesh.plan.credentials import Tokens
from k3mesh.plan.network.endpoint import API_PORT
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import HostFailure, poll, wait_for

_JOIN_URL_SECONDS = 30
_SERVER_SECONDS = 15
_FIXES = {
    "unreachable": (
        'k3s would loop on "failed to get CA certs". Open the way from the host to that address; '
        "if the host sends from another address than the one listed for it, mark it nat: true."
    ),
    "certificate": "A server's certificate lacks the address. Change reconcile to restore the servers' config.",
    "other-cluster": "Another cluster answers at that address. Give this one its own endpoint.vip.",
}


def join_url_fault(fleet: Fleet, name: str, url: str, tokens: Tokens) -> str | None:
    fault = fleet.call(name, probe.join_url, url=url, ca_hash=tokens.ca_hash)
    return f"it cannot fetch {url}/cacerts ({fault['detail']}). {_FIXES[fault['kind']]}" if fault else None


def working_join_url(fleet: Fleet, name: str, urls: Sequence[str], tokens: Tokens) -> str:
    def first_working() -> tuple[str, str | None]:
        for url in urls:
            if not (fault := join_url_fault(fleet, name, url, tokens)):
                break
        return url, fault

    url, fault = poll(first_working, lambda tried: not tried[1], _JOIN_URL_SECONDS)
    if fault:
        raise HostFailure(name, fault)
    return url


def unreachable_server(server: str, address: str, why: str) -> str:
    return (
        f"it does not reach {server} at {address}:{API_PORT} ({why}). A node must reach every server itself, not only "
        f"the balancer, or kubectl logs and exec fail through {server}. Remove what blocks that port inside the mesh."
    )


def require_servers(fleet: Fleet, name: str, servers: Mapping[str, str]) -> None:
    def blocked() -> str | None:
        closed = fleet.call(name, probe.closed_ports, addresses=list(servers.values()), port=API_PORT)
        faults = (unreachable_server(server, at, closed[at]) for server, at in servers.items() if at in closed)
        return next(faults, None)

    if fault := wait_for(blocked, _SERVER_SECONDS):
        raise HostFailure(name, fault)
