"""Downloads from a mirror on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from k3mesh.node.k3s import download
from k3mesh.node.system import HostError

FOLDER = "/releases/v1.36.2%2Bk3s1"
NAMES = {"amd64": ["k3s-airgap-images-amd64.tar.zst", "k3s"], "arm64": ["k3s-airgap-images-arm64.tar.zst", "k3s-arm64"]}


def checksum(name):
    return hashlib.sha256(name.encode()).hexdigest()


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        answer = self.server.files.get(self.path, 404)
        if isinstance(answer, int):
            self.send_error(answer)
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(answer.encode())


@pytest.fixture
def mirror():
    """Each file holds its own name."""
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.files = {f"{FOLDER}/{name}": name for names in NAMES.values() for name in names}
        for architecture, names in NAMES.items():
            listing = "".join(f"{checksum(name)}  {name}\n" for name in names)
            server.files[f"{FOLDER}/sha256sum-{architecture}.txt"] = listing
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server
        server.shutdown()


def fetch(mirror, target, architecture="amd64", name="k3s"):
    url = f"http://127.0.0.1:{mirror.server_port}/releases"
    return download.fetch(url, "v1.36.2+k3s1", architecture, name, target)


@pytest.mark.parametrize(("machine", "architecture"), [("x86_64", "amd64"), ("aarch64", "arm64")])
def test_each_architecture_gets_its_own_files(mirror, tmp_path, machine, architecture):
    assert download.ARCHITECTURES[machine] == architecture
    assert [download.images_name(architecture), download.binary_name(architecture)] == NAMES[architecture]
    for name in NAMES[architecture]:
        assert fetch(mirror, tmp_path / "file", architecture, name) == checksum(name)
        assert (tmp_path / "file").read_text() == name


def test_a_wrong_file_is_not_kept(mirror, tmp_path):
    mirror.files[f"{FOLDER}/k3s"] = "k3"
    with pytest.raises(HostError, match=f"has the checksum {checksum('k3')}, not {checksum('k3s')}"):
        fetch(mirror, tmp_path / "file")
    assert not (tmp_path / "file").exists()


@pytest.mark.parametrize(
    ("name", "answer", "kind", "words"),
    [
        ("sha256sum-amd64.txt", f"{checksum('k3s')}  k3s-arm64\n", HostError, "has no checksum for k3s"),
        ("sha256sum-amd64.txt", "<html>Sign in</html>", HostError, "has no checksum for k3s"),
        ("sha256sum-amd64.txt", 404, HostError, "Check version and releaseMirror"),
        ("k3s", 503, download.UnreachableError, "could not download .*/k3s: .*503"),
    ],
)
def test_only_a_failing_mirror_is_worth_trying_from_elsewhere(mirror, tmp_path, name, answer, kind, words):
    mirror.files[f"{FOLDER}/{name}"] = answer
    with pytest.raises(HostError, match=words) as failed:
        fetch(mirror, tmp_path / "file")
    assert failed.type is kind
