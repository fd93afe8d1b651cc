"""Try the pod network from this node: other nodes' ends of it, and the cluster's DNS."""

import errno
import json
import os
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from ..system import run
from . import cilium, probe

_FLANNEL = "flannel.1"
_DNS_PORT = 53
# A Service picks a pod for each source port.
_SOURCE_PORTS = 8
_RESEND_SECONDS = 0.5


def gateways() -> list[str]:
    """The nodes' own addresses in the pod network, as far as this one knows them."""
    if os.path.exists(f"/sys/class/net/{cilium.LINK}"):
        return cilium.gateways()
    # flannel's device on each other node has the first address of that node's pod range.
    routes = json.loads(run("ip", "-json", "-4", "route").stdout)
    return [route["gateway"] for route in routes if route.get("dev") == _FLANNEL and "gateway" in route]


def paths(addresses: list[str], mtu: int, seconds: float) -> probe.Paths:
    """One without a route is not tried: the packet would leave by the default route."""
    routed = set(gateways())
    found = probe.paths([address for address in addresses if address in routed], mtu, seconds, timed=[])
    found["silent"] += [address for address in addresses if address not in routed]
    return found


def lookup_fault(address: str, name: str, seconds: float) -> str | None:
    """Why `name` does not resolve every time at this address, if it does not."""
    with ThreadPoolExecutor(_SOURCE_PORTS) as pool:
        faults = list(filter(None, pool.map(lambda _: _lookup(address, name, seconds), range(_SOURCE_PORTS))))
    return f"{faults[0]} for {len(faults)} of {_SOURCE_PORTS} queries" if faults else None


def _lookup(address: str, name: str, seconds: float) -> str | None:
    labels = b"".join(bytes([len(label)]) + label for label in name.rstrip(".").encode().split(b"."))
    # Recursion desired, and one question: type A, class IN.
    query = os.urandom(2) + struct.pack("!5H", 0x0100, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, 1, 1)
    deadline = time.monotonic() + seconds
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as asker:
            asker.settimeout(_RESEND_SECONDS)
            if asker.connect_ex((address, _DNS_PORT)) == errno.ENETUNREACH:
                # An IPv6-only host has no route that covers Services. Its pods need none, and a bound socket neither.
                if not os.path.exists(f"/sys/class/net/{_FLANNEL}"):
                    return None
                asker.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, _FLANNEL.encode())
            asker.connect((address, _DNS_PORT))
            while time.monotonic() < deadline:
                asker.send(query)
                with suppress(TimeoutError):
                    flags, _, answers = struct.unpack_from("!3H", asker.recv(4096).ljust(8, b"\0"), 2)
                    return None if answers and not flags & 0xF else f"no address (DNS response code {flags & 0xF})"
    except OSError as error:
        return str(error.strerror).lower()
    return "no answer"
