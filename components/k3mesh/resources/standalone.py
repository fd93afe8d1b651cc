"""What a Mesh without a Cluster must do for itself: plan, make a keyring, and drop hosts that have left."""

from collections.abc import Mapping
from typing import Any, TypeVar

import pulumi
from pulumi import Input, Output

from k3mesh.phases.jobs import Job, PruneJob
from k3mesh.phases.outcomes import Connected, Generated, Outcome
from k3mesh.plan.record import digest
from k3mesh.plan.standalone import StandalonePlan, plan_standalone
from k3mesh.remote.access import Access, Keyring
from k3mesh.remote.keys import public_key
from k3mesh.resources import phase
from k3mesh.resources.deferred import as_written
from k3mesh.resources.engine import applied, checked, prepare_program, refuse
from k3mesh.spec import Problem, Refusal
from k3mesh.spec.mesh import read_mesh_spec

T = TypeVar("T")


class Standalone:
    outline: StandalonePlan
    """As far as it is known before anything exists: enough to refuse, and to name every host and port."""
    plan: Output[StandalonePlan]

    def __init__(self, written: Mapping[str, object]) -> None:
        prepare_program()
        spec = checked(read_mesh_spec, written)
        self.outline = checked(plan_standalone, spec)
        self.plan = applied(lambda known: plan_standalone(read_mesh_spec(known)), as_written(spec))

    def prune(
        self,
        parent: pulumi.Resource,
        name: str,
        access: Output[Access],
        connected: phase.Phase[Connected],
        *follows: phase.Phase[Any],
    ) -> phase.Phase[Outcome]:
        job = applied(PruneJob, access=access, mesh=self.plan.mesh, balancers=self.plan.balancers)
        runs = connected.outcome.apply(lambda outcome: not outcome.settled)
        return phase.in_place(parent, name, "prune", job, Outcome, runs=runs, follows=[connected, *follows])


def new_keyring(parent: pulumi.Resource, name: str, ssh_private_key: Input[str] | None) -> Output[Keyring]:
    supplied: Output[str | None] = Output.secret(Output.from_input(ssh_private_key).apply(_sound_key))
    generated = phase.once(parent, name, "secrets", supplied.apply(lambda _: Job()), Generated).outcome

    def keyring(made: Generated, key: str | None) -> Keyring:
        return Keyring(owner=digest("owner", made.seed), seed=made.seed, vm_key=made.vm_key, supplied_key=key)

    return applied(keyring, generated, supplied)


def _sound_key(key: str | None) -> str | None:
    if key is None:
        return None
    try:
        public_key(str(key))
    except ValueError as error:
        refuse(Refusal([Problem("sshPrivateKey", f"{error}. Pass the key's text, and not its path.")]))
    return key.strip()


def once_made(resource: pulumi.Resource, value: Output[T]) -> Output[T]:
    """`value`, for which its users wait until `resource` is up to date.

    The resource must be one that is never replaced, or Pulumi would replace some of those users with it.
    """
    return applied(lambda known, _: known, value, resource.urn)
