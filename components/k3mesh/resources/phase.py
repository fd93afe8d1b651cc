"""A phase as a Pulumi resource: one local command that gets a job and visits its hosts."""

import os
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar, cast

import pulumi
from pulumi import Input, Output, Resource, ResourceOptions
from pulumi_command import local

from k3mesh.phases.compression import compressed
from k3mesh.phases.jobs import Job
from k3mesh.phases.outcomes import Outcome
from k3mesh.plan.record import digest
from k3mesh.resources.engine import applied, refuse

R = TypeVar("R", bound=Outcome)
T = TypeVar("T")
_INPUTS = ["create", "update", "delete", "stdin", "interpreter", "environment", "dir", "logging", "triggers"]
_STARTED = time.time()


def _command(parent: Resource, name: str, job: Output[Any], options: ResourceOptions, **inputs: Any) -> local.Command:
    """Its name and its place under `parent` are stored data."""
    stdin: Output[str] = Output.secret(job.apply(lambda job: compressed(job.to_json())))
    return local.Command(
        name,
        # Relative to the project, so that the same stack shows no diff from another checkout.
        interpreter=[os.path.relpath(sys.executable), "-m", "k3mesh.phases"],
        stdin=stdin,
        logging=local.Logging.STDERR,
        opts=options.merge(ResourceOptions(parent=parent, additional_secret_outputs=["stdin", "stdout"])),
        **{"add_previous_output_in_env": False, **inputs},
    )


def is_fresh(outcome: Outcome) -> bool:
    """Whether its phase ran in this run."""
    return outcome.finished > _STARTED


class Phase(Generic[R]):
    def __init__(self, command: local.Command, outcome: type[R]) -> None:
        self.command = command
        self.outcome: Output[R] = applied(lambda printed: outcome.model_validate_json(printed or "{}"), command.stdout)
        self.outcome.apply(self._tell)

    def stop_if_skipped(self, earlier: "Phase[Any]") -> Output[Resource]:
        """Its command. If `earlier` has run and this has not, as under --continue-on-error, the program ends here.

        Otherwise the engine would panic at the next provider that depends on it, or go on to the deletions.
        """

        def has_run(phase: Phase[Any]) -> Output[bool]:
            return phase.command.stdout.apply(lambda said: not pulumi.contains_unknowns(said), run_with_unknowns=True)

        def check(began: bool, ended: bool) -> Resource:
            if began and not ended and not pulumi.runtime.is_dry_run():
                refuse(
                    "The cluster is not as planned, so nothing more is done or deleted. Fix that, and run pulumi up."
                )
            return self.command

        return Output.unsecret(applied(check, has_run(earlier), has_run(self)))

    def _tell(self, outcome: R) -> None:
        for text in (*outcome.warnings, *(outcome.notes if is_fresh(outcome) else ())):
            pulumi.log.warn(text, self.command)


def repeating(
    parent: Resource,
    prefix: str,
    phase: str,
    job: Output[Any],
    outcome: type[R],
    *,
    hosts: Input[Mapping[str, str]] | None = None,
    shared: Output[str] | None = None,
    follows: Sequence[Phase[Any]] = (),
    after: Sequence[Input[Resource]] = (),
) -> Phase[R]:
    """Runs when its job changes or a phase that it `follows` has run. `hosts` lets a preview name who changes.

    It also runs when one of those digests does, or `shared`, which is of what concerns all hosts.
    Deleting first leaves a failed run marked in the state, so it runs again even if the edit is reverted.
    """
    # Every job holds the keyring, so its digest gives nothing away.
    whole_job = Output.unsecret(applied(digest, job, *([] if shared is None else [shared])))
    triggers = [hosts or {}, whole_job, *(earlier.command.id for earlier in follows)]
    options = ResourceOptions(delete_before_replace=True, depends_on=list(after))
    return Phase(_command(parent, f"{prefix}-{phase}", job, options, create=phase, triggers=triggers), outcome)


def once(
    parent: Resource, prefix: str, phase: str, job: Output[Any], outcome: type[R], *, after: Sequence[Resource] = ()
) -> Phase[R]:
    options = ResourceOptions(ignore_changes=[*_INPUTS, "addPreviousOutputInEnv"], depends_on=list(after))
    return Phase(_command(parent, f"{prefix}-{phase}", job, options, create=phase), outcome)


def revisable(parent: Resource, prefix: str, phase: str, job: Output[Any], outcome: type[R], revision: str) -> Phase[R]:
    """As `once`, but when its job changes, the phase `revision` gets its output and prints the next."""
    inputs = {"create": phase, "update": revision, "add_previous_output_in_env": True}
    return Phase(_command(parent, f"{prefix}-{phase}", job, ResourceOptions(), **inputs), outcome)


def in_place(
    parent: Resource,
    prefix: str,
    phase: str,
    job: Output[Any],
    outcome: type[R],
    *,
    remembers: bool = False,
    runs: Output[bool] | None = None,
    follows: Sequence[Phase[Any]] = (),
    after: Sequence[Resource] = (),
) -> Phase[R]:
    """Never replaced, so that nothing which depends on its output is. A failed run leaves the last output standing.

    So does a change while it `runs` not. If it `remembers`, it gets that output in its environment.
    """
    command = _command(
        parent,
        f"{prefix}-{phase}",
        job,
        ResourceOptions(depends_on=list(after)),
        create=phase if runs is None else Output.unsecret(runs.apply(lambda runs: phase if runs else None)),
        add_previous_output_in_env=remembers,
        environment={f"K3MESH_FOLLOWS_{index}": earlier.command.id for index, earlier in enumerate(follows)} or None,
    )
    return Phase(command, outcome)


def on_delete(
    parent: Resource, prefix: str, phase: str, job: Output[Any], options: ResourceOptions | None = None, **inputs: Any
) -> local.Command:
    return _command(parent, f"{prefix}-{phase}", job, options or ResourceOptions(), delete=phase, **inputs)


def stored(parent: Resource, name: str, job: Output[Any]) -> local.Command:
    """Runs nothing. It keeps a job in the state for the `k3mesh` command to read."""
    return _command(parent, name, job, ResourceOptions())


def funnelled(parent: Resource, name: str, value: Output[T]) -> Output[T]:
    """`value`, which must not be secret, now depending on one resource that depends on all its sources.

    Otherwise the SDK walks, and the state lists, every source for every input of every user.
    """
    known: list[T] = []
    # Not as an input, which would show as a diff while the value is unknown.
    sources: Output[list[Resource]] = value.apply(known.append).apply(lambda _: [], run_with_unknowns=True)
    funnel = _command(parent, name, Output.from_input(Job()), ResourceOptions(depends_on=sources))
    return funnel.urn.apply(lambda _: known[0] if known else cast(T, pulumi.UNKNOWN))
