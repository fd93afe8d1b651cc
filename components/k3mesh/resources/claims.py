"""Two meshes of one program must not share a host or a floating address."""

from collections.abc import Iterator
from ipaddress import ip_interface
from weakref import WeakKeyDictionary

import pulumi
from pulumi.runtime import settings

from k3mesh.plan.mesh import MeshPlan
from k3mesh.resources.engine import refuse
from k3mesh.spec import Problem, Refusal

# By the program's root, since one process may run many programs.
_OWNERS: WeakKeyDictionary[pulumi.Resource, dict[object, tuple[str, int]]] = WeakKeyDictionary()


def claimed(mesh: pulumi.Resource, name: str, plan: MeshPlan) -> MeshPlan:
    """Returns the plan, or refuses it."""
    owners = _OWNERS.setdefault(settings.get_root_resource() or mesh, {})
    problems = [
        Problem(path, f"{address} is in both {' and '.join(sorted((name, owner[0])))}. Give each its own.")
        for path, address, route in _claims(plan)
        if (owner := owners.setdefault((address, route), (name, id(mesh))))[1] != id(mesh)
    ]
    if problems:
        refuse(Refusal(problems))
    return plan


def _claims(plan: MeshPlan) -> Iterator[tuple[str, str, object]]:
    """Behind different jump hosts, or at different sites, one address may be two."""
    for member in (member for member in plan.members.values() if not member.login.provisioned):
        login = member.login
        yield f"{member.path}.address", login.address, (login.jump, login.port or 22)
        if shared := plan.profile_of(member).shared_address:
            yield "endpoint.vip", str(ip_interface(shared).ip), (login.jump, member.site)
