"""A private ssh-agent, so that the stack's SSH keys are never in a file."""

import os
import socket
import socketserver
import struct
import subprocess
import tempfile
import threading
from contextlib import ExitStack, suppress
from io import BufferedIOBase
from pathlib import Path
from typing import IO, cast

from k3mesh.remote.keys import as_file, public_key
from k3mesh.remote.report import Failure

# Its stdin closes however we end, SIGKILL included. The agent and the folder then go too.
_KEEPER = """
trap 'kill $agent; rm -rf "$0"' EXIT
trap exit HUP INT TERM
ssh-agent -D -a "$0/agent" &
agent=$!
exec >/dev/null
read -r _
"""
_FAILURE, _LIST, _LISTED, _SIGN = b"\5", b"\13", b"\14", b"\15"


class KeyAgent:
    """It starts with the first key. `folder` is private, holds no secret, and lasts until `close`."""

    def __init__(self) -> None:
        self._closing, self._lock = ExitStack(), threading.Lock()
        self.folder = Path(self._closing.enter_context(tempfile.TemporaryDirectory(prefix="k3mesh-")))
        self.socket = self.folder / "agent"
        self.joint_socket = self.folder / "joint"
        """Offers the operator's own agent too, since ssh takes only one and a jump host may need either."""
        self._public: dict[str, Path] = {}

    def hold(self, key: str) -> Path:
        """Returns the file of its public half, by which ssh picks it."""
        with self._lock:
            if key not in self._public:
                if not self.socket.exists():
                    self._start()
                environment = os.environ | {"SSH_AUTH_SOCK": str(self.socket)}
                added = subprocess.run(
                    ["ssh-add", "-"], input=as_file(key), env=environment, capture_output=True, text=True
                )
                if added.returncode:
                    raise Failure(f"ssh-add refused the stack's SSH key: {added.stderr.strip()}")
                file = self.folder / f"key_{len(self._public)}.pub"
                file.write_text(public_key(key))
                self._public[key] = file
            return self._public[key]

    def _start(self) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        argv = ["/bin/sh", "-c", _KEEPER, str(self.folder)]
        keeper = self._closing.enter_context(subprocess.Popen(argv, start_new_session=True, **pipes))  # type: ignore[call-overload]
        # The agent names its socket once it listens.
        said = cast(IO[bytes], keeper.stdout).readline().decode(errors="replace")
        if not self.socket.exists():
            raise Failure(f"ssh-agent did not start ({said.strip()}). Install the OpenSSH client, or shorten TMPDIR.")
        joint = self._closing.enter_context(_JointAgent(self.joint_socket, self.socket))
        threading.Thread(target=joint.serve_forever, args=(0.05,), daemon=True).start()
        self._closing.callback(joint.shutdown)

    def close(self) -> None:
        self._closing.close()


class _JointAgent(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, path: Path, ours: Path) -> None:
        super().__init__(str(path), _Conversation)
        self.agents = [str(ours), os.environ.get("SSH_AUTH_SOCK", "")]


class _Conversation(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        with ExitStack() as connections, suppress(OSError):
            agents: list[BufferedIOBase] = []
            for path in filter(None, cast(_JointAgent, self.server).agents):
                with suppress(OSError):
                    connection = connections.enter_context(socket.socket(socket.AF_UNIX))
                    connection.connect(path)
                    agents.append(connections.enter_context(connection.makefile("rwb")))
            while request := _receive(self.rfile):
                _send(self.wfile, _joint_answer(request, agents))


def _joint_answer(request: bytes, agents: list[BufferedIOBase]) -> bytes:
    answers = (_receive(_send(agent, request)) or _FAILURE for agent in agents)
    if request == _LIST:
        lists = [answer for answer in answers if answer.startswith(_LISTED)]
        count = sum(struct.unpack_from("!I", listed, 1)[0] for listed in lists)
        return _LISTED + struct.pack("!I", count) + b"".join(listed[5:] for listed in lists)
    # The first that has the key signs. Anything else, such as the binding to a session, is for all to hear.
    heard = answers if request.startswith(_SIGN) else list(answers)
    return next((answer for answer in heard if answer != _FAILURE), _FAILURE)


def _send(stream: BufferedIOBase, message: bytes) -> BufferedIOBase:
    stream.write(struct.pack("!I", len(message)) + message)
    stream.flush()
    return stream


def _receive(stream: BufferedIOBase) -> bytes:
    return stream.read(int.from_bytes(stream.read(4)))
