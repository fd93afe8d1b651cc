"""The one owner of the floating address: it yields the SANs, the kubeconfig's server and every join URL."""

from ipaddress import ip_interface, ip_network

from k3mesh.plan.nodes import PENDING, Node, Provisioned
from k3mesh.plan.record import Record
from k3mesh.spec import ClusterSpec
from k3mesh.spec.network_values import IpAddress, literal

UNASSIGNED = "<floating-ip>"
UNASSIGNED_V6 = "<floating-ipv6>"
_PRIVATE = [ip_network(cidr) for cidr in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")]


def host_port(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def is_private(address: IpAddress) -> bool:
    return any(address in network for network in _PRIVATE)


class Endpoint(Record):
    addresses: tuple[str, ...]
    """The floating address; at Hetzner, optionally followed by an IPv6 one."""
    port: int
    dns_names: tuple[str, ...]
    balancer_addresses: tuple[str, ...]
    """In the mesh, for nodes that cannot use the floating address."""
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


def plan_endpoint(
    spec: ClusterSpec, balancers: list[Node], mesh_addresses: dict[str, str], provisioned: Provisioned | None
) -> Endpoint:
    addresses: tuple[str, ...]
    if spec.endpoint.vip:
        addresses = (str(ip_interface(spec.endpoint.vip).ip),)
    elif provisioned and provisioned.floating_ips:
        addresses = tuple(provisioned.floating_ips.values())
    else:
        addresses = (UNASSIGNED, UNASSIGNED_V6) if spec.endpoint.ipv6 else (UNASSIGNED,)
    return Endpoint(
        addresses=addresses,
        port=spec.endpoint.port,
        dns_names=tuple(sorted(set(spec.endpoint.dns_names))),
        balancer_addresses=tuple(sorted(mesh_addresses[node.name] for node in balancers)),
        extra_sans=tuple(sorted(set(spec.endpoint.extra_sans))),
    )


def sources(spec: ClusterSpec, node: Node, balancers: list[Node]) -> list[str]:
    """The addresses that the node's connections to the floating address come from; none if we cannot know them."""
    vip = ip_interface(spec.endpoint.vip) if spec.endpoint.vip else None
    private_vip = vip is not None and is_private(vip.ip)
    site = node.detail("site")
    beside_vip = site is not None and any(balancer.detail("site") == site for balancer in balancers)
    if node.addresses == (PENDING,):
        return [] if node.detail("nat") or (private_vip and not node.host) else [PENDING]
    own = [ip for ip in node.own_ips if ip.version == (vip.version if vip else 4)]
    if beside_vip:
        return [str(ip) for ip in own]
    if node.detail("nat"):
        return []
    # Between a private and a public address there is a NAT, or no route at all.
    return [str(ip) for ip in own if ip in node.ips and is_private(ip) == private_vip]


def join_urls(endpoint: Endpoint, known_sources: list[str]) -> tuple[str, ...]:
    return (endpoint.url,) if known_sources else tuple(map(endpoint.url_at, endpoint.balancer_addresses))


def as_cidr(address: str) -> str | None:
    ip = literal(address)
    return str(ip_network(ip)) if ip else None
