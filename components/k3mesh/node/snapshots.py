"""etcd snapshots on this server, and the reset that makes it the only member."""

import time
from pathlib import Path
from typing import Any

from .k3s import DATA, DATABASE, JOIN_CONFIG
from .release import BINARY
from .system import exclusive, read, run, write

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
    with exclusive():
        copy = None
        if (DATABASE / "etcd").exists():
            copy = DATA / "server" / time.strftime("db-before-%Y%m%d-%H%M%S")
            copy.mkdir(mode=0o700)
            run("cp", "-a", str(DATABASE / "etcd"), str(copy), seconds=600)
        # k3s refuses to reset while it has a server to join, and to reset twice in a row.
        joining = read(JOIN_CONFIG) or ""
        write(JOIN_CONFIG, "".join(line for line in joining.splitlines(True) if not line.startswith("server:")))
        (DATABASE / "reset-flag").unlink(missing_ok=True)
        restoring = [f"--cluster-reset-restore-path={snapshot}", "--etcd-s3=false"] if snapshot else []
        run(str(BINARY), "server", "--cluster-reset", *restoring, seconds=900)
        if snapshot:
            Path(snapshot).unlink()
        return str(copy) if copy else None
