"""The release mirror: k3s downloads laid out as on GitHub, made on demand for any well-formed version."""

import hashlib
import importlib
import json
import platform
import re
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tests.lab.segments import MIRROR_URL
from tests.lab.shell import call, write
from tests.lab.toolchain import bundle

VERSION = r"v\d+\.\d+\.\d+(?:-rc\d+)?\+k3s\d+"
ARCHITECTURE = "arm64" if platform.machine() == "aarch64" else "amd64"
BINARY = "k3s-arm64" if ARCHITECTURE == "arm64" else "k3s"
CHECKSUMS = f"sha256sum-{ARCHITECTURE}.txt"
IMAGES = f"k3s-airgap-images-{ARCHITECTURE}.tar"


def real_k3s():
    """The path and release of a k3s on PATH, or None."""
    path = shutil.which("k3s")
    return path and {"path": path, "version": re.search(VERSION, call(path, "--version").stdout)[0]}


class Mirror:
    """The mirror's switches. They are files, so they work from any process."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def create(self):
        write(self.folder / "real.json", json.dumps(real_k3s()))

    @property
    def real(self):
        return json.loads((self.folder / "real.json").read_text())

    def corrupt(self, version):
        """Serve a binary that does not match its checksum."""
        write(self._switch(version), "corrupt")

    def serve_broken(self, version):
        """Serve a binary that has the right checksum and reports its version, but fails to start."""
        write(self._switch(version), "broken")

    def restore(self, version):
        self._switch(version).unlink(missing_ok=True)

    def _switch(self, version):
        return self.folder / f"{version}.switch"

    def release(self, version):
        """The folder of a release's files."""
        switch = self._switch(version)
        condition = switch.read_text() if switch.exists() else "sound"
        folder = self.folder / version / condition
        if not (folder / CHECKSUMS).exists():
            folder.mkdir(parents=True, exist_ok=True)
            self._publish(version, condition, folder)
        return folder

    def _publish(self, version, condition, folder):
        if self.real and self.real["version"] == version and condition != "broken":
            shutil.copy(self.real["path"], folder / BINARY)
        else:
            stand_in = importlib.import_module("tests.lab.k3s.build")
            stand_in.build(version, folder / BINARY, **({"broken": True} if condition == "broken" else {}))
        for suffix in ("", ".zst"):
            shutil.copy(bundle.bundle() / f"images/busybox.tar{suffix}", folder / f"{IMAGES}{suffix}")
        sums = [f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in sorted(folder.iterdir())]
        if condition == "corrupt":
            with (folder / BINARY).open("ab") as binary:
                binary.write(b"\n")
        write(folder / CHECKSUMS, "".join(sums))


def serve(mirror):
    publishing = threading.Lock()

    class Handler(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            match = re.fullmatch(rf"/({VERSION})/(\w[\w.-]*)", unquote(urlsplit(path).path))
            if not match:
                return str(mirror.folder / "not-found")
            with publishing:
                return str(mirror.release(match[1]) / match[2])

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    address = urlsplit(MIRROR_URL)
    Server((address.hostname, address.port), Handler).serve_forever()
