"""Runs one phase after another, so that a Pulumi run loads the code and logs in to each host only once."""

import gc
import json
import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from k3mesh.phases import sockets

_IDLE_SECONDS = 60
_LOOK_SECONDS = 0.1


@contextmanager
def _in_place_of(caller: socket.socket) -> Iterator[str]:
    """Takes on its streams, variables and signals, and yields the name of its phase."""
    _, streams, _, _ = socket.recv_fds(caller, 1, 3)
    said = caller.makefile("rb")
    if not (request := said.readline()).endswith(b"\n"):
        sys.exit(1)
    name, variables = json.loads(request)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environ.update(variables)
    ended = threading.Event()

    def follow() -> None:
        with said, suppress(OSError):
            while number := said.read(1):
                if not ended.is_set():
                    signal.pthread_kill(threading.main_thread().ident or 0, number[0])
        # It was killed, so the phase must not go on either.
        if not ended.is_set():
            os.killpg(0, signal.SIGKILL)

    threading.Thread(target=follow, daemon=True).start()
    try:
        yield name
    finally:
        ended.set()
    for key in variables:
        os.environ.pop(key, None)
    # Pulumi takes a command to last until nobody holds its streams.
    sys.stdout.flush()
    with open(os.devnull, "r+b") as nowhere:
        for number in range(3):
            os.dup2(nowhere.fileno(), number)


def _next_caller(listener: socket.socket, plugin: int) -> socket.socket | None:
    deadline = time.monotonic() + _IDLE_SECONDS
    with suppress(OSError):
        while time.monotonic() < deadline:
            if select.select([listener], [], [], _LOOK_SECONDS)[0]:
                caller, _ = listener.accept()
                caller.send(b"\n")
                return caller
            # Raises once Pulumi has ended.
            os.kill(plugin, 0)
    return None


def main(run: str, plugin: int) -> None:
    # Importing makes many objects and little garbage, and what is loaded stays to the end.
    gc.disable()
    from k3mesh.phases.running import run_phase
    from k3mesh.remote.idle_sessions import idle

    gc.freeze()
    gc.enable()
    caller: socket.socket | None = socket.socket(fileno=os.dup(0))
    with idle.keeping():
        while caller:
            with _in_place_of(caller) as name:
                succeeded = run_phase(name)
            if not succeeded:
                # Its threads may still be at work, so this process is of no use to another phase.
                caller.send(b"\1")
                return
            with sockets.listening(run) as listener:
                with caller:
                    caller.send(b"\0")
                caller = _next_caller(listener, plugin) if listener else None


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
