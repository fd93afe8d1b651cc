"""`python -m k3mesh.phases NAME`: a job on stdin, progress on stderr, the outcome on stdout.

This process only hands them to a worker and waits, so it imports little.
"""

import json
import os
import signal
import socket
import sys
from contextlib import suppress

from k3mesh.phases import sockets


def _start_worker(run: str, environment: dict[str, str]) -> socket.socket:
    ours, theirs = socket.socketpair()
    with theirs:
        os.posix_spawn(
            sys.executable,
            [sys.executable, "-m", "k3mesh.phases.worker", run, str(os.getppid())],
            environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)],
            # Pulumi ends by killing its plugins' groups, which would leave the worker no time to clean up.
            setpgroup=0,
        )
    return ours


def main(name: str) -> int:
    own = {key: value for key, value in os.environ.items() if key.startswith(("PULUMI_COMMAND_STD", "K3MESH_FOLLOWS_"))}
    shared = {key: value for key, value in os.environ.items() if key not in own}
    run = sockets.run_name(shared)
    worker = sockets.connect(run) or _start_worker(run, shared)

    def pass_on(number: int, _: object) -> None:
        with suppress(OSError):
            worker.send(bytes([number]))

    with worker, suppress(OSError):
        socket.send_fds(worker, [b"\n"], [0, 1, 2])
        worker.sendall(json.dumps([name, own]).encode() + b"\n")
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, pass_on)
        if status := worker.recv(1):
            return status[0]
    print(f"The {name} phase ended unexpectedly. The next pulumi up resumes.", file=sys.stderr)
    return 1


sys.exit(main(sys.argv[1]))
