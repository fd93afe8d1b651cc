"""What a stack's state holds of each cluster: the jobs that its phases were given, and their outcomes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from pydantic import ValidationError

from k3mesh.cli.pulumi_cli import ask_pulumi
from k3mesh.phases.jobs import ClusterJob
from k3mesh.plan.record import Record
from k3mesh.remote.report import Failure

R = TypeVar("R", bound=Record)
Resource = Mapping[str, Any]
_CLUSTER, _COMMAND = "k3mesh:index:Cluster", "command:local:Command"
_UNTIL_BOOTSTRAPPED = ("secrets", "preflight", "connect", "balance", "found")


@dataclass(frozen=True)
class StoredCluster:
    component: str
    phases: dict[str, Resource]

    def job(self, phase: str, kind: type[R]) -> R | None:
        return self._secret(phase, "inputs", "stdin", kind)

    def outcome(self, phase: str, kind: type[R]) -> R | None:
        return self._secret(phase, "outputs", "stdout", kind)

    def _secret(self, phase: str, side: str, field: str, kind: type[R]) -> R | None:
        sealed = self.phases.get(phase, {}).get(side, {}).get(field)
        try:
            return kind.model_validate_json(json.loads(sealed["plaintext"])) if sealed else None
        except ValidationError:
            # Its text would quote the secrets.
            raise Failure(f"This k3mesh cannot read the stack's {phase} phase. Use the one that deployed it.") from None

    @cached_property
    def record(self) -> ClusterJob | None:
        return self.job("record", ClusterJob)

    @property
    def name(self) -> str:
        return self.record.k3s.name if self.record else self.component

    @property
    def unfinished(self) -> list[str]:
        """The phases that the last `pulumi up` left to be run."""
        failed = [phase for phase, resource in self.phases.items() if resource.get("pendingReplacement")]
        return failed or ([] if "verify" in self.phases else ["verify"])

    def bootstrapped(self) -> ClusterJob:
        if self.record:
            return self.record
        phase = next((phase for phase in _UNTIL_BOOTSTRAPPED if phase not in self.phases), _UNTIL_BOOTSTRAPPED[-1])
        login = ", and k3mesh ssh NODE logs in" if "preflight" in self.phases else ""
        raise Failure(
            f"The first pulumi up stopped before its {phase} phase was done, so there is no cluster yet. "
            f"Run pulumi up again: it resumes, and says what stops it. k3mesh check examines the hosts{login}."
        )


def clusters_in(export: str) -> list[StoredCluster]:
    resources = (json.loads(export).get("deployment") or {}).get("resources") or []
    clusters: list[StoredCluster] = []
    cluster_of: dict[str, StoredCluster] = {}
    # A parent is listed before its children.
    for resource in (resource for resource in resources if not resource.get("delete")):
        urn = resource["urn"]
        if resource["type"] == _CLUSTER:
            clusters.append(cluster_of.setdefault(urn, StoredCluster(urn.rpartition("::")[2], {})))
        elif cluster := cluster_of.get(resource.get("parent", "")):
            cluster_of[urn] = cluster
            if resource["type"] == _COMMAND:
                cluster.phases[urn.rpartition("-")[2]] = resource
    return clusters


def exported(stack: str | None) -> str:
    if (export := ask_pulumi(stack, "stack", "export", "--show-secrets")) is None:
        raise Failure("The stack could not be read. Run this in its project, with --stack if none is selected.")
    return export


def the_one(clusters: Sequence[StoredCluster], name: str | None) -> StoredCluster:
    if not clusters:
        raise Failure("This stack has no cluster yet. Run pulumi up.")
    matches = [cluster for cluster in clusters if name is None or name.lower() == cluster.name.lower()]
    if len(matches) != 1:
        raise Failure(f"Name one with --cluster: {', '.join(cluster.name for cluster in clusters)}.")
    return matches[0]
