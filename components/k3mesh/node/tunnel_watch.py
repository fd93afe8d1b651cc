"""A daemon for what WireGuard does not mend by itself.

If the interface vanishes or is made anew behind systemd's back, the units that live on it must restart.
And a peer that has restarted is silent until somebody sends it data, which keepalives are not.
It also runs the firewall's watch, which spares each host a process.
"""

import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from .firewall_watch import FirewallWatch

_GREET_EVERY = 5
_FIREWALL_EVERY = 3
_DISCARD_PORT = 9
_NEIGHBOUR_QUEUE_BYTES = 8192


def _index(link: str) -> int | None:
    try:
        return socket.if_nametoindex(link)
    except OSError:
        return None


def _show(link: str, what: str) -> dict[str, list[str]]:
    lines = subprocess.run(["wg", "show", link, what], capture_output=True, text=True).stdout.splitlines()
    return {key: values for key, *values in map(str.split, lines)}


def greet(link: str, everyone: bool) -> None:
    cannot_call_us = {key for key, (seconds,) in _show(link, "persistent-keepalive").items() if seconds != "off"}
    if not everyone and not cannot_call_us:
        return
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for key, ranges in _show(link, "allowed-ips").items():
            for cidr in ranges if everyone or key in cannot_call_us else ():
                with suppress(OSError):
                    sender.sendto(b"", (cidr.partition("/")[0], _DISCARD_PORT))


@contextmanager
def short_neighbour_queues(link: str) -> Iterator[None]:
    """wireguard-go has one socket. By default, packets that wait for one dead neighbour may fill it, and stall all."""
    before = {}
    if Path(f"/sys/class/net/{link}/tun_flags").exists():
        for limit in Path("/proc/sys/net").glob("ipv[46]/neigh/*/unres_qlen_bytes"):
            with suppress(OSError):
                if limit.parent.name != "default" and int(size := limit.read_text()) > _NEIGHBOUR_QUEUE_BYTES:
                    limit.write_text(str(_NEIGHBOUR_QUEUE_BYTES))
                    before[limit] = size
    try:
        yield
    finally:
        for limit, size in before.items():
            with suppress(OSError):
                limit.write_text(size)


def watch(link: str) -> None:
    first, firewall = _index(link), FirewallWatch()
    for second in count():
        if first is None or _index(link) != first:
            print(f"{link} is gone or was made anew; restarting the tunnel")
            subprocess.run(["systemctl", "restart", "--no-block", f"wg-quick@{link}.service"], check=True)
            return
        if second % _GREET_EVERY == 0:
            greet(link, everyone=second == 0)
        if second % _FIREWALL_EVERY == 0:
            firewall.look()
        time.sleep(1)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with short_neighbour_queues(sys.argv[1]):
        watch(sys.argv[1])
