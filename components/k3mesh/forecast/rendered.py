"""Each host's services as a layout renders them, and what it takes to get from one rendering to another."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from k3mesh.plan.balancers import BalancerPlan
from k3mesh.plan.k3s import K3sPlan
from k3mesh.plan.mesh import Member, MeshPlan
from k3mesh.plan.roster import assumed_roster
from k3mesh.render.desired import DesiredState
from k3mesh.render.service import Service


@dataclass(frozen=True)
class Layout:
    mesh: MeshPlan
    balancers: BalancerPlan
    k3s: K3sPlan
    roster: Mapping[str, Member]
    """During an `up`, with the departing members."""

    @cached_property
    def mesh_state(self) -> DesiredState:
        return DesiredState(assumed_roster(self.mesh, self.roster.values()), self.mesh)

    @cached_property
    def balancer_state(self) -> DesiredState:
        return DesiredState(self.mesh_state.roster, balancers=self.balancers)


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
    (was,), (now,) = (DesiredState(k3s=plan).services(name) for plan in (old, new))
    files = {*was.files} ^ {*now.files}
    return reasons + sorted({file.path.rpartition("/")[2] for file in files if file.effect != "none"})
