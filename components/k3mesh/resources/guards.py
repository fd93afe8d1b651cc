"""A VM is deleted only after its own retirement, or with the whole cluster."""

import pulumi
from pulumi import Output, Resource, ResourceOptions

from k3mesh.lifecycle.hosts.guard import leave_receipt, receipt_name, withdraw_receipt
from k3mesh.phases.jobs import GuardJob
from k3mesh.phases.outcomes import Retired
from k3mesh.plan.mesh import MeshPlan
from k3mesh.remote.access import Keyring
from k3mesh.resources import phase
from k3mesh.resources.engine import applied, is_mocked


class Guards:
    def __init__(self, cluster: Resource, prefix: str, keyring: Output[Keyring]) -> None:
        self._cluster, self._prefix = cluster, prefix
        self._deletes = not is_mocked() and not pulumi.runtime.is_dry_run()
        self.keyring = keyring.apply(self._begin)
        """Known only once an earlier run's receipt is gone."""

    def _begin(self, keyring: Keyring) -> Keyring:
        if self._deletes:
            withdraw_receipt(keyring)
        return keyring

    def guard(self, node: str, vm: Output[str]) -> None:
        """It depends on the VM, so Pulumi deletes it first, and keeps the VM if that fails."""
        job = applied(GuardJob, receipt=self.keyring.apply(receipt_name), node=node, vm=vm)
        # The trigger draws it into a replacement of the VM. On a destroy it is skipped.
        options = ResourceOptions(deleted_with=self._cluster)
        phase.on_delete(self._cluster, f"{self._prefix}-{node}", "guard", job, options, triggers=[vm])

    def release(self, retired: Output[Retired], mesh: Output[MeshPlan]) -> None:
        def leave(keyring: Keyring, outcome: Retired, plan: MeshPlan) -> None:
            # If the phase was left out of this run, its outcome is that of an earlier plan.
            if self._deletes and outcome.kept == plan.vm_ids:
                leave_receipt(keyring, outcome.kept)

        applied(leave, self.keyring, retired, mesh)
