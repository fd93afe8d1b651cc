"""What Hetzner sells, and which planned VMs it could not create."""

from collections.abc import Collection, Iterator
from datetime import datetime

from k3mesh.node.host.systems import SUPPORTED
from k3mesh.plan.hetzner.machines import HetznerPlan, PlannedVm, is_unsupported
from k3mesh.plan.record import Record
from k3mesh.spec.problems import Problem, abridge


class _Deprecation(Record):
    unavailable_after: datetime


class _Offer(Record):
    name: str
    """Of the location."""
    available: bool = True
    deprecation: _Deprecation | None = None


class ServerType(Record):
    name: str
    memory: float
    disk: float = 0
    architecture: str
    locations: list[_Offer]

    def obstacle(self, location: str, now: datetime) -> str | None:
        offer = next((offer for offer in self.locations if offer.name == location), None)
        if not offer:
            return "It is not sold there"
        if offer.deprecation and offer.deprecation.unavailable_after < now:
            return f"It was retired there on {offer.deprecation.unavailable_after:%Y-%m-%d}"
        return None if offer.available else "It is sold out there for now"


class Image(Record):
    id: int
    name: str | None
    """A snapshot has none."""
    type: str
    architecture: str
    os_flavor: str
    os_version: str | None = None
    deprecation: _Deprecation | None = None

    def obstacle(self, now: datetime) -> str | None:
        if is_unsupported(self.os_flavor, self.os_version or ""):
            return f"is {self.os_flavor} {self.os_version or ''}".strip() + f", and k3mesh needs {SUPPORTED}"
        if self.deprecation and self.deprecation.unavailable_after < now:
            return f"was withdrawn on {self.deprecation.unavailable_after:%Y-%m-%d}"
        return None


class Catalogue(Record):
    server_types: list[ServerType]
    images: list[Image]


def no_such_vm(vm: PlannedVm) -> str:
    return f"Hetzner has no {vm.type} in {vm.location} for {vm.name}."


def catalogue_problems(
    plan: HetznerPlan, catalogue: Catalogue, existing: Collection[str], now: datetime
) -> Iterator[Problem]:
    """Only of VMs that are not among the `existing` names: the others run on, whatever is still sold."""
    started = {vm.pool for vm in plan.vms.values() if vm.name in existing}
    first_new = {(vm.pool, vm.location): vm for vm in reversed(plan.vms.values()) if vm.name not in existing}
    for (pool, _), vm in sorted(first_new.items()):
        server_type = next((one for one in catalogue.server_types if one.name == vm.type), None)
        obstacle = server_type.obstacle(vm.location, now) if server_type else "It sells no type of that name"
        if obstacle:
            fix = f"Change pools.{pool}.type or location."
            if pool in started:
                fix = f"The pool's VMs keep their type, so lower pools.{pool}.count, and add a pool of another type."
            choices = _other_choices(vm, server_type, catalogue, now)
            yield Problem(f"pools.{pool}.type", f"{no_such_vm(vm)} {fix} {obstacle}.{choices}")
        if text := _image_problem(vm, server_type, catalogue, now):
            yield Problem(f"pools.{pool}.image", text)


def _other_choices(vm: PlannedVm, wanted: ServerType | None, catalogue: Catalogue, now: datetime) -> str:
    in_stock = [one for one in catalogue.server_types if not one.obstacle(vm.location, now)]
    in_stock.sort(key=lambda one: (wanted is not None and one.memory < wanted.memory, one.memory, one.name))
    types = abridge(f"{one.name} ({one.memory:g} GB, {one.architecture})" for one in in_stock)
    places = [offer.name for offer in wanted.locations if not wanted.obstacle(offer.name, now)] if wanted else []
    there = f" In stock in {vm.location}: {types}." if types else ""
    return there + (f" {vm.type} is in stock in {', '.join(places)}." if places else "")


def _image_problem(vm: PlannedVm, server_type: ServerType | None, catalogue: Catalogue, now: datetime) -> str | None:
    fitting = [image for image in catalogue.images if not server_type or image.architecture == server_type.architecture]
    named = [image for image in catalogue.images if vm.image in (image.name, str(image.id))]
    if image := next((image for image in named if image in fitting), None):
        obstacle = image.obstacle(now)
    elif named and server_type:
        obstacle = f"is only for {named[0].architecture}, and {vm.type} is {server_type.architecture}"
    else:
        obstacle = "is not among Hetzner's images"
    if not obstacle:
        return None
    systems = (image for image in fitting if image.type == "system" and not image.deprecation)
    usable = sorted({image.name for image in systems if image.name and not image.obstacle(now)})
    return f"{vm.image} {obstacle}. Use one of: {abridge(usable, 10)}. VMs that exist keep theirs."
