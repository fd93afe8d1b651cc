"""etcd snapshots on this server, and the reset that makes it the only member."""

import shutil
import time
from pathlib import Path
from typing import Any

from .k3s import DATA, DATABASE, JOIN_CONFIG
from .release import BINARY
from .system import HostError, exclusive, read, run, write

FOLDER = DATABASE / "snapshots"


def listed() -> list[dict[str, Any]]:
    files = [(path, path.stat()) for path in FOLDER.glob("*") if path.is_file()]
    return [{"name": path.name, "path": str(path), "size": stat.st_size, "time": stat.st_mtime} for path, stat in files]


def save(name: str) -> dict[str, Any]:
    with exclusive():
        run(str(BINARY), "etcd-snapshot", "save", "--name", name, seconds=600)
    return max((snapshot for snapshot in listed() if snapshot["name"].startswith(f"{name}-")), key=lambda s: s["time"])


def reset(snapshot: str | None) -> str | None:
    """With k3s stopped. Keeps the data unless given a snapshot. Returns where a copy of the old data is."""
    etcd, copy = DATABASE / "etcd", DATA / "server" / time.strftime("db-before-%Y%m%d-%H%M%S")
    with exclusive():
        if etcd.exists():
            copy.mkdir(mode=0o700)
            run("cp", "-a", str(etcd), str(copy), seconds=600)
        # k3s refuses to reset while it has a server to join, and to reset twice in a row.
        joining = read(JOIN_CONFIG) or ""
        write(JOIN_CONFIG, "".join(line for line in joining.splitlines(True) if not line.startswith("server:")))
        (DATABASE / "reset-flag").unlink(missing_ok=True)
        restoring = [f"--cluster-reset-restore-path={snapshot}", "--etcd-s3=false"] if snapshot else []
        try:
            run(str(BINARY), "server", "--cluster-reset", *restoring, seconds=900)
        except HostError:
            # k3s moves the data away before it reads the snapshot.
            shutil.rmtree(etcd, ignore_errors=True)
            if copy.exists():
                (copy / etcd.name).rename(etcd)
                copy.rmdir()
            raise
        finally:
            write(JOIN_CONFIG, joining)
            if snapshot:
                Path(snapshot).unlink()
        return str(copy) if copy.exists() else None


def condemn(condemned: bool) -> None:
    """A tombstone keeps this member from starting again, through reboots and through `pulumi up`."""
    tombstone = DATABASE / "etcd/tombstone"
    with exclusive():
        if condemned:
            tombstone.touch()
        else:
            tombstone.unlink(missing_ok=True)
