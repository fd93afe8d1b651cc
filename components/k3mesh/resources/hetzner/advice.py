"""Hetzner's refusals and our own, in terms of the stack file."""

from collections.abc import Callable

import pulumi

from k3mesh.plan.hetzner.catalogue import no_such_vm
from k3mesh.plan.hetzner.machines import HetznerPlan, PlannedVm
from k3mesh.resources.engine import is_mocked
from k3mesh.spec import Problem
from k3mesh.spec.pools import NETWORK_ZONES

_ARM = "cax"


def frozen_edit(node: str, planned: PlannedVm, server_type: str, location: str) -> Problem | None:
    """Another type of the same architecture is for the phase `resize`."""
    if location != planned.location:
        key, actual, wanted = "location", location, planned.location
    elif server_type.startswith(_ARM) != planned.type.startswith(_ARM):
        key, actual, wanted = "type", server_type, planned.type
    else:
        return None
    return Problem(
        f"pools.{planned.pool}.{key}",
        f"{node} exists with {key} {actual}, and changing it to {wanted} would replace it and lose its disk. "
        f"Restore {actual}; to move, add a pool under a new name with {key}: {wanted} and remove this one. "
        "One pulumi up then joins the new nodes before it drains the old.",
    )


def zone_change(home: str, wanted: str) -> Problem | None:
    if NETWORK_ZONES.get(home) == NETWORK_ZONES[wanted]:
        return None
    return Problem(
        "pools", f"the floating IP lives in {home} and cannot follow the balancers to {wanted}. Keep its zone."
    )


def advice(error: str, vm: PlannedVm | None) -> str | None:
    if vm and ("resource_unavailable" in error or "placement_error" in error):
        return (
            f"{no_such_vm(vm)} Change pools.{vm.pool}.type or location. "
            "If some of the pool's VMs exist already, lower its count instead, and add a pool of another type. "
            "Then run pulumi up: it resumes."
        )
    if "resource_limit_exceeded" in error:
        return _over_the_limit(vm)
    if "rate_limit_exceeded" in error:
        return (
            "The project has used its 3,600 requests an hour at Hetzner, and gets one back each second. "
            "Until it has some, the floating IP cannot fail over. Wait ten minutes and run the command again."
        )
    if "uniqueness_error" in error:
        what = f"a VM named {vm.name}" if vm else "one of this name"
        return (
            f"The project already has {what} that is not in this stack's state. If another stack has this cluster's "
            "name, it is that one's, so keep it: change name here. Only if an interrupted run of this stack created "
            "it, and no other stack has the name, delete it in Hetzner's console and run pulumi up. "
            "If you gave --replace, it is your node, so keep it: remove the node in one up, and add it in the next."
        )
    if "not_found" in error:
        return "It was deleted outside Pulumi. Add --refresh, to pulumi up and to pulumi destroy."
    return None


def _over_the_limit(vm: PlannedVm | None) -> str:
    ask = "Ask for more under Limits in Hetzner's console"
    if not vm:
        return f"The Hetzner account may have no more of these. {ask}, or delete some, and run pulumi up: it resumes."
    return (
        f"The Hetzner account has reached its limit of VMs, cores or primary IPs, so {vm.name} was not created. "
        f"A new account gets about five VMs, over all its projects. {ask}, or lower pools.{vm.pool}.count"
        f"{', even to 0 once ingress.pools names the servers' if vm.role == 'agent' else ''}. "
        "Then run pulumi up: it resumes. Meanwhile the VMs that exist are billed; pulumi destroy removes them."
    )


def hooks(prefix: str, plan: HetznerPlan, vm_failed: Callable[[PlannedVm], None]) -> pulumi.ResourceHookBinding | None:
    def explain(failed: pulumi.ErrorHookArgs) -> bool:
        if vm := plan.vms.get(failed.name.removeprefix(f"{prefix}-vm-")):
            vm_failed(vm)
        if text := advice(failed.errors[0], vm):
            pulumi.log.warn(text)
        return False

    if is_mocked():
        return None
    return pulumi.ResourceHookBinding(on_error=[pulumi.ErrorHook(f"{prefix}-advice", explain)])
