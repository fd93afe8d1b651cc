"""Each host's services as a layout renders them, and what it takes to get from one rendering to another."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from k3mesh.phases.session import node_sources
from k3mesh.plan.balancers import BalancerPlan, HetznerFailover
from k3mesh.plan.k3s import K3sPlan
from k3mesh.plan.links import Link
from k3mesh.plan.mesh import INTERFACE, Member, MeshPlan
from k3mesh.plan.paths import Paths
from k3mesh.render import haproxy, keepalived, wireguard
from k3mesh.render.firewall import firewall
from k3mesh.render.k3s import k3s_service
from k3mesh.render.service import Service


@dataclass(frozen=True)
class Layout:
    """What only hosts know (keys, links, secrets) has a stand-in that changes when the real value would."""

    mesh: MeshPlan
    balancers: BalancerPlan
    k3s: K3sPlan
    roster: Mapping[str, Member]
    """During an `up`, with the departing members."""

    @cached_property
    def _paths(self) -> Paths:
        return Paths(self.roster, self.mesh.profiles)

    @cached_property
    def _public_keys(self) -> dict[str, str]:
        return {name: member.login.identity for name, member in self.roster.items()}

    def mesh_services(self, name: str) -> Iterator[Service]:
        member = self.roster[name]
        yield firewall(self.mesh, self.mesh.profiles[member.role], member.login.port or 22, member.serves.values())
        yield wireguard.tunnel(name, self.mesh, self.roster, self._paths, self._public_keys)

    def balancer_services(self, name: str) -> Iterator[Service]:
        plan = self.balancers
        backends: dict[str, dict[str, str]] = {}
        for other, member in self.roster.items():
            for group in (member.role, *member.serves):
                backends.setdefault(group, {})[other] = member.mesh_address
        yield haproxy.haproxy(plan, backends)
        links = {other: self._link(self.roster[other]) for other in backends[plan.role]}
        address = keepalived.election_address(plan, len(links))
        yield keepalived.balancer_watch(plan, "0", address, {}, node_sources())
        if address:
            yield keepalived.keepalived(plan, links.pop(name), [link.address for link in links.values()])

    def _link(self, member: Member) -> Link:
        if isinstance(failover := self.balancers.failover, HetznerFailover):
            return Link(name=INTERFACE, address=member.mesh_address)
        return Link(name=failover.interface or "shared", address=member.site_address or member.addresses[0])

    def k3s_service(self, name: str) -> Service:
        return k3s_service(self.k3s, name, {}, {})


def effects(before: Iterable[Service], after: Iterable[Service]) -> dict[str, str]:
    """`start`, `restart`, `reload` or `stop`, by unit. As on a host, the strongest effect of a changed file wins."""
    old = {service.unit: service for service in before}
    found = {}
    for service in after:
        if (was := old.pop(service.unit, None)) is None:
            found[service.unit] = "start"
        elif changed := {file.effect for file in {*service.files} ^ {*was.files}} - {"none"}:
            found[service.unit] = "restart" if "restart" in changed else "reload"
    return found | dict.fromkeys(old, "stop")


def restart_reasons(before: Layout, after: Layout, name: str) -> list[str]:
    """Why k3s must restart on a node that stays; nothing if it need not."""
    old, new = before.k3s, after.k3s
    reasons = [f"{old.version} to {new.version}"] if old.version != new.version else []
    if new.nodes[name].airgap_images and not old.nodes[name].airgap_images:
        reasons.append("the image archive")
    files = {*before.k3s_service(name).files} ^ {*after.k3s_service(name).files}
    return reasons + sorted({file.path.rpartition("/")[2] for file in files if file.effect != "none"})
