"""What makes a phase run again: for each host, a digest of its part of the plan and of its files.

With the files in it, a newer k3mesh that renders one differently shows in the next preview.
"""

from k3mesh.plan.balancers import BalancerPlan
from k3mesh.plan.k3s import K3sPlan
from k3mesh.plan.mesh import Member, MeshPlan
from k3mesh.plan.record import digest
from k3mesh.plan.roster import assumed_roster
from k3mesh.render.desired import DesiredState
from k3mesh.render.service import Service


def _files(*services: Service) -> str:
    return digest(*(f"{file.path} {file.mode} {file.content}" for service in services for file in service.files))


def of_mesh(mesh: MeshPlan) -> dict[str, str]:
    """Without the tunnel's file, which lists every peer."""
    desired = DesiredState(assumed_roster(mesh), mesh)
    _, _, watch = map(_files, desired.services(next(iter(mesh.members))))
    setups = {name: [digest(setup)] for name, setup in mesh.setups.items()}
    people = [f"{person} {key}" for person, keys in mesh.ssh_keys.items() for key in keys]
    return {
        name: digest(one, watch, _files(next(desired.services(name))), *setups.get(one.setup or "", ()), *people)
        for name, one in mesh.members.items()
    }


def of_tunnels(mesh: MeshPlan) -> str:
    """One host of each kind stands for the rest."""

    def kind(member: Member) -> object:
        families = frozenset(":" in address for address in member.addresses)
        return member.role, member.nat, bool(member.site), bool(member.site_address), families

    desired, sample = DesiredState(assumed_roster(mesh), mesh), {kind(mesh.members[name]): name for name in mesh.online}
    return _files(*(tunnel for _, tunnel, _ in map(desired.services, sample.values())))


def of_balancers(plan: BalancerPlan, mesh: MeshPlan) -> dict[str, str]:
    desired = DesiredState(assumed_roster(mesh), balancers=plan)
    return {name: digest(plan, _files(*desired.services(name))) for name in plan.balancers}


def of_k3s(plan: K3sPlan, role: str) -> dict[str, str]:
    desired = DesiredState(k3s=plan)
    return {name: digest(plan.nodes[name], plan.version, _files(*desired.services(name))) for name in plan.named(role)}
