"""A daemon for what WireGuard does not mend by itself.

If the interface vanishes or is made anew behind systemd's back, the units that live on it must restart.
And a peer that has restarted is silent until somebody sends it data, which keepalives are not.
"""

import socket
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count

_GREET_EVERY = 5
_DISCARD_PORT = 9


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


def watch(link: str) -> None:
    first = _index(link)
    for second in count():
        if first is None or _index(link) != first:
            print(f"{link} is gone or was made anew; restarting the tunnel")
            subprocess.run(["systemctl", "restart", "--no-block", f"wg-quick@{link}.service"], check=True)
            return
        if second % _GREET_EVERY == 0:
            greet(link, everyone=second == 0)
        time.sleep(1)


if __name__ == "__main__":
    watch(sys.argv[1])
