"""What makes a phase run again: for each host, a digest of its part of the plan and of its files.

With the files in it, a newer k3mesh that renders one differently shows in the next preview.
"""

from k3mesh.phases import desired
from k3mesh.phases.session import node_sources
from k3mesh.plan.balancers import BalancerPlan
from k3mesh.plan.k3s import K3sPlan
from k3mesh.plan.mesh import Member, MeshPlan
from k3mesh.plan.paths import Paths
from k3mesh.plan.record import digest
from k3mesh.render.service import Service
from k3mesh.render.wireguard import tunnel_watch


def _files(*services: Service) -> str:
    return digest(*(f"{file.path} {file.mode} {file.content}" for service in services for file in service.files))


def of_mesh(mesh: MeshPlan) -> dict[str, str]:
    watch = _files(tunnel_watch(node_sources()))
    return {name: digest(one, watch, _files(desired.host_firewall(mesh, one))) for name, one in mesh.members.items()}


def of_tunnels(mesh: MeshPlan) -> str:
    """One host of each kind stands for the rest, since each file lists every peer."""

    def kind(member: Member) -> object:
        families = frozenset(":" in address for address in member.addresses)
        return member.role, member.nat, bool(member.site), bool(member.site_address), families

    paths, sample = Paths(mesh.members, mesh.profiles), {kind(mesh.members[name]): name for name in mesh.online}
    return _files(*(desired.tunnel(mesh, mesh.members, paths, name) for name in sample.values()))


def of_balancers(plan: BalancerPlan, mesh: MeshPlan) -> dict[str, str]:
    return {
        name: digest(plan, _files(*desired.balancer_services(plan, mesh.members, mesh.offline, name)))
        for name in plan.balancers
    }


def of_k3s(plan: K3sPlan, role: str) -> dict[str, str]:
    return {
        name: digest(plan.nodes[name], plan.version, _files(desired.k3s_service(plan, name)))
        for name in plan.named(role)
    }
