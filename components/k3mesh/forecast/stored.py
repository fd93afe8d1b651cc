"""What a stack's state holds of one cluster: the jobs that its phases were given, their outcomes, and its VMs."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from pydantic import ValidationError

from k3mesh.phases.compression import decompressed
from k3mesh.phases.jobs import ClusterJob
from k3mesh.plan.record import Record
from k3mesh.remote.report import Failure

R = TypeVar("R", bound=Record)
Resource = Mapping[str, Any]
"""As `pulumi stack export --show-secrets` prints it."""
CLUSTER, COMMAND = "k3mesh:index:Cluster", "command:local:Command"
_UNTIL_BOOTSTRAPPED = ("secrets", "preflight", "connect", "balance", "found")


@dataclass(frozen=True)
class StoredCluster:
    component: str
    phases: dict[str, Resource]
    at_hetzner: dict[str, Resource] = field(default_factory=dict)
    """By what follows their component's name, such as `vm-web-1`."""

    def job(self, phase: str, kind: type[R]) -> R | None:
        return self._secret(phase, "inputs", "stdin", kind)

    def outcome(self, phase: str, kind: type[R]) -> R | None:
        return self._secret(phase, "outputs", "stdout", kind)

    def _secret(self, phase: str, side: str, key: str, kind: type[R]) -> R | None:
        sealed = self.phases.get(phase, {}).get(side, {}).get(key)
        try:
            return kind.model_validate_json(decompressed(json.loads(sealed["plaintext"]))) if sealed else None
        except ValidationError:
            # Its text would quote the secrets.
            raise Failure(f"This k3mesh cannot read the stack's {phase} phase. Use the one that deployed it.") from None

    @cached_property
    def record(self) -> ClusterJob | None:
        return self.job("record", ClusterJob)

    @cached_property
    def verified(self) -> ClusterJob | None:
        """The record of the last run that ended well."""
        return self.job("verify", ClusterJob)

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
