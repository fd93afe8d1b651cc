"""What the BalancerPair component is told: hosts, ports, backends and a health check."""

from collections.abc import Iterator, Sequence
from ipaddress import ip_interface

from k3mesh.plan.hetzner.failover import HetznerFailover
from k3mesh.plan.mesh import BALANCER, MeshPlan
from k3mesh.plan.network.addresses import election_token
from k3mesh.plan.network.cni import CNIS
from k3mesh.plan.network.endpoint import API_PORT, written_addresses
from k3mesh.plan.network.failover import FixedAddress, MovedByCommand, SharedSegment
from k3mesh.plan.network.forwarding import Forward, PlainCheck
from k3mesh.plan.network.timers import connect_ms
from k3mesh.plan.nodes import Node, Provisioned
from k3mesh.plan.record import Record
from k3mesh.plan.roster import Roster
from k3mesh.spec import ClusterSpec, EndpointSpec

API, INGRESS = "api", ("http", "https")
AnyFailover = SharedSegment | HetznerFailover | MovedByCommand | FixedAddress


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
    """Mesh address by name. Empty if someone else runs the balancer."""
    frontends: tuple[Frontend, ...]
    router_id: int
    failover: AnyFailover
    reconcile: int = 0
    udp: tuple[Frontend, ...] = ()
    """These have no checks, and are not HAProxy's."""
    binds_source: bool = False
    """HAProxy on a node must name its mesh address, or a pod there would see another, whose PROXY header is void."""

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


def plan_failover(spec: ClusterSpec, balancers: Sequence[Node], provisioned: Provisioned | None) -> AnyFailover:
    endpoint, token = spec.endpoint, election_token(spec.network.mesh_cidr)
    if not (written := written_addresses(endpoint, balancers)):
        return HetznerFailover(floating_ips=provisioned.floating_ips if provisioned else {}, election_token=token)
    if not endpoint.vip:
        return FixedAddress(fixed=written)
    if endpoint.move_command:
        return MovedByCommand(address=written[0], command=endpoint.move_command, election_token=token)
    return SharedSegment(vip=endpoint.vip, interface=endpoint.interface, virtual_mac=endpoint.virtual_mac)


def plan_balancers(
    spec: ClusterSpec, nodes: Sequence[Node], mesh: MeshPlan, failover: AnyFailover, forwards: Sequence[Forward]
) -> BalancerPlan:
    endpoint = spec.endpoint
    servers = {name: member.mesh_address for name, member in mesh.members.items() if member.role == "server"}
    # A provider's floating address says nothing of where the hosts are.
    segment = None if endpoint.move_command else endpoint.vip
    api = Frontend(
        name=API,
        port=endpoint.port,
        backend_role="server",
        backend_port=API_PORT,
        backends=servers,
        # An etcd election fails plain /readyz on every server at once.
        quick_check="/readyz?exclude=etcd&exclude=etcd-readiness",
        thorough_check="/readyz",
        connect_ms=connect_ms(nodes, servers, segment),
    )

    def frontends(protocol: str) -> Iterator[Frontend]:
        for forward in (forward for forward in forwards if forward.protocol == protocol):
            yield Frontend(
                name=forward.name,
                port=forward.port,
                backend_port=forward.node_port,
                backends={name: mesh.members[name].mesh_address for name in forward.nodes},
                plain_check=forward.check,
                proxy_protocol=forward.proxy_protocol,
                connect_ms=connect_ms(nodes, forward.nodes, segment),
            )

    return BalancerPlan(
        role=BALANCER,
        balancers={name: member.mesh_address for name, member in mesh.members.items() if member.balances},
        frontends=(api, *frontends("tcp")),
        udp=tuple(frontends("udp")),
        router_id=router_id(endpoint),
        failover=failover,
        reconcile=spec.reconcile,
        binds_source=CNIS[spec.cni].in_ebpf and any(node.carries_endpoint for node in nodes),
    )
