"""Where the idle workers of one Pulumi run wait for a phase."""

import hashlib
import os
import socket
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress


def run_name(environment: Mapping[str, str]) -> str:
    """The same for all commands that one plugin process starts alike."""
    alike = os.getppid(), os.getcwd(), sys.executable, sorted(environment.items())
    return hashlib.sha256(ascii(alike).encode()).hexdigest()[:16]


def _folder() -> str:
    """Jobs hold secrets, so it must be ours alone. It is never removed, lest somebody make another in its place."""
    path = os.path.join(os.environ.get("TMPDIR") or "/tmp", f"k3mesh.{os.getuid()}")
    with suppress(FileExistsError):
        os.mkdir(path, 0o700)
    found = os.lstat(path)
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(path)
    return path


def connect(run: str) -> socket.socket | None:
    """To the oldest worker that is idle, which has logged in to the most hosts."""
    with suppress(OSError):
        folder = _folder()
        for name in sorted(name for name in os.listdir(folder) if name.startswith(run)):
            worker = socket.socket(socket.AF_UNIX)
            with suppress(OSError):
                worker.connect(os.path.join(folder, name))
                # Of two phases that call at once, it greets one.
                if worker.recv(1):
                    return worker
            worker.close()
    return None


@contextmanager
def listening(run: str) -> Iterator[socket.socket | None]:
    """None if the temporary folder has no place for it. Every phase then starts a worker of its own."""
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            path = os.path.join(_folder(), f"{run}.{os.getpid():07}")
            listener.bind(path)
        except OSError:
            yield None
            return
        try:
            listener.listen()
            yield listener
        finally:
            with suppress(FileNotFoundError):
                os.unlink(path)
