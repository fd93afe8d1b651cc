"""Which run may change the cluster. It lasts only while its holder's session lives and keeps renewing it."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypedDict

FILE = Path("/run/k3mesh-lease.json")
SECONDS = 40


class Lease(TypedDict):
    token: str
    holder: str
    process: int
    renewed: float


@contextmanager
def _locked() -> Iterator[tuple[IO[str], Lease | None]]:
    with os.fdopen(os.open(FILE, os.O_CREAT | os.O_RDWR, 0o600), "r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        lease = json.loads(file.read() or "null")
        file.seek(0)
        yield file, lease


def take(token: str, holder: str) -> Lease | None:
    """Or renew it. Returns the lease of another, if there is one."""
    with _locked() as (file, lease):
        if lease and lease["token"] != token and _is_alive(lease):
            return lease
        file.truncate()
        json.dump(Lease(token=token, holder=holder, process=os.getpid(), renewed=time.monotonic()), file)
    return None


def release() -> None:
    """If this session holds it."""
    if FILE.exists():
        with _locked() as (file, lease):
            if lease and lease["process"] == os.getpid():
                file.truncate()


def _is_alive(lease: Lease) -> bool:
    return time.monotonic() - lease["renewed"] < SECONDS and Path("/proc", str(lease["process"])).exists()
