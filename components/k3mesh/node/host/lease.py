"""Which run may change the cluster. It lasts only while its holder's session lives and keeps renewing it."""

import fcntl
import json
import os
import time
from pathlib import Path
from typing import TypedDict

FILE = Path("/run/k3mesh-lease.json")
SECONDS = 40


class Lease(TypedDict):
    token: str
    holder: str
    process: int
    renewed: float


def take(token: str, holder: str) -> Lease | None:
    """Or renew it. Returns the lease of another, if there is one."""
    with os.fdopen(os.open(FILE, os.O_CREAT | os.O_RDWR, 0o600), "r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        lease: Lease | None = json.loads(file.read() or "null")
        if lease and lease["token"] != token and _is_alive(lease):
            return lease
        file.seek(0)
        file.truncate()
        json.dump(Lease(token=token, holder=holder, process=os.getpid(), renewed=time.monotonic()), file)
    return None


def _is_alive(lease: Lease) -> bool:
    return time.monotonic() - lease["renewed"] < SECONDS and Path("/proc", str(lease["process"])).exists()
