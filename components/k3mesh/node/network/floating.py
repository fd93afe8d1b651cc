"""What a balancer does when it gives a floating address up for good."""

import json
import time
from collections.abc import Collection

from ..balancer_watch import routed_addresses
from ..host.facts import links
from ..system import read, run

_WATCH_CONFIG = "/etc/k3mesh/balancer-watch.json"
_PAUSE_SECONDS = 10
_SHORT_REQUEST_SECONDS = 0.6


def standing() -> list[str]:
    return routed_addresses(json.loads(read(_WATCH_CONFIG) or "{}"))


def pause(addresses: Collection[str], ports: Collection[int]) -> None:
    """Let short requests end before the move would cut them. A client repeats its SYN, and finds the next balancer."""
    table = f"inet k3mesh_pause_{time.time_ns()}"
    rules = "".join(
        f"{'ip6' if ':' in address else 'ip'} daddr {address} tcp dport {port} tcp flags & (syn|ack) == syn drop\n"
        for address in addresses
        for port in ports
    )
    run(
        "systemd-run",
        f"--on-active={_PAUSE_SECONDS}",
        "--timer-property=AccuracySec=1s",
        "nft",
        f"delete table {table}",
    )
    run(
        "nft",
        "-f",
        "-",
        stdin=f"table {table} {{\nchain pause {{\ntype filter hook prerouting priority raw\n{rules}}}\n}}\n",
    )
    time.sleep(_SHORT_REQUEST_SECONDS)


def release(addresses: Collection[str]) -> None:
    """The host would go on answering itself there."""
    for link, listed in links().items():
        for own in (own for own in listed if own.partition("/")[0] in addresses):
            run("ip", "address", "delete", own, "dev", link)
