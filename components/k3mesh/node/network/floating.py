"""Take floating addresses off a host that no longer balances. It would go on answering itself there."""

import json
from collections.abc import Collection

from ..balancer_watch import routed_addresses
from ..host.facts import links
from ..system import read, run

_WATCH_CONFIG = "/etc/k3mesh/balancer-watch.json"


def standing() -> list[str]:
    return routed_addresses(json.loads(read(_WATCH_CONFIG) or "{}"))


def release(addresses: Collection[str]) -> None:
    for link, listed in links().items():
        for own in (own for own in listed if own.partition("/")[0] in addresses):
            run("ip", "address", "delete", own, "dev", link)
