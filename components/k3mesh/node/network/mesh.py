"""Claim a host for a cluster, and keep its tunnel and its roster."""

import os
import sys
from pathlib import Path
from typing import Any, TypedDict

from .. import tunnel_watch
from ..host import facts, kernel, logins, setup
from ..host.systems import Needs, this_system
from ..services import Service, converge_locked
from ..system import HostError, exclusive, load, read, run, store, write
from . import peers

FORMAT = 1
PRIVATE_KEY = Path("/etc/wireguard/k3mesh.key")


class Prepared(TypedDict):
    public_key: str
    installed: list[str]
    links: dict[str, list[str]]
    ssh_port: int
    setup: str
    selinux: bool


class Applied(TypedDict):
    changed: list[str]
    only_peers: list[str] | None
    """The keys of the peers that changed. None if the link or the firewall did."""


def prepare(
    marker: dict[str, str], owners: list[str], needs: Needs, one_use_key: str | None, ports: list[int]
) -> Prepared:
    with exclusive():
        if (facts.binding_marker() or marker)["owner"] not in owners:
            raise HostError("another cluster has claimed it since preflight. Remove it from one of the two.")
        store("marker", format=FORMAT, ports=sorted({*load("marker").get("ports", []), *ports}), **marker)
        if one_use_key:
            logins.replace_one_use_key(one_use_key)
        system = this_system()
        userspace = system.offers_wireguard_go and not kernel.has_module("wireguard")
        installed = system.install(["nftables", "wireguard-tools", *["wireguard-go"] * userspace, *needs["packages"]])
        installed += system.adapt(needs)
        if not PRIVATE_KEY.exists():
            write(PRIVATE_KEY, run("wg", "genkey").stdout)
    return {
        "public_key": run("wg", "pubkey", stdin=PRIVATE_KEY.read_text()).stdout.strip(),
        "installed": installed,
        "links": facts.links(),
        "setup": setup.revision(),
        "ssh_port": ssh_port(),
        "selinux": system.has_selinux(),
    }


def ssh_port() -> int:
    # The login command passes on $SSH_CONNECTION, which sudo would drop.
    return int(sys.argv[-1])


def apply(firewall: Service, tunnel: Service, watch: Service, link: str, mtu: int, placeholder: str) -> Applied:
    for file in tunnel["files"]:
        file["content"] = file["content"].replace(placeholder, PRIVATE_KEY.read_text().strip())
    adjusted: list[str] | None = None

    def adjust() -> bool:
        nonlocal adjusted
        adjusted = peers.adjust(link, tunnel["files"][0]["content"])
        return adjusted is not None

    with exclusive():
        # A dead wireguard-go takes the interface with it and leaves the unit active.
        revival = None if os.path.exists(f"/sys/class/net/{link}") else "restart"
        done = converge_locked([(firewall, None), (tunnel, revival), (watch, None)], {tunnel["unit"]: adjust})
        if (read(f"/sys/class/net/{link}/mtu") or "").strip() != str(mtu):
            run("ip", "link", "set", link, "mtu", str(mtu))
            adjusted = None
    if done[1] == "restart":
        # Now, before the peers call too: two handshakes that cross both fail, and the next try is 5 s later.
        tunnel_watch.greet(link, everyone=True)
    changed = [name for name, action in zip(("firewall", "tunnel", "tunnel watch"), done) if action]
    return {"changed": changed, "only_peers": None if done[0] else adjusted}


def read_roster(owners: list[str]) -> dict[str, Any] | None:
    return (load("roster") or None) if load("marker").get("owner") in owners else None


def write_roster(roster: dict[str, Any]) -> None:
    with exclusive():
        store("roster", **roster)
