"""Files between this machine and a host, and releases for hosts that cannot reach the mirror."""

import base64
import tempfile
import threading
from pathlib import Path

from k3mesh.node import download
from k3mesh.node.system import CHUNK, HostError
from k3mesh.phases.fleet import LONG_SECONDS, Fleet
from k3mesh.phases.report import HostFailure, progress


def upload(fleet: Fleet, name: str, source: Path, target: str) -> None:
    with source.open("rb") as file:
        while piece := file.read(CHUNK):
            offset = file.tell() - len(piece)
            fleet.call(
                name, "system.receive", within=600, path=target, offset=offset, data=base64.b64encode(piece).decode()
            )


def fetch(fleet: Fleet, name: str, source: str, target: Path) -> None:
    """`target` is private, and appears only once it is whole."""
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, "draft")
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            while piece := fleet.call(name, "system.send", within=600, path=source, offset=file.tell()):
                file.write(base64.b64decode(piece))
        draft.replace(target)


class Releases:
    def __init__(self, fleet: Fleet, mirror: str, version: str) -> None:
        self._fleet, self._mirror, self._version = fleet, mirror, version
        self._folder = tempfile.TemporaryDirectory(prefix="k3mesh-release-")
        self._checksums: dict[str, str] = {}
        self._downloading = threading.Lock()

    def stage(self, name: str, images: bool) -> None:
        version = self._version
        lacking = self._fleet.call(
            name, "release.stage", within=LONG_SECONDS, version=version, mirror=self._mirror, images=images
        )
        for file in lacking:
            progress(name, f"cannot reach the release, so {file['name']} goes by way of this machine")
            local = Path(self._folder.name, file["name"])
            try:
                with self._downloading:
                    if local.name not in self._checksums:
                        checksum = download.fetch(self._mirror, version, file["architecture"], local.name, local)
                        self._checksums[local.name] = checksum
            except HostError as error:
                raise HostFailure(name, f"{file['why']}. From this machine: {error} Set releaseMirror.") from None
            upload(self._fleet, name, local, file["path"])
            self._fleet.call(
                name, "release.accept", version=version, path=file["path"], checksum=self._checksums[local.name]
            )
