"""Each host's services as the plan alone renders them, for telling whether they would change.

What only hosts know (keys, links, secrets) has a placeholder that changes when the real value would.
"""

from collections.abc import Iterable, Iterator, Mapping

from k3mesh.phases.session import node_sources
from k3mesh.plan.balancers import BalancerPlan, HetznerFailover
from k3mesh.plan.k3s import K3sPlan
from k3mesh.plan.links import Link
from k3mesh.plan.mesh import INTERFACE, Member, MeshPlan
from k3mesh.plan.paths import Paths
from k3mesh.render import haproxy, k3s, keepalived, wireguard
from k3mesh.render.firewall import firewall
from k3mesh.render.service import Service


def host_firewall(mesh: MeshPlan, member: Member) -> Service:
    return firewall(mesh, mesh.profiles[member.role], member.login.port or 22, member.serves.values())


def tunnel(mesh: MeshPlan, roster: Mapping[str, Member], paths: Paths, name: str) -> Service:
    return wireguard.tunnel(name, mesh, roster, paths, {peer: one.login.identity for peer, one in roster.items()})


def balancer_services(
    plan: BalancerPlan, roster: Mapping[str, Member], offline: Iterable[str], name: str
) -> Iterator[Service]:
    backends: dict[str, dict[str, str]] = {}
    for other, member in roster.items():
        for group in (member.role, *member.serves):
            backends.setdefault(group, {})[other] = member.mesh_address
    yield haproxy.haproxy(plan, backends, set(offline))
    links = {other: _link(plan, roster[other]) for other in backends[plan.role]}
    address = keepalived.election_address(plan, len(links))
    yield keepalived.balancer_watch(plan, "0", address, {}, node_sources())
    if address:
        yield keepalived.keepalived(plan, links.pop(name), [link.address for link in links.values()])


def _link(plan: BalancerPlan, member: Member) -> Link:
    if isinstance(failover := plan.failover, HetznerFailover):
        return Link(name=INTERFACE, address=member.mesh_address)
    return Link(name=failover.interface or "shared", address=member.site_address or member.addresses[0])


def k3s_service(plan: K3sPlan, name: str) -> Service:
    return k3s.k3s_service(plan, name, {}, {}, dict.fromkeys(plan.registries.logins if plan.registries else (), ""))
