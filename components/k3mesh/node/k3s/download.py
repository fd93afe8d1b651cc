"""Fetch one file of a k3s release, verified. Runs on hosts, and on the operator's machine for hosts that cannot."""

import hashlib
import http.client
import shutil
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

from ..system import HostError

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_SECONDS = 15


class UnreachableError(HostError):
    """The mirror did not answer from here. From elsewhere it might."""


def binary_name(architecture: str) -> str:
    return "k3s" if architecture == "amd64" else f"k3s-{architecture}"


def images_name(architecture: str) -> str:
    return f"k3s-airgap-images-{architecture}.tar.zst"


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(2**20):
            digest.update(piece)
    return digest.hexdigest()


def _save(url: str, target: Path) -> None:
    try:
        with urllib.request.urlopen(url, timeout=_SECONDS) as response, target.open("wb") as file:
            shutil.copyfileobj(response, file)
    except (OSError, http.client.HTTPException) as error:
        if isinstance(error, urllib.error.HTTPError) and error.code == 404:
            raise HostError(f"{url} does not exist. Check version and releaseMirror.") from None
        raise UnreachableError(f"could not download {url}: {error}") from None


def fetch(mirror: str, version: str, architecture: str, name: str, target: Path) -> str:
    """Returns the file's checksum."""
    folder = f"{mirror}/{urllib.parse.quote(version)}"
    _save(f"{folder}/sha256sum-{architecture}.txt", target)
    # The whole name must match: k3s is a prefix of the others.
    rows = [line.split() for line in target.read_text(errors="replace").splitlines()]
    expected = next((row[0] for row in rows if row[1:] == [name]), None)
    if expected is None:
        raise HostError(f"{folder}/sha256sum-{architecture}.txt has no checksum for {name}. Check releaseMirror.")
    _save(f"{folder}/{name}", target)
    if (found := sha256(target)) != expected:
        target.unlink()
        raise HostError(f"{folder}/{name} has the checksum {found}, not {expected}. It was not used: check the mirror.")
    return expected
