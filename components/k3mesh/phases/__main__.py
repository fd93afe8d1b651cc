"""`python -m k3mesh.phases NAME`: a job on stdin, progress on stderr, the outcome on stdout."""

import gc
import signal
import sys
import typing

from pydantic import ValidationError

from k3mesh.phases.procedure import PHASES
from k3mesh.plan.record import NewerFormat
from k3mesh.remote.report import Failure, status
from k3mesh.remote.trace import traced
from k3mesh.spec.problems import abridge


def main(name: str) -> int:
    # Unwind, so that a server that was deprioritised for a restart is reinstated.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped. The next pulumi up resumes."))
    if name not in PHASES:
        print(f"This k3mesh has no phase {name}. Use the one that deployed the stack.", file=sys.stderr)
        return 1
    status.title = PHASES[name].title
    status.say()
    try:
        job = typing.get_type_hints(PHASES[name].function)["job"].model_validate_json(sys.stdin.read())
    except ValidationError as error:
        fields = abridge(".".join(map(str, one["loc"])) or "all" for one in error.errors())
        print(f"This k3mesh cannot read the {name} job ({fields}). Use the one that deployed it.", file=sys.stderr)
        return 1
    # What is loaded stays to the end, so the collector need not look at it again.
    gc.freeze()
    try:
        with traced(name):
            print(PHASES[name].run(job).to_json())
    except Failure as failure:
        print(f"\nThe {name} phase failed. {job.without_secrets(str(failure))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. The next pulumi up resumes.", file=sys.stderr)
        return 1
    return 0


try:
    sys.exit(main(sys.argv[1]))
except NewerFormat as newer:
    sys.exit(str(newer))
