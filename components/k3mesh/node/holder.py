"""A balancer's own view: whether it holds the address, and what HAProxy and Hetzner last said."""

import csv
import json
import socket
from pathlib import Path
from typing import Any

ASSIGNMENT = Path("/run/k3mesh/floating-ips.json")


def holds(address: str | None) -> bool:
    """The route to an address of our own starts at that address. A balancer without rivals always holds."""
    if address is None:
        return True
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.connect((address, 9))
        except OSError:
            return False
        return bool(probe.getsockname()[0] == address)


def ask(path: str, command: str) -> list[str]:
    with socket.socket(socket.AF_UNIX) as stats:
        stats.settimeout(1)
        stats.connect(path)
        stats.sendall(f"{command}\n".encode())
        return list(stats.makefile())


def statistics(path: str) -> list[dict[str, str]]:
    """A row for each server of each backend."""
    return list(csv.DictReader(ask(path, "show stat -1 4 -1")))


def backends(path: str) -> dict[str, dict[str, bool]] | None:
    """Whether each server of each backend is up, or None if HAProxy does not answer."""
    try:
        rows = statistics(path)
    except OSError:
        return None
    found: dict[str, dict[str, bool]] = {}
    for row in rows:
        found.setdefault(row["# pxname"], {})[row["svname"]] = row["status"].startswith("UP")
    return found


def can_serve(found: dict[str, dict[str, bool]], frontend: str, is_a_server: bool) -> bool:
    """A server that is cut off still finds itself ready, so it needs most of the others, or one that has etcd."""
    ready = list(found.get(f"{frontend}_ready", {}).values())
    if not is_a_server:
        return any(ready)
    return 2 * sum(ready) > len(ready) or any(found.get(f"{frontend}_thorough", {}).values())


def report(address: str | None, socket_path: str) -> dict[str, Any]:
    assignment = json.loads(ASSIGNMENT.read_text()) if ASSIGNMENT.exists() else None
    return {"holds": holds(address), "backends": backends(socket_path), "assignment": assignment}
