"""The one owner of the endpoint: it yields the SANs, the kubeconfig's server and every join URL."""

from collections.abc import Sequence
from ipaddress import ip_interface, ip_network

from k3mesh.plan.nodes import PENDING, Node, Provisioned
from k3mesh.plan.record import Record
from k3mesh.spec import ClusterSpec, EndpointSpec
from k3mesh.spec.network_values import IpAddress, literal

API_PORT = 6443
UNASSIGNED = "<floating-ip>"
UNASSIGNED_V6 = "<floating-ipv6>"
_PRIVATE = [ip_network(cidr) for cidr in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")]


def host_port(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def is_private(address: IpAddress) -> bool:
    return any(address in network for network in _PRIVATE)


class Endpoint(Record):
    addresses: tuple[str, ...]
    """One address or name, optionally followed by one of the other family."""
    port: int
    dns_names: tuple[str, ...]
    balancer_addresses: tuple[str, ...]
    """Of the balancer pool, in the mesh, for nodes that cannot use the endpoint."""
    extra_sans: tuple[str, ...] = ()

    @property
    def address(self) -> str:
        return self.addresses[0]

    @property
    def url(self) -> str:
        return self.url_at(self.address)

    @property
    def sans(self) -> list[str]:
        return list(dict.fromkeys((*self.addresses, *self.dns_names, *self.balancer_addresses, *self.extra_sans)))

    def url_at(self, address: str) -> str:
        return f"https://{host_port(address, self.port)}"


def is_own_address(endpoint: EndpointSpec, balancers: Sequence[Node]) -> bool:
    """Whether the endpoint is simply the address of the only server."""
    return not endpoint.vip and bool(balancers) and all(node.host and node.carries_endpoint for node in balancers)


def written_addresses(endpoint: EndpointSpec, balancers: Sequence[Node]) -> tuple[str, ...]:
    """The endpoint's, unless Hetzner assigns them."""
    if endpoint.vip:
        return (str(ip_interface(endpoint.vip).ip),)
    if endpoint.address:
        return (endpoint.address,)
    return balancers[0].addresses if is_own_address(endpoint, balancers) else ()


def plan_endpoint(
    spec: ClusterSpec, balancers: list[Node], mesh_addresses: dict[str, str], provisioned: Provisioned | None
) -> Endpoint:
    assigned = tuple(provisioned.floating_ips.values()) if provisioned else ()
    unassigned = (UNASSIGNED, UNASSIGNED_V6) if spec.endpoint.ipv6 else (UNASSIGNED,)
    return Endpoint(
        addresses=written_addresses(spec.endpoint, balancers) or assigned or unassigned,
        port=spec.endpoint.port,
        dns_names=tuple(sorted(set(spec.endpoint.dns_names))),
        # No server's: each has its own in its certificate, and a new one would otherwise restart the others.
        balancer_addresses=tuple(sorted(mesh_addresses[node.name] for node in balancers if not node.carries_endpoint)),
        extra_sans=tuple(sorted(set(spec.endpoint.extra_sans))),
    )


def sources(spec: ClusterSpec, node: Node, balancers: list[Node]) -> list[str]:
    """The addresses that the node's connections to the endpoint come from; none if we cannot know them."""
    written = written_addresses(spec.endpoint, balancers)
    target = literal(written[0]) if written else None
    private = target is not None and is_private(target)
    site = node.detail("site")
    beside_it = site is not None and any(balancer.detail("site") == site for balancer in balancers)
    if node.addresses == (PENDING,):
        return [] if node.detail("nat") or (private and not node.host) else [PENDING]
    own = [ip for ip in node.own_ips if ip.version == (target.version if target else 4)]
    if beside_it:
        return [str(ip) for ip in own]
    if node.detail("nat"):
        return []
    # Between a private and a public address there is a NAT, or no route at all. A name may be either.
    return [str(ip) for ip in own if ip in node.ips and (is_private(ip) == private or (written and not target))]


def join_urls(endpoint: Endpoint, reaches_it: bool, servers: Sequence[str]) -> tuple[str, ...]:
    """`servers` are mesh addresses, in the order to try."""
    if reaches_it:
        return (endpoint.url,)
    through_balancers = tuple(map(endpoint.url_at, endpoint.balancer_addresses))
    return through_balancers or tuple(f"https://{address}:{API_PORT}" for address in servers)


def as_cidr(address: str) -> str | None:
    ip = literal(address)
    return str(ip_network(ip)) if ip else None
