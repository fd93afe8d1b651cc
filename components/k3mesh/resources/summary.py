"""What a preview says will happen to a cluster's hosts, and what the end of an `up` says has.

A run in which no phase is due reads no state, and loads no forecast.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar, cast
from weakref import WeakKeyDictionary

import pulumi
from pulumi import Output, Resource
from pulumi.runtime import settings

from k3mesh.forecast.stored import StoredCluster
from k3mesh.phases.outcomes import Generated, Outcome
from k3mesh.plan import Plan, build_plan
from k3mesh.remote.report import Failure
from k3mesh.resources import state, triggers
from k3mesh.resources.credentials import Supplied
from k3mesh.resources.engine import is_mocked, refuse
from k3mesh.resources.phase import Phase, is_fresh
from k3mesh.spec import ClusterSpec, Problem, Refusal
from k3mesh.spec.problems import abridge

if TYPE_CHECKING:
    from k3mesh.forecast.steps import Forecast

T = TypeVar("T")
# How many each program has, by its root.
_CLUSTERS: WeakKeyDictionary[Resource, int] = WeakKeyDictionary()
_BEFORE_A_RESTORE = "k3mesh restore takes the version from the state: record it with pulumi up --skip-preview."


@dataclass
class RunSummary:
    cluster: Resource
    outline: Plan
    spec: Output[ClusterSpec]
    supplied: Output[Supplied]
    generated: Output[Generated]
    components: list[Resource] = field(default_factory=list)
    """Those whose phases and VMs are read, beside the cluster's own."""
    _read: "asyncio.Task[StoredCluster] | None" = None

    def before_verify(self, retired: Phase[Any]) -> Output[Resource]:
        """Its command, once the state has been read. The phases after it overwrite what was there before the run."""

        async def read(outcome: Outcome) -> Resource:
            if is_fresh(outcome) and not is_mocked():
                # `tell` reports it.
                with suppress(Exception):
                    await self._stored()
            return retired.command

        return Output.unsecret(retired.outcome.apply(read))

    def tell(self, verified: Phase[Any]) -> None:
        """`verify` follows every change, so it is due in just those runs that have something to tell."""

        async def run(urn: str) -> None:
            with suppress(Failure):
                await state.keep_provider(urn)
            outcome = await _if_known(verified.outcome)
            try:
                if outcome is None and pulumi.runtime.is_dry_run():
                    await self._preview()
                elif outcome and is_fresh(outcome):
                    await self._conclude()
            except pulumi.RunError:
                raise
            except Exception as error:
                # The run is sound without it. Only our own errors are sure to quote no secret.
                why = error if isinstance(error, Failure | Refusal) else type(error).__name__
                pulumi.log.warn(f"There is no summary of this run; try k3mesh plan --deployed. {why}", self.cluster)

        if not is_mocked():
            root = settings.get_root_resource() or self.cluster
            _CLUSTERS[root] = _CLUSTERS.get(root, 0) + 1
            self.cluster.urn.apply(cast(Any, run))

    async def _stored(self) -> StoredCluster:
        async def read() -> StoredCluster:
            urns = [await one.urn.future() or "" for one in (self.cluster, *self.components)]
            return await state.read_cluster(*urns)

        self._read = self._read or asyncio.create_task(read())
        return await self._read

    async def _forecast(self, spec: ClusterSpec, stored: StoredCluster) -> "Forecast":
        from k3mesh.forecast.deployed import against

        supplied, made = await _if_known(self.supplied), stored.outcome("secrets", Generated)
        plan = self.outline if spec is self.outline.spec else build_plan(spec)
        return against(plan, stored, supplied.tokens(made) if supplied and made else None)[1]

    async def _preview(self) -> None:
        from k3mesh.forecast.steps import QUORUM
        from k3mesh.forecast.summary import summarise

        stored = await self._stored()
        if "secrets" not in stored.phases and await self.generated.is_known():
            raise Failure("The state has the cluster under another name.")
        if (spec := await _if_known(self.spec)) is None:
            if stored.record:
                self._info("Some settings are not known until pulumi up, so neither is what happens to the hosts.")
            return
        found = await self._forecast(spec, stored)
        if certain := [problem for problem in found.problems if problem.path != QUORUM]:
            refusal = str(Refusal(certain))
            refuse(f"{refusal}\n{_BEFORE_A_RESTORE}" if "k3mesh restore" in refusal else refusal)
        summary = summarise(found.steps)
        notes = [*filter(None, [found.pace]), *found.notes, *_rewritten(stored)]
        if summary.changes:
            self._info(_listed("On the hosts:", summary.changes), *notes)
        elif summary.losses or found.problems:
            self._info(*notes)
        else:
            self._info("No setting calls for a restart or a removal. The phases that run check the hosts.", *notes)
        if summary.losses:
            pulumi.log.warn(_listed("THIS DESTROYS:", summary.losses), self.cluster)
        for text in (*summary.outages, *map(_at_risk, found.problems)):
            pulumi.log.warn(text, self.cluster)

    async def _conclude(self) -> None:
        from k3mesh.forecast.summary import summarise

        found = await self._forecast(cast(ClusterSpec, await self.spec.future()), await self._stored())
        summary = summarise(found.steps)
        lines = [*summary.changes, *summary.losses]
        several = _CLUSTERS[settings.get_root_resource() or self.cluster] > 1
        flags = f" --stack {pulumi.get_stack()}" + (f" --cluster {self.outline.spec.name}" if several else "")
        commands = [f"k3mesh doctor{flags}"]
        if any(step.action in ("found", "rotate") for step in found.steps):
            commands.insert(0, f"k3mesh kubeconfig{flags}")
        changed = _listed("Changed in this run:", lines) if lines else "The hosts are as planned."
        self._info(changed, f"Next: {', then '.join(commands)}")

    def _info(self, *texts: str) -> None:
        if texts:
            pulumi.log.info("\n".join(texts), self.cluster)


async def _if_known(output: Output[T]) -> T | None:
    return await output.future() if await output.is_known() else None


def _listed(headline: str, lines: Iterable[str]) -> str:
    return "\n  ".join((headline, *lines))


def _at_risk(problem: Problem) -> str:
    return f"Unless a restore has changed etcd's members, pulumi up will stop at the servers: {problem.text}"


def _rewritten(stored: StoredCluster) -> list[str]:
    """Where the digests that the last run stored are not those that this k3mesh gives for the same plan."""
    if not (job := stored.record) or stored.unfinished:
        return []
    digests = {
        "connect": triggers.of_mesh(job.mesh),
        "balance": triggers.of_balancers(job.balancers, job.mesh),
        "servers": triggers.of_k3s(job.k3s.narrowed("server"), "server"),
        "agents": triggers.of_k3s(job.k3s.narrowed("agent"), "agent"),
    }
    differing = {
        name
        for phase in digests.keys() & stored.phases.keys()
        for name, was in stored.phases[phase]["inputs"]["triggers"][0].items()
        if digests[phase].get(name, was) != was
    }
    names = abridge(name for name in job.mesh.online if name in differing)
    text = f"This k3mesh writes other files than the last for {names}. Where settings differ, services restart in turn."
    return [text] if names else []
