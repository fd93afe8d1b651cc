"""Stage a k3s release beside the running one, and switch to it by a rename."""

import platform
import shutil
from pathlib import Path
from typing import TypedDict

from ..host import selinux
from ..host.systems import this_system
from ..system import HostError, exclusive, load, relabel, run, store
from . import download

BINARY = Path("/usr/local/bin/k3s")
IMAGES = Path("/var/lib/rancher/k3s/agent/images")
# Not under /var, which hardened hosts mount noexec: a release is run before it is accepted.
STAGE = Path("/usr/local/lib/k3mesh/releases")
LINKS = (BINARY.with_name("kubectl"), BINARY.with_name("crictl"))


class Download(TypedDict):
    """A file that this host could not fetch."""

    name: str
    architecture: str
    path: str
    why: str


def version_of(binary: Path) -> str | None:
    try:
        words = run(str(binary), "--version", check=False).stdout.split()
    except OSError:
        return None
    # k3s starts the line with the name of its own file.
    return words[2] if words[1:2] == ["version"] else None


def _architecture() -> str:
    return download.ARCHITECTURES[platform.machine()]


def _wanted(version: str, images: bool) -> list[str]:
    names = [] if is_installed(version) else [download.binary_name(_architecture())]
    archive = download.images_name(_architecture())
    if images and (load("release").get("images") != version or not (IMAGES / archive).exists()):
        names.append(archive)
    return names


def is_installed(version: str) -> bool:
    """By checksum, so that an edited binary counts as missing."""
    state = load("release")
    return state.get("version") == version and BINARY.exists() and download.sha256(BINARY) == state["sha256"]


def binary_of(version: str) -> Path:
    """Installed or staged."""
    return BINARY if is_installed(version) else STAGE / version / download.binary_name(_architecture())


def is_current(version: str, images: bool) -> bool:
    return not _wanted(version, images)


def stage(version: str, mirror: str, images: bool) -> list[Download]:
    """Returns what the operator's machine must bring."""
    lacking: list[Download] = []
    with exclusive():
        if this_system().has_selinux():
            selinux.install_k3s_policy()
        (STAGE / version).mkdir(parents=True, exist_ok=True)
        for name in (name for name in _wanted(version, images) if not (STAGE / version / name).exists()):
            draft = STAGE / version / f"{name}.part"
            try:
                checksum = download.fetch(mirror, version, _architecture(), name, draft)
            except download.UnreachableError as error:
                lacking.append({"name": name, "architecture": _architecture(), "path": str(draft), "why": str(error)})
            else:
                accept(version, str(draft), checksum)
    return lacking


def accept(version: str, path: str, checksum: str) -> None:
    draft = Path(path)
    if download.sha256(draft) != checksum:
        raise HostError(f"{path} does not have its checksum. Run pulumi up again.")
    if draft.stem == download.binary_name(_architecture()):
        draft.chmod(0o755)
        if (found := version_of(draft)) != version:
            raise HostError(f"the k3s binary served as {version} says it is {found or 'nothing'}. Check releaseMirror.")
    draft.replace(draft.with_suffix(""))


def switch(version: str, images: bool) -> None:
    for name in _wanted(version, images):
        is_binary = name == download.binary_name(_architecture())
        target = BINARY if is_binary else IMAGES / name
        target.parent.mkdir(parents=True, exist_ok=True)
        # The stage may be on another file system; the last step must be a rename.
        draft = Path(shutil.copy(STAGE / version / name, target.with_name(f".{target.name}.new")))
        run("sync", str(draft))
        draft.replace(target)
        relabel(target)
        store(
            "release", **({"version": version, "sha256": download.sha256(target)} if is_binary else {"images": version})
        )
    for link in (link for link in LINKS if not shutil.which(link.name) and not link.is_symlink()):
        link.symlink_to(BINARY.name)
    shutil.rmtree(STAGE, ignore_errors=True)
