"""Hetzner's refusals and our own, in terms of the stack file."""

import pulumi

from k3mesh.plan.hetzner import HetznerPlan, PlannedVm
from k3mesh.resources.engine import is_mocked
from k3mesh.spec import Problem
from k3mesh.spec.pools import NETWORK_ZONES


def frozen_edit(node: str, planned: PlannedVm, server_type: str, location: str) -> Problem | None:
    for key, actual, wanted in (("type", server_type, planned.type), ("location", location, planned.location)):
        if actual != wanted:
            return Problem(
                f"pools.{planned.pool}.{key}",
                f"{node} exists with {key} {actual}, and changing it to {wanted} would cut its power or replace it. "
                f"Restore {actual}; to move, add a pool under a new name with {key}: {wanted} and remove this one. "
                "One pulumi up then joins the new nodes before it drains the old.",
            )
    return None


def zone_change(home: str, wanted: str) -> Problem | None:
    if NETWORK_ZONES.get(home) == NETWORK_ZONES[wanted]:
        return None
    return Problem(
        "pools", f"the floating IP lives in {home} and cannot follow the balancers to {wanted}. Keep its zone."
    )


def advice(error: str, vm: PlannedVm | None) -> str | None:
    if vm and ("resource_unavailable" in error or "placement_error" in error):
        return (
            f"Hetzner has no {vm.type} in {vm.location} for {vm.name}. Change pools.{vm.pool}.type or location. "
            "If some of the pool's VMs exist already, lower its count instead, and add a pool of another type. "
            "Then run pulumi up: it resumes."
        )
    if "uniqueness_error" in error:
        what = f"a VM named {vm.name}" if vm else "one of this name"
        return (
            f"The project already has {what} that is not in this stack's state. If an interrupted run created it, "
            "it has joined nothing: delete it in Hetzner's console, and run pulumi up. "
            "If it is another cluster's, change this cluster's name."
        )
    if "not_found" in error:
        return "It was deleted outside Pulumi. Add --refresh, to pulumi up and to pulumi destroy."
    return None


def hooks(prefix: str, plan: HetznerPlan) -> pulumi.ResourceHookBinding | None:
    def explain(failed: pulumi.ErrorHookArgs) -> bool:
        if text := advice(failed.errors[0], plan.vms.get(failed.name.removeprefix(f"{prefix}-vm-"))):
            pulumi.log.warn(text)
        return False

    if is_mocked():
        return None
    return pulumi.ResourceHookBinding(on_error=[pulumi.ErrorHook(f"{prefix}-advice", explain)])
