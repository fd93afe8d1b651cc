"""Each host's services as a layout renders them, and what it takes to get from one rendering to another."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from k3mesh.plan.balancers import BalancerPlan
from k3mesh.plan.credentials import Tokens
from k3mesh.plan.k3s import K3sPlan
from k3mesh.plan.mesh import Member, MeshPlan
from k3mesh.plan.roster import assumed_roster
from k3mesh.render.desired import DesiredState
from k3mesh.render.k3s import CONFIG
from k3mesh.render.service import Service


@dataclass(frozen=True)
class Layout:
    mesh: MeshPlan
    balancers: BalancerPlan
    k3s: K3sPlan
    roster: Mapping[str, Member]
    """During an `up`, with the departing members."""
    tokens: Tokens | None = field(default=None, repr=False)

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
    reasons = [_upgrade(old.version, new.version)] if old.version != new.version else []
    if new.nodes[name].airgap_images and not old.nodes[name].airgap_images:
        reasons.append("the image archive")
    if old.mtu != new.mtu:
        reasons.append("network.mtu")
    (was,), (now,) = (DesiredState(k3s=one.k3s, tokens=one.tokens).services(name) for one in (before, after))
    reasons += (f"flag {flag}" for flag in _changed_flags(_flags(was), _flags(now)))
    files = (file for file in {*was.files} ^ {*now.files} if file.effect != "none" and file.path != CONFIG)
    return reasons + sorted({file.path.rpartition("/")[2] for file in files})


def _upgrade(old: str, new: str) -> str:
    (was, _, old_build), (now, _, new_build) = old.partition("+"), new.partition("+")
    return f"{was} to {now}" if old_build == new_build else f"{old} to {new}"


def _flags(k3s: Service) -> dict[str, object]:
    """From the file, which also has those that hold secrets."""
    (config,) = (file.content for file in k3s.files if file.path == CONFIG)
    pairs = (line.partition(": ") for line in config.split("\n") if line and not line.startswith("#"))
    return {flag: json.loads(value) for flag, _, value in pairs}


def _changed_flags(old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[str]:
    """Never their values, which may be secret. Of a flag like kubelet-arg, the arguments that differ."""
    for flag in sorted(flag for flag in {*old, *new} if old.get(flag) != new.get(flag)):
        was, now = (set(value) if isinstance(value := one.get(flag), list) else set() for one in (old, new))
        arguments = sorted({item.partition("=")[0] for item in was ^ now}) if flag.endswith("-arg") else []
        yield from [f"{flag} {argument}" for argument in arguments] or [flag]
