"""One phase, from its job on stdin to its outcome on stdout or its failure on stderr."""

import signal
import sys
import typing

from pydantic import ValidationError

from k3mesh.phases.compression import decompressed
from k3mesh.phases.procedure import PHASES, Phase
from k3mesh.plan.record import NewerFormat
from k3mesh.remote.report import Failure, status
from k3mesh.remote.trace import traced
from k3mesh.spec.problems import abridge


class _Stopped(BaseException):
    pass


def _stop(*_: object) -> None:
    raise _Stopped


def run_phase(name: str) -> bool:
    """Returns whether it succeeded."""
    # Both unwind, so that a server that was deprioritised for a restart is reinstated.
    signal.signal(signal.SIGTERM, _stop)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        if name in PHASES:
            complaint = _run(PHASES[name])
        else:
            complaint = f"This k3mesh has no phase {name}. Use the one that deployed the stack."
    except NewerFormat as newer:
        complaint = str(newer)
    except _Stopped:
        complaint = "Stopped. The next pulumi up resumes."
    except KeyboardInterrupt:
        complaint = "Interrupted. The next pulumi up resumes."
    if complaint:
        print(complaint, file=sys.stderr)
    return not complaint


def _run(phase: Phase) -> str | None:
    status.begin(phase.title)
    try:
        with open(0, encoding="utf-8", closefd=False) as stdin:
            job = typing.get_type_hints(phase.function)["job"].model_validate_json(decompressed(stdin.read()))
    except ValidationError as error:
        fields = abridge(".".join(map(str, one["loc"])) or "all" for one in error.errors())
        return f"This k3mesh cannot read the {phase.name} job ({fields}). Use the one that deployed it."
    try:
        with traced(phase.name):
            print(phase.run(job).to_json())
    except Failure as failure:
        return f"\nThe {phase.name} phase failed. {job.without_secrets(str(failure))}"
    return None
