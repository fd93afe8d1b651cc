"""Have HAProxy deprioritise a server, as if it were slow. It keeps its sessions, and still serves if no other can."""

import atexit
import time
from contextlib import suppress

from .holder import ask, statistics

# Watches never end, so this is how long a request under way has to finish.
_FINISH_SECONDS = 3


def deprioritise(socket_path: str, frontend: str, server: str) -> None:
    """Until `reinstate`, or until the operator's session ends."""
    atexit.register(reinstate, socket_path, frontend, server)
    ask(socket_path, f"set server {frontend}_pulse/{server} state maint")
    deadline = time.monotonic() + _FINISH_SECONDS
    while time.monotonic() < deadline and _sessions(socket_path, frontend, server):
        time.sleep(0.1)


def reinstate(socket_path: str, frontend: str, server: str) -> None:
    with suppress(OSError):
        ask(socket_path, f"set server {frontend}_pulse/{server} state ready")


def reinstate_all(socket_path: str) -> None:
    """After a session that was killed, or whose operator vanished without hanging up."""
    with suppress(OSError):
        for row in statistics(socket_path):
            if row["# pxname"].endswith("_pulse") and row["status"] == "MAINT":
                reinstate(socket_path, row["# pxname"].removesuffix("_pulse"), row["svname"])


def _sessions(socket_path: str, frontend: str, server: str) -> int:
    rows = (row for row in statistics(socket_path) if row["svname"] == server)
    return sum(int(row["scur"]) for row in rows if row["# pxname"].startswith(f"{frontend}_"))
