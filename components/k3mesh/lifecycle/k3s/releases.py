"""Stage a k3s release on a host, by way of this machine if the host cannot reach the mirror."""

import tempfile
import threading
from pathlib import Path

from k3mesh.node.k3s import download, release
from k3mesh.node.system import HostError
from k3mesh.remote.fleet import LONG_SECONDS, Fleet
from k3mesh.remote.report import HostFailure, progress
from k3mesh.remote.transfer import upload


class Releases:
    def __init__(self, fleet: Fleet, mirror: str, version: str) -> None:
        self._fleet, self._mirror, self._version = fleet, mirror, version
        self._folder = tempfile.TemporaryDirectory(prefix="k3mesh-release-")
        self._checksums: dict[str, str] = {}
        self._downloading = threading.Lock()

    def stage(self, name: str, images: bool) -> None:
        version = self._version
        lacking = self._fleet.call_within(LONG_SECONDS, name, release.stage, version, self._mirror, images)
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
            self._fleet.call(name, release.accept, version, file["path"], self._checksums[local.name])
