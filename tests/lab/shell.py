"""Running programs, with failures that say what went wrong."""

import contextlib
import fcntl
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class LabError(Exception):
    """A failure whose message is fit to show to a user."""


def say(message):
    print(f"lab: {message}", file=sys.stderr, flush=True)


def call(*argv, check=True, input=None, timeout=None, label=None, **options):
    """Run a program and capture its text. A timeout or an interrupt ends its children too."""
    argv = [str(word) for word in argv]
    label = label or shlex.join(argv)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(argv, text=True, errors="replace", start_new_session=True, **pipes | options) as process:
        try:
            stdout, stderr = process.communicate(input, timeout)
        except BaseException as error:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            if isinstance(error, subprocess.TimeoutExpired):
                seen = ((error.stdout or b"") + (error.stderr or b"")).decode(errors="replace")
                raise LabError(f"{label} did not end within {timeout} s\n{seen}".strip()) from None
            raise
    if check and process.returncode:
        raise LabError(f"{label} exited with {process.returncode}\n{stdout or ''}{stderr or ''}".strip())
    return subprocess.CompletedProcess(label, process.returncode, stdout, stderr)


def write(path, content, mode=0o644):
    """Replace a file in one step, making its folders."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    draft.touch(0o600)
    draft.write_bytes(content.encode() if isinstance(content, str) else content)
    draft.chmod(mode)
    draft.replace(path)


@contextlib.contextmanager
def locked(path):
    """Hold a lock against other threads and processes."""
    with open(path, "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def try_lock(path):
    """Return an open file that holds the lock, or None if someone else has it."""
    file = open(path, "a")  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file
