"""Run a user's own script."""

import os
import signal
import subprocess
import tempfile

from ..system import HostError, tail

_IN_MEMORY = "/run"


def run(script: str, stdin: str, seconds: float) -> str:
    """Returns what it printed. The script is in no command line, and in no file that has a name."""
    with (
        tempfile.TemporaryFile("w+", dir=_IN_MEMORY, encoding="utf-8") as source,
        # Files, since a daemon that the script leaves running would hold a pipe open.
        tempfile.TemporaryFile("w+", dir=_IN_MEMORY, errors="replace") as stdout,
        tempfile.TemporaryFile("w+", dir=_IN_MEMORY, errors="replace") as stderr,
    ):
        source.write(script)
        source.flush()
        argv = ["bash", "-euo", "pipefail", f"/proc/{os.getpid()}/fd/{source.fileno()}"]
        process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, start_new_session=True)
        try:
            process.communicate(stdin.encode(), seconds)
            fault = f"exited with {process.returncode}" if process.returncode else None
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            fault = f"was stopped after {seconds:.0f} s; for a HostCommand, raise timeout if it needs longer"
        stdout.seek(0)
        stderr.seek(0)
        if fault:
            raise HostError(f"the script {fault}. Its stderr ends:\n{tail(stderr.read(), 25)}")
        return stdout.read()
