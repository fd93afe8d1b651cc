"""Read what the host's own ufw or firewalld lets in. Their rules are never changed."""

import re
import shutil
from typing import Any

from .system import read, run


def read_rules() -> dict[str, Any] | None:
    if shutil.which("ufw") and re.search(r"^ENABLED=yes", read("/etc/ufw/ufw.conf") or "", re.MULTILINE):
        return _ufw()
    if shutil.which("firewall-cmd") and run("firewall-cmd", "--state", check=False).returncode == 0:
        return {"kind": "firewalld", "allows": firewalld_allows(run("firewall-cmd", "--list-all-zones").stdout)}
    return None


def _allow(**limits: Any) -> dict[str, Any]:
    return {key: value for key, value in limits.items() if value not in ("any", "0.0.0.0/0", "::/0", "", None)}


def _ufw() -> dict[str, Any]:
    defaults = read("/etc/default/ufw") or ""
    rules = (read("/etc/ufw/user.rules") or "") + (read("/etc/ufw/user6.rules") or "")
    return {"kind": "ufw", "allows": ufw_allows(defaults, rules)}


def ufw_allows(defaults: str, rules: str) -> list[dict[str, Any]]:
    allows = [
        _allow(routed=chain == "FORWARD")
        for chain in re.findall(r'^DEFAULT_(INPUT|FORWARD)_POLICY="?ACCEPT', defaults, re.MULTILINE)
    ]
    # ufw keeps each rule as: action protocol port destination source-port source [apps] direction[_link] [comment]
    for line in re.findall(r"^### tuple ### (.*?)(?: comment=\w*)?$", rules, re.MULTILINE):
        action, protocol, ports, _, _, source, *_, direction = line.split()
        way, _, link = direction.partition("!")[0].partition("_")
        if action.removeprefix("route:").startswith("allow") and way == "in":
            routed = action.startswith("route:")
            allows.append(_allow(routed=routed, protocol=protocol, ports=ports, source=source, link=link))
    return allows


def firewalld_allows(listing: str) -> list[dict[str, Any]]:
    allows = []
    for zone in re.split(r"\n(?=\S)", listing):
        fields = {key: value.split() for key, value in re.findall(r"^ +([\w-]+): ?(.*)$", zone, re.MULTILINE)}
        if fields.get("target") == ["ACCEPT"]:
            limits = [{"link": link} for link in fields.get("interfaces", [])]
            limits += [{"source": source} for source in fields.get("sources", []) if not source.startswith("ipset:")]
            allows += [_allow(routed=routed, **limit) for limit in limits for routed in (False, True)]
        elif "active" in zone.partition("\n")[0]:
            ports = (entry.partition("/") for entry in fields.get("ports", []))
            allows += [_allow(protocol=protocol, ports=port) for port, _, protocol in ports]
            allows += [_allow(protocol=protocol) for protocol in fields.get("protocols", [])]
    return allows
