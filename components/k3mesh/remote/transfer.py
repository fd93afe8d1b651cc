"""Files between this machine and a host."""

import base64
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from k3mesh.node import system
from k3mesh.node.system import CHUNK
from k3mesh.remote.fleet import Fleet


def upload(fleet: Fleet, name: str, source: Path, target: str) -> None:
    with source.open("rb") as file:
        while piece := file.read(CHUNK):
            offset = file.tell() - len(piece)
            fleet.call_within(600, name, system.receive, target, offset, base64.b64encode(piece).decode())


def fetch(fleet: Fleet, name: str, source: str, file: IO[bytes]) -> None:
    while piece := fleet.call_within(600, name, system.send, path=source, offset=file.tell()):
        file.write(base64.b64decode(piece))


@contextmanager
def private_file(target: Path) -> Iterator[IO[bytes]]:
    """It appears only once it is whole."""
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, "draft")
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            yield file
        draft.replace(target)
