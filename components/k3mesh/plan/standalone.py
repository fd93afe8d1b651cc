"""MeshSpec -> the plans of a Mesh and a BalancerPair that no Cluster owns."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

from k3mesh.plan.balancers import BalancerPlan, Frontend, router_id
from k3mesh.plan.build import path_problems
from k3mesh.plan.mesh import BALANCER, HOST, METRICS_PORT, Member, MeshPlan, Profile, member_of
from k3mesh.plan.network.addresses import mesh_addresses
from k3mesh.plan.network.endpoint import Endpoint, as_cidr, plan_endpoint, sources
from k3mesh.plan.network.failover import SharedSegment
from k3mesh.plan.network.forwarding import PlainCheck
from k3mesh.plan.network.paths import Paths
from k3mesh.plan.network.profiles import collapsed
from k3mesh.plan.network.timers import connect_ms
from k3mesh.plan.nodes import Node, expand
from k3mesh.plan.validation.allow_lists import mesh_allow_lists
from k3mesh.plan.validation.placement import mesh_port_cautions, private_address_cautions
from k3mesh.plan.validation.standalone import inner_ranges, mesh_problems
from k3mesh.spec import ClusterSpec, Pool, Refusal
from k3mesh.spec.mesh import Listener, MeshSpec
from k3mesh.spec.problems import abridge

# Hosts record their role when they join, so this word is stored data.


class _Host(Node):
    @property
    def role(self) -> str:
        return self.pool_name

    @property
    def path(self) -> str:
        return f"hosts.{self.name}"


@dataclass(frozen=True)
class StandalonePlan:
    mesh: MeshPlan
    balancers: BalancerPlan | None
    endpoint: Endpoint | None
    setting_cautions: tuple[str, ...]

    def warnings(self) -> Iterator[str]:
        if self.balancers and len(self.balancers.balancers) == 1:
            yield "A single balancer: the address will not survive its loss. Use 2."
        for relay, pairs in sorted(Paths(self.mesh.members, self.mesh.profiles).relayed_pairs().items()):
            yield f"While {relay} is down, the pairs that it relays are cut off: {abridge(map(' <-> '.join, pairs))}."
        if offline := [name for name, member in self.mesh.members.items() if member.offline]:
            yield f"Offline, so left as they are: {abridge(offline)}."
        yield from self.setting_cautions


def plan_standalone(spec: MeshSpec) -> StandalonePlan:
    """Plan a mesh and its balancers, or raise a Refusal."""
    layout = _as_pools(spec)
    nodes: list[Node] = [_Host(**vars(node)) for node in expand(layout, None)]
    balancers = [node for node in nodes if node.role == BALANCER]
    problems = list(mesh_problems(spec, nodes))
    addresses = mesh_addresses(spec.network.mesh_cidr, nodes, problems)
    members = {node.name: _member(node, addresses[node.name], spec) for node in nodes}
    own_cidrs = [cidr for node in nodes for ip in sources(layout, node, balancers) if (cidr := as_cidr(ip))]
    mesh = MeshPlan(
        cidr=spec.network.mesh_cidr,
        mtu=spec.network.mtu,
        port=spec.network.port,
        members=members,
        profiles=_profiles(spec, members, own_cidrs),
        inner_ranges=inner_ranges(spec),
        reconcile=spec.reconcile,
    )
    if problems := problems + path_problems(mesh):
        raise Refusal(problems)
    found = (*mesh_allow_lists(spec), *private_address_cautions(nodes), *mesh_port_cautions(spec.network.port))
    cautions = tuple(map(str, found))
    if not (vip := spec.endpoint.vip):
        return StandalonePlan(mesh, None, None, cautions)
    pair = BalancerPlan(
        role=BALANCER,
        balancers={node.name: addresses[node.name] for node in balancers},
        frontends=tuple(
            _frontend(name, listener, addresses, connect_ms(nodes, listener.backends, vip))
            for name, listener in spec.ports.items()
        ),
        router_id=router_id(spec.endpoint),
        failover=SharedSegment(vip=vip, interface=spec.endpoint.interface, virtual_mac=spec.endpoint.virtual_mac),
        reconcile=spec.reconcile,
    )
    return StandalonePlan(mesh, pair, plan_endpoint(layout, balancers, addresses, None), cautions)


def _as_pools(spec: MeshSpec) -> ClusterSpec:
    """As much of a ClusterSpec as the planning of nodes and of the endpoint reads."""
    pools = {
        role: Pool.model_construct(
            role="agent",
            hosts={name: host for name, host in spec.hosts.items() if (name in spec.balancers) == (role == BALANCER)},
        )
        for role in (BALANCER, HOST)
    }
    return ClusterSpec.model_construct(name="", version="", pools=pools, endpoint=spec.endpoint)


def _member(node: Node, mesh_address: str, spec: MeshSpec) -> Member:
    serves = {name: one.backend_port for name, one in spec.ports.items() if node.name in one.backends}
    claims = (METRICS_PORT, *(one.port for one in spec.ports.values())) if node.role == BALANCER else ()
    return member_of(node, mesh_address, spec.offline).model_copy(update={"serves": serves, "claims": claims})


def _profiles(spec: MeshSpec, members: dict[str, Member], own_cidrs: list[str]) -> dict[str, Profile]:
    host = Profile(private_tcp=spec.private_tcp, private_udp=spec.private_udp, inner_links=spec.inner_links)
    balancer = {
        "hub": True,
        "relay_rank": 0,
        "packages": ("haproxy", "keepalived"),
        "limited_tcp": {one.port: collapsed((*one.allow_cidrs, *own_cidrs)) for one in spec.ports.values()},
        "shared_address": spec.endpoint.vip,
        "shared_link": spec.endpoint.interface,
    }
    profiles = {BALANCER: host.model_copy(update=balancer), HOST: host}
    # A rank makes hosts keep the roster, but also requires a direct path between any two of them.
    paths = Paths(members, profiles)
    if not spec.balancers or all(paths.direct(*pair) for pair in combinations(members, 2)):
        profiles[HOST] = host.model_copy(update={"relay_rank": 1})
    return profiles


def _frontend(name: str, listener: Listener, addresses: dict[str, str], patience: int) -> Frontend:
    return Frontend(
        name=name,
        port=listener.port,
        backend_port=listener.backend_port,
        backends={backend: addresses[backend] for backend in sorted(listener.backends)},
        quick_check=listener.https_check,
        thorough_check=listener.thorough_check or listener.https_check,
        plain_check=PlainCheck(port=listener.backend_port, path=listener.http_check) if listener.http_check else None,
        proxy_protocol=listener.proxy_protocol,
        connect_ms=patience,
    )
