"""What Cilium's agent knows, and what it leaves on a host."""

import http.client
import json
import os
import re
import shutil
import socket
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from ..system import run

LINK = "cilium_host"
_RUN = Path("/run/cilium")
_PINS = Path("/sys/fs/bpf")
_CNI_CONFIGS = Path("/etc/cni/net.d")
_FILES = (
    _CNI_CONFIGS / "05-cilium.conflist",
    Path("/opt/cni/bin/cilium-cni"),
    Path("/etc/sysctl.d/99-zzz-override_cilium.conf"),
)
# Not LXC's own lxcbr0.
_LINKS = re.compile(r"cilium_\w+|lxc_health|lxc[0-9a-f]{12}")
# To and from its proxies.
_TABLES = ("2004", "2005")
_MOVED_LOCAL_RULE = 100


def gateways() -> list[str]:
    """The address of each node's `cilium_host`, this one's included. Empty if the agent does not answer."""
    try:
        with closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(10)
            connection.sock.connect(str(_RUN / "cilium.sock"))
            connection.request("GET", "/v1/cluster/nodes")
            nodes = json.load(connection.getresponse())["nodes-added"]
    except (OSError, ValueError, KeyError, http.client.HTTPException):
        return []
    return [address["ip"] for node in nodes for address in node.get("secondary-addresses") or ()]


def removal() -> list[Callable[[], object]]:
    """The agent must have ended. Where it never ran, routing rules with its numbers are the owner's."""
    if not any(path.exists() for path in (_RUN, *_FILES)):
        return []
    return [_unpin_programs, _remove_links, _remove_routing_rules, _remove_files]


def _unpin_programs() -> None:
    """A program that is attached by a pinned link goes with its pin. The others go with the links that they are on."""
    shutil.rmtree(_PINS / "cilium", ignore_errors=True)
    for pinned in _PINS.glob("tc/globals/cilium_*"):
        pinned.unlink()


def _remove_links() -> None:
    for link in filter(_LINKS.fullmatch, os.listdir("/sys/class/net")):
        # A veth takes its peer along.
        run("ip", "link", "delete", link, check=False)


def _remove_routing_rules() -> None:
    rules = json.loads(run("ip", "-json", "rule").stdout)
    local = {rule["priority"] for rule in rules if rule.get("table") == "local"}
    for rule in (rule for rule in rules if rule.get("table") in _TABLES):
        run("ip", "rule", "delete", "priority", str(rule["priority"]), "table", rule["table"])
    for table in _TABLES:
        run("ip", "route", "flush", "table", table, check=False)
    # Cilium moves the kernel's first rule behind its own.
    if local == {_MOVED_LOCAL_RULE}:
        run("ip", "rule", "add", "priority", "0", "table", "local", "protocol", "kernel")
        run("ip", "rule", "delete", "priority", str(_MOVED_LOCAL_RULE), "table", "local")


def _remove_files() -> None:
    for file in _FILES:
        file.unlink(missing_ok=True)
    # It sets every other CNI's configuration aside.
    for backup in _CNI_CONFIGS.glob("*.cilium_bak"):
        backup.rename(backup.with_suffix(""))
    # All of the host's cgroups are mounted there.
    while os.path.ismount(_RUN / "cgroupv2"):
        run("umount", "--lazy", str(_RUN / "cgroupv2"))
    shutil.rmtree(_RUN, ignore_errors=True)
