"""`python -m k3mesh.phases NAME`: a job on stdin, progress on stderr, the outcome on stdout."""

import importlib
import signal
import sys
import typing

from k3mesh.phases.report import Failure


def main(name: str) -> int:
    # Unwind, so that the folder with the SSH keys is removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped. The next pulumi up resumes."))
    phase = importlib.import_module(f"k3mesh.phases.{name}").run
    job = typing.get_type_hints(phase)["job"].model_validate_json(sys.stdin.read())
    try:
        print(phase(job).to_json())
    except Failure as failure:
        print(f"\nThe {name} phase failed. {job.without_secrets(str(failure))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. The next pulumi up resumes.", file=sys.stderr)
        return 1
    return 0


sys.exit(main(sys.argv[1]))
