"""One SSH connection to a host, with the node program answering at its far end."""

import json
import shlex
import subprocess
import tempfile
import threading
from contextlib import suppress
from enum import Enum
from typing import IO, Any, cast

from k3mesh.node.serve import PAUSE, REPLY
from k3mesh.render.node_program import node_sources

_RESUME_SECONDS = 3
_NO_PYTHON, _NO_SUDO, _OLD_PYTHON = 97, 98, 99
# Imports the node program from the first line of stdin, so that nothing is written to the host.
_BOOTSTRAP = f"""
import __future__, importlib.machinery, json, sys
sys.version_info >= (3, 9) or sys.exit({_OLD_PYTHON})
sources = json.loads(sys.stdin.readline())
class Importer:
    def find_spec(self, name, *_):
        top, *steps = name.split(".")
        if top == "k3mesh_node":
            package = "/".join([*steps, "__init__"])
            path = package if package in sources else "/".join(steps)
            return importlib.machinery.ModuleSpec(name, self, origin=path, is_package=path == package)
    def create_module(self, spec): pass
    def exec_module(self, module):
        path = module.__spec__.origin
        lazy_annotations = __future__.annotations.compiler_flag
        exec(compile(sources[path], "node/" + path + ".py", "exec", lazy_annotations), module.__dict__)
sys.meta_path.append(Importer())
import k3mesh_node.serve
k3mesh_node.serve.serve()
"""
_AS_ROOT = (
    f"command -v python3 >/dev/null || exit {_NO_PYTHON}; "
    f'if [ "$(id -u)" = 0 ]; then sudo=; else sudo="sudo -n"; $sudo true || exit {_NO_SUDO}; fi; '
    'exec $sudo python3 -I -B -c "$0" "${SSH_CONNECTION##* }"'
)
_REMOTE_COMMAND = shlex.join(["sh", "-c", _AS_ROOT, _BOOTSTRAP])


class Fault(Enum):
    UNREACHABLE = "unreachable"
    DROPPED = "dropped"
    HUNG = "accepts the connection, and says nothing"
    HOST_KEY = "host key"
    LOGIN = "login"
    NO_SUDO = "sudo"
    NO_PYTHON = "python3"


AFTER_CONNECTING = (Fault.LOGIN, Fault.NO_SUDO, Fault.NO_PYTHON)
SILENCE = (Fault.UNREACHABLE, Fault.DROPPED, Fault.HUNG)
_FAULT_BY_STATUS = {_NO_PYTHON: Fault.NO_PYTHON, _OLD_PYTHON: Fault.NO_PYTHON, _NO_SUDO: Fault.NO_SUDO}
# ssh exits with 255 whatever went wrong; only its words tell the causes apart.
_FAULT_BY_WORDS = {
    "Host key verification failed": Fault.HOST_KEY,
    "no matching host key type": Fault.HOST_KEY,
    "Permission denied": Fault.LOGIN,
    "Too many authentication failures": Fault.LOGIN,
    "timed out": Fault.UNREACHABLE,
    "stdio forwarding failed": Fault.UNREACHABLE,
    "Connection reset": Fault.DROPPED,
    "Connection closed": Fault.DROPPED,
}


def fault_of(status: int, said: str) -> Fault:
    """From how ssh ended. A status below 0 is our own deadline."""
    by_words = (fault for words, fault in _FAULT_BY_WORDS.items() if words in said)
    fault = _FAULT_BY_STATUS.get(status) or next(by_words, Fault.UNREACHABLE)
    # Through a jump host, a dead machine also times out at the banner.
    hung = status < 0 or ("banner exchange" in said and "UNKNOWN" not in said)
    return Fault.HUNG if hung and fault is Fault.UNREACHABLE else fault


class SessionError(Exception):
    def __init__(self, fault: Fault, said: str) -> None:
        super().__init__(said)
        self.fault = fault


class Session:
    def __init__(self, ssh: list[str], login_seconds: float) -> None:
        self._stderr = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 - closed with the session
        self._process = subprocess.Popen(
            [ssh[0], "-T", *ssh[1:], _REMOTE_COMMAND],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            encoding="utf-8",
            errors="replace",
        )
        self._to_host, self._from_host = cast(IO[str], self._process.stdin), cast(IO[str], self._process.stdout)
        self.exchange(node_sources(), login_seconds)

    def exchange(self, request: object, seconds: float) -> dict[str, Any]:
        deadline = threading.Timer(seconds, self._process.kill)
        deadline.daemon = True
        deadline.start()
        self._reading = True
        try:
            with suppress(BrokenPipeError):
                self._to_host.write(json.dumps(request) + "\n")
                self._to_host.flush()
            for line in self._from_host:
                if line.startswith(REPLY):
                    return cast(dict[str, Any], json.loads(line.removeprefix(REPLY)))
            raise self._why_it_ended(seconds)
        finally:
            self._reading = False
            deadline.cancel()

    def pause(self) -> bool:
        """Has the host let go of what this session holds. It waits for no answer, since the host may be dead."""
        try:
            self._to_host.write(PAUSE)
            self._to_host.flush()
        except OSError:
            return False
        return True

    def resume(self) -> bool:
        """Whether it is as good as a new one. If not, it is closed."""
        with suppress(SessionError):
            if self.exchange({"verb": "serve.is_current", "args": {}}, _RESUME_SECONDS).get("result"):
                return True
            self.close()
        return False

    def _why_it_ended(self, seconds: float) -> SessionError:
        status = self._process.wait()
        self._stderr.seek(0)
        said, self._reading = self._stderr.read(), False
        self.close()
        last_lines = " ".join(said.strip().splitlines()[-2:])
        return SessionError(
            fault_of(status, said),
            f"no answer in {seconds:.0f} s" if status < 0 else last_lines or f"exit status {status}",
        )

    def close(self) -> None:
        """The host finishes the verb that it is in, and then finds its stdin closed."""
        self._process.terminate()
        self._process.wait()
        # A thread that is still reading closes them when it sees the end.
        if not self._reading:
            for stream in (self._to_host, self._from_host, self._stderr):
                with suppress(OSError):
                    stream.close()
