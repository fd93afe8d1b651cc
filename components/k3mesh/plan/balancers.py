"""What the BalancerPair component is told: hosts, ports, backends and a health check."""

from collections.abc import Sequence
from ipaddress import ip_interface

from k3mesh.plan.hetzner.failover import HetznerFailover
from k3mesh.plan.k3s import API_PORT
from k3mesh.plan.mesh import MeshPlan
from k3mesh.plan.network.addresses import election_token
from k3mesh.plan.network.failover import SharedSegment
from k3mesh.plan.network.forwarding import Forward, PlainCheck
from k3mesh.plan.network.timers import connect_ms
from k3mesh.plan.nodes import Node, Provisioned
from k3mesh.plan.record import Record
from k3mesh.plan.roster import Roster
from k3mesh.spec import ClusterSpec, EndpointSpec

API, INGRESS = "api", ("http", "https")


class Frontend(Record):
    name: str
    port: int
    backend_role: str = ""
    """Departing mesh members of this role stay backends until they are retired. Without it, those that served it do."""
    backend_port: int
    backends: dict[str, str]
    """Mesh address by name."""
    quick_check: str | None = None
    """An HTTPS path, asked often. A backend that fails it loses its sessions."""
    thorough_check: str | None = None
    """An HTTPS path, asked patiently. It only steers new connections, and only while some backend passes it."""
    plain_check: PlainCheck | None = None
    """Used where there is no `quick_check`. With neither, a backend is up if it accepts a connection."""
    proxy_protocol: bool = False
    connect_ms: int = 2000
    """How long a connection waits for one backend before it tries the next."""

    @property
    def group(self) -> str:
        """What its departing backends are listed under."""
        return self.backend_role or self.name


class BalancerPlan(Record):
    role: str
    balancers: dict[str, str]
    """Mesh address by name."""
    frontends: tuple[Frontend, ...]
    router_id: int
    failover: SharedSegment | HetznerFailover
    reconcile: int = 0

    @property
    def ipv6(self) -> bool:
        return any(":" in address for address in self.failover.addresses)

    def backends_on(self, roster: Roster) -> dict[str, dict[str, str]]:
        """Mesh addresses by each frontend's `group` and name, with the members that are leaving."""
        return {
            frontend.group: {
                name: entry.member.mesh_address
                for name, entry in roster.entries.items()
                if entry.member.role == frontend.backend_role or frontend.name in entry.serving
            }
            for frontend in self.frontends
        }


def router_id(endpoint: EndpointSpec) -> int:
    return endpoint.router_id or (int(ip_interface(endpoint.vip).ip) % 255 + 1 if endpoint.vip else 1)


def plan_balancers(
    spec: ClusterSpec,
    nodes: Sequence[Node],
    mesh: MeshPlan,
    provisioned: Provisioned | None,
    forwards: Sequence[Forward],
) -> BalancerPlan:
    def mesh_addresses_of(role: str) -> dict[str, str]:
        return {name: member.mesh_address for name, member in mesh.members.items() if member.role == role}

    endpoint, balancers = spec.endpoint, mesh_addresses_of("balancer")
    failover: SharedSegment | HetznerFailover
    if endpoint.vip:
        failover = SharedSegment(vip=endpoint.vip, interface=endpoint.interface, virtual_mac=endpoint.virtual_mac)
    else:
        failover = HetznerFailover(
            floating_ips=provisioned.floating_ips if provisioned else {},
            election_token=election_token(mesh.cidr),
        )
    api = Frontend(
        name=API,
        port=endpoint.port,
        backend_role="server",
        backend_port=API_PORT,
        backends=mesh_addresses_of("server"),
        # An etcd election fails plain /readyz on every server at once.
        quick_check="/readyz?exclude=etcd&exclude=etcd-readiness",
        thorough_check="/readyz",
        connect_ms=connect_ms(nodes, mesh_addresses_of("server"), endpoint.vip),
    )
    others = (
        Frontend(
            name=forward.name,
            port=forward.port,
            backend_port=forward.node_port,
            backends={name: mesh.members[name].mesh_address for name in forward.nodes},
            plain_check=forward.check,
            proxy_protocol=forward.proxy_protocol,
            connect_ms=connect_ms(nodes, forward.nodes, endpoint.vip),
        )
        for forward in forwards
    )
    return BalancerPlan(
        role="balancer",
        balancers=balancers,
        frontends=(api, *others),
        router_id=router_id(endpoint),
        failover=failover,
        reconcile=spec.reconcile,
    )
