"""A balancer's daemon: it tells keepalived when this host is unfit, and has a provider move the floating address."""

import http.client
import json
import os
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .conntrack import make_room
from .floating_ip import Reconciler
from .holder import ASSIGNMENT, backends, can_serve, holds
from .move_command import MoveCommand

_TICK_SECONDS = 0.05
_CHECK_SECONDS = 0.5
_SILENT_CHECKS = 2
_SESSION_SECONDS = 180
# Without backends, step aside for a moment once in a while. If the other is no better off, nothing is lost.
_YIELD_CYCLE = 20
_YIELD_CHECKS = 3


class Health:
    def __init__(self) -> None:
        self.can_serve = False
        self._silent = 0
        self._stranded = 0

    def unfit_after(self, serves: bool | None) -> bool:
        """None if HAProxy did not answer."""
        self._silent = self._silent + 1 if serves is None else 0
        if serves is not None:
            self.can_serve = serves
            self._stranded = 0 if self.can_serve else self._stranded + 1
        return self._silent >= _SILENT_CHECKS or self._stranded % _YIELD_CYCLE >= _YIELD_CYCLE - _YIELD_CHECKS


def _has_peers(link: str) -> bool:
    """A balancer that was removed while it was off has none, and must not fight its successors for the address."""
    listed = subprocess.run(["wg", "show", link, "latest-handshakes"], capture_output=True, text=True)
    ages = [time.time() - int(line.split()[1]) for line in listed.stdout.splitlines()]
    # The only host of a cluster never had any.
    return listed.returncode == 0 and min(ages, default=0) < _SESSION_SECONDS


def _answers_arp(address: str) -> bool:
    """VRRP's adverts keep the entry fresh, whatever a firewall there does."""
    return "REACHABLE" in subprocess.run(["ip", "neigh", "show", address], capture_output=True, text=True).stdout


def worth_yielding(found: dict[str, dict[str, bool]], serving_urls: list[str], neighbours: dict[str, str]) -> bool:
    """While apps still answer through this balancer, a move cuts their connections: only for one that does better.

    `neighbours` has the others' addresses on the segment, by URL. One that is alive there and silent in the mesh may.
    """
    if not any(any(servers.values()) for name, servers in found.items() if name.endswith("_ready")):
        return True
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for url in serving_urls:
        try:
            with direct.open(url, timeout=1):
                return True
        except (OSError, http.client.HTTPException) as error:
            refused = isinstance(getattr(error, "reason", None), ConnectionRefusedError)
            answered = refused or isinstance(error, urllib.error.HTTPError)
            if not answered and url in neighbours and _answers_arp(neighbours[url]):
                return True
    return False


def _watch_haproxy(settings: dict[str, Any], health: Health) -> None:
    written, frontend, is_a_server = None, settings["backend"].removesuffix("_ready"), "neighbours" in settings
    while True:
        due = time.monotonic() + _CHECK_SECONDS
        found = backends(settings["socket"])
        unfit = health.unfit_after(None if found is None else can_serve(found, frontend, is_a_server))
        rivals = settings["serving_urls"], settings.get("neighbours", {})
        unfit = unfit and (found is None or worth_yielding(found, *rivals))
        # The last server that is left has no peer either, and still serves its apps.
        has_backend = health.can_serve or can_serve(found or {}, frontend, is_a_server=False)
        unfit = unfit or not (has_backend or _has_peers(settings["link"]))
        # Over the mesh the split itself elects the other side, so only a silent HAProxy counts.
        unfit = unfit and (found is None or not routed_addresses(settings))
        if unfit != written:
            print("unfit to hold the address" if unfit else "fit to hold the address")
            Path(settings["unfit_flag"]).write_text(f"{int(unfit)}\n")
            written = unfit
        make_room()
        time.sleep(max(0, due - time.monotonic()))


def _keep_addresses(addresses: list[str]) -> None:
    """All balancers carry the floating IPs all the time; the provider's routing alone decides who gets the traffic."""
    while True:
        for address in (address for address in addresses if not holds(address)):
            routes = json.loads(subprocess.check_output(["ip", "-json", "route", "show", "default"]) or "[]")
            # A lifetime of zero keeps the host from sending from an IPv6 address that may be routed elsewhere.
            options = ["preferred_lft", "0", "nodad"] if ":" in address else []
            for route in routes[:1]:
                subprocess.run(["ip", "address", "replace", address, "dev", route["dev"], *options], check=False)
        time.sleep(2)


def _publish(state: dict[str, Any]) -> None:
    draft = ASSIGNMENT.with_suffix(".new")
    draft.write_text(json.dumps(state))
    draft.replace(ASSIGNMENT)


def routed_addresses(settings: dict[str, Any]) -> list[str]:
    if "command" in settings:
        return [settings["command"]["address"]]
    return list(settings.get("hetzner", {}).get("floating_ips", {}).values())


def _reconciler(settings: dict[str, Any]) -> Reconciler | MoveCommand:
    if "command" in settings:
        return MoveCommand(**settings["command"])
    hetzner = settings["hetzner"]
    return Reconciler(hetzner["endpoint"], hetzner["token"], hetzner["server_id"], [*hetzner["floating_ips"]])


def _reconcile(settings: dict[str, Any], health: Health) -> None:
    address = settings["holder_address"]
    while True:
        ASSIGNMENT.unlink(missing_ok=True)
        while not holds(address):
            time.sleep(_TICK_SECONDS)
        print("elected: reconciling the floating IPs")
        reconciler = _reconciler(settings)
        while holds(address):
            could_serve = health.can_serve
            due = reconciler.step(could_serve) + time.monotonic()
            _publish({"routed_to": reconciler.routed_to, "error": reconciler.error})
            if reconciler.error:
                print(f"the address was not moved: {reconciler.error}")
            while time.monotonic() < due and holds(address) and (could_serve or not health.can_serve):
                time.sleep(_TICK_SECONDS)


def _in_background(work: Callable[..., None], *arguments: Any) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _die_with_thread(failure: threading.ExceptHookArgs) -> None:
    """Half a daemon is worse than none: systemd starts a whole one."""
    print(f"ending after {failure.exc_value!r}")
    os._exit(1)


def watch(settings: dict[str, Any]) -> None:
    health = Health()
    threading.excepthook = _die_with_thread
    if addresses := routed_addresses(settings):
        _in_background(_keep_addresses, addresses)
        _in_background(_reconcile, settings, health)
    _watch_haproxy(settings, health)


if __name__ == "__main__":
    watch(json.loads(Path(sys.argv[1]).read_text()))
