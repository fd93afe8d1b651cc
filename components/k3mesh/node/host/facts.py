"""What preflight wants to know. Nothing here writes."""

import json
import os
import platform
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypedDict

from ..system import load, os_release, read, run
from . import kernel, owner_firewall
from .systems import this_system

_LISTENING = {"tcp": "0A", "udp": "07"}


class Facts(TypedDict):
    os: str
    os_version: str
    machine: str
    systemd: bool
    kernel_wireguard: bool
    wireguard_go: bool
    """It is installed, or can be."""
    missing_modules: list[str]
    offers_modules: bool
    cloud_setup: bool
    noexec: list[str]
    suits_new_kubelets: bool
    pi_command_line: str | None
    confines_tunnel_port: bool
    hostname: str
    tun: bool
    memory_cgroup: bool
    links: dict[str, list[str]]
    routes: list[list[str]]
    listening: dict[str, list[int]]
    existing_paths: list[str]
    marker: dict[str, Any] | None
    machine_id: str
    boot_id: str | None
    firewall: dict[str, Any] | None


def gather(paths: Sequence[str], modules: Sequence[str], program_folders: Sequence[str]) -> Facts:
    release, system = os_release(), this_system()
    return {
        "os": release.get("ID", ""),
        "os_version": release.get("VERSION_ID", ""),
        "machine": platform.machine(),
        "systemd": Path("/run/systemd/system").is_dir(),
        "kernel_wireguard": kernel.has_module("wireguard"),
        "missing_modules": [name for name in modules if not kernel.has_module(name)],
        "wireguard_go": system.offers_wireguard_go or bool(shutil.which("wireguard-go")),
        "offers_modules": system.offers_modules(),
        "cloud_setup": system.has_cloud_setup(),
        "noexec": sorted(set(filter(None, map(kernel.noexec_mount, program_folders)))),
        "suits_new_kubelets": kernel.suits_new_kubelets(),
        "pi_command_line": kernel.pi_command_line(),
        "confines_tunnel_port": kernel.confines_tunnel_port(),
        "hostname": platform.node(),
        "tun": Path("/dev/net/tun").exists(),
        "memory_cgroup": kernel.memory_cgroup(),
        "links": links(),
        "routes": [[route["dst"], route.get("dev", "")] for route in _ip("-4", "route") if route["dst"] != "default"],
        "listening": {protocol: _listening(protocol) for protocol in _LISTENING},
        "existing_paths": [path for path in paths if holds_a_file(path)],
        "marker": binding_marker(),
        "machine_id": (read("/etc/machine-id") or "").strip(),
        "boot_id": boot_id(),
        "firewall": owner_firewall.read_rules(),
    }


def holds_a_file(path: str) -> bool:
    """Empty folders are nobody's: a new disk may be mounted there."""
    if not os.path.isdir(path):
        return os.path.lexists(path)
    return any(holds_a_file(entry.path) for entry in os.scandir(path) if entry.name != "lost+found")


def binding_marker() -> dict[str, Any] | None:
    """A host whose tunnel was never set up has joined nothing, and is free whatever its marker says."""
    return load("marker") if load("k3mesh-firewall.service") and load("marker") else None


def clock() -> float:
    return time.time()


def boot_id() -> str | None:
    return read("/proc/sys/kernel/random/boot_id")


def _ip(*arguments: str) -> list[dict[str, Any]]:
    listed: list[dict[str, Any]] = json.loads(run("ip", "-json", *arguments).stdout)
    return listed


def links() -> dict[str, list[str]]:
    return {
        link["ifname"]: [f"{own['local']}/{own['prefixlen']}" for own in link["addr_info"] if own["scope"] == "global"]
        for link in _ip("address")
    }


def _listening(protocol: str) -> list[int]:
    tables = (read(f"/proc/net/{protocol}{family}") or "" for family in ("", "6"))
    sockets = [line.split() for table in tables for line in table.splitlines()[1:]]
    return sorted({int(row[1].rpartition(":")[2], 16) for row in sockets if row[3] == _LISTENING[protocol]})
