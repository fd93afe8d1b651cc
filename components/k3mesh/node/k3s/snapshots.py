"""etcd snapshots on this server."""

import re
from typing import TypedDict

from ..system import HostError, exclusive, load, run, store, tail
from .control import DATABASE
from .release import BINARY

FOLDER = DATABASE / "snapshots"


class File(TypedDict):
    name: str
    path: str
    size: int
    time: float


def listed() -> list[File]:
    files = [(path, path.stat()) for path in FOLDER.glob("*") if path.is_file()]
    return [{"name": path.name, "path": str(path), "size": stat.st_size, "time": stat.st_mtime} for path, stat in files]


def save(name: str, upload: bool) -> File:
    """With `upload`, the bucket of k3s's config must get it too."""
    with exclusive():
        snapshot, copies, said = _try_to_save(name, upload)
        if upload and not snapshot:
            # With a bucket that it cannot use, k3s writes no local file either.
            snapshot, _, _ = _try_to_save(name, upload=False)
    if not snapshot:
        raise HostError(f"k3s saved no snapshot. See journalctl -u k3s there. It said:\n{tail(said)}")
    if upload and copies < 2:
        text = f"the snapshot {snapshot['name']} is on its disk, but not in the bucket."
        raise HostError(f"{text} Check backups.s3 and its two keys, and see journalctl -u k3s. It said:\n{tail(said)}")
    return snapshot


def prove_upload(settings: str) -> File | None:
    """None if an upload with the settings of this digest has succeeded here before."""
    if load("k3s").get("uploaded_with") == settings:
        return None
    snapshot = save("upload-check", upload=True)
    with exclusive():
        store("k3s", uploaded_with=settings)
    return snapshot


def delete(name: str) -> None:
    with exclusive():
        for folder in (FOLDER, FOLDER.with_name(".metadata")):
            (folder / name).unlink(missing_ok=True)


def _try_to_save(name: str, upload: bool) -> tuple[File | None, int, str]:
    """k3s exits with 0 when the disk or the upload fails. Only its words, once for each copy, mean success."""
    argv = [str(BINARY), "etcd-snapshot", "save", "--name", name, *([] if upload else ["--etcd-s3=false"])]
    done = run(*argv, check=False, seconds=600)
    said = done.stdout + done.stderr
    saved = re.findall(r"Snapshot (\S+) saved\.", said)
    return next((file for file in listed() if file["name"] in saved and file["size"]), None), len(saved), said
