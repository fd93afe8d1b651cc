"""What k3mesh once installed on this host, as it is now. Nothing here writes, and no file's content leaves the host."""

import hashlib
from pathlib import Path
from typing import Any

from ..k3s.control import JOIN_CONFIG
from ..network.mesh import PRIVATE_KEY
from ..system import STATE, load, read, run

_LIST_TABLE = "nft --stateless list table inet k3mesh"


def unit_names() -> list[str]:
    return sorted(path.stem for path in STATE.glob("*.service.json"))


def units() -> dict[str, dict[str, Any]]:
    names = unit_names()
    shown = run("systemctl", "show", "-p", "ActiveState,SubState,UnitFileState", *names).stdout if names else ""
    states = (dict(line.split("=", 1) for line in block.splitlines()) for block in shown.split("\n\n") if block)
    return {
        name: {
            "state": "crashing" if state["SubState"] == "auto-restart" else state["ActiveState"],
            "enabled": state["UnitFileState"] == "enabled",
            "owed": load(name).get("owed"),
        }
        for name, state in zip(names, states)
    }


def files(placeholder: str) -> dict[str, tuple[str, int]]:
    """The checksum and mode of each, with `placeholder` where the tunnel's key is."""
    key = (read(PRIVATE_KEY) or placeholder).strip()
    return {
        path: (hashlib.sha256(text.replace(key, placeholder).encode()).hexdigest(), Path(path).stat().st_mode & 0o777)
        for owner in (*unit_names(), "setup")
        for path in load(owner).get("paths", [])
        if (text := read(path)) is not None
    }


def config_files() -> list[str]:
    """Those that k3s reads after its config.yaml."""
    return sorted(str(path) for path in Path(JOIN_CONFIG).parent.glob("*") if path.suffix.lower() in (".yaml", ".yml"))


def firewall(rules: str) -> str:
    """Whether our table is missing, changed, or as the file `rules` loads it."""
    live = run("sh", "-c", _LIST_TABLE, check=False)
    if live.returncode:
        return "missing"
    # nft lists rules in its own words, so the file is loaded too: into a network namespace that ends at once.
    fresh = run("unshare", "--net", "sh", "-c", f'nft -f "$0" && {_LIST_TABLE}', rules, check=False)
    return "changed" if fresh.returncode == 0 and fresh.stdout != live.stdout else "loaded"


def tunnel(link: str) -> dict[str, Any] | None:
    """The link's MTU, and the addresses of each peer's key. None if the link is gone or down."""
    listed = run("wg", "show", link, "allowed-ips", check=False)
    if listed.returncode or not int(read(f"/sys/class/net/{link}/flags") or "0", 16) & 1:
        return None
    peers = {key: addresses for key, *addresses in map(str.split, listed.stdout.splitlines())}
    return {"mtu": int(read(f"/sys/class/net/{link}/mtu") or 0), "peers": peers}
