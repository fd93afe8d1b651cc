"""Have the user's command route the floating address to this host."""

import os
import signal
import subprocess
import tempfile

from .floating_ip import FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS, REST_SECONDS

SECONDS = 30


class MoveCommand:
    """As `Reconciler`. A command cannot be asked where the address is, so it is simply run again."""

    def __init__(self, line: str, address: str, node: str) -> None:
        self._line, self._address = line, address
        self._environment = {"HOME": "/root", **os.environ, "K3MESH_ADDRESS": address, "K3MESH_NODE": node}
        self._pause = FIRST_RETRY_SECONDS
        self.routed_to: dict[str, int | None] = {}
        self.error: str | None = None

    def step(self, can_serve: bool) -> float:
        """Never without a backend: this may be the cut-off half of a split."""
        if not can_serve:
            return REST_SECONDS
        self.error = self._fault()
        self.routed_to = {} if self.error else {self._address: None}
        pause = self._pause if self.error else REST_SECONDS
        self._pause = min(2 * pause, LONGEST_RETRY_SECONDS) if self.error else FIRST_RETRY_SECONDS
        return pause

    def _fault(self) -> str | None:
        # A file, since a child that outlives the command would hold a pipe open.
        with tempfile.TemporaryFile("w+", errors="replace") as stderr:
            process = subprocess.Popen(
                self._line,
                shell=True,
                env=self._environment,
                start_new_session=True,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
            )
            try:
                status = process.wait(SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                return f"timeout: it was stopped after {SECONDS} s"
            stderr.seek(0)
            return f"exit status {status}: {' '.join(stderr.read()[-300:].split())}" if status else None
