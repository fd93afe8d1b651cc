"""Read what the host's own ufw or firewalld lets in. Their rules are never changed."""

import re
import shutil
from typing import Any

from ..system import read, run

# firewalld also takes an ipset or a MAC address as a source.
_NO_ADDRESS = re.compile(r"ipset:|(\w\w:){5}\w\w$")


def read_rules() -> dict[str, Any] | None:
    if shutil.which("ufw") and re.search(r"^ENABLED=yes", read("/etc/ufw/ufw.conf") or "", re.MULTILINE):
        return _ufw()
    if shutil.which("firewall-cmd") and run("firewall-cmd", "--state", check=False).returncode == 0:
        listing, default_zone = run("firewall-cmd", "--list-all-zones"), run("firewall-cmd", "--get-default-zone")
        return {"kind": "firewalld", "allows": firewalld_allows(listing.stdout, default_zone.stdout.strip())}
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
        action, protocol, ports, destination, source_ports, source, *_, direction = line.split()
        way, _, link = direction.partition("_")
        routed = action.startswith("route:")
        # A rule for some source ports, or for routing to some places, says nothing of our traffic.
        narrow = source_ports != "any" or (routed and ("!" in direction or not destination.endswith("/0")))
        if action.removeprefix("route:").startswith("allow") and way == "in" and not narrow:
            allows.append(_allow(routed=routed, protocol=protocol, ports=ports, source=source, link=link))
    return allows


def firewalld_allows(listing: str, default_zone: str) -> list[dict[str, Any]]:
    allows = []
    for zone in re.split(r"\n(?=\S)", listing):
        fields = {key: value.split() for key, value in re.findall(r"^ +([\w-]+): ?(.*)$", zone, re.MULTILINE)}
        if fields.get("target") == ["ACCEPT"]:
            limits = [{"link": link} for link in fields.get("interfaces", [])]
            limits += [{"source": source} for source in fields.get("sources", []) if not _NO_ADDRESS.match(source)]
            allows += [_allow(routed=routed, **limit) for limit in limits for routed in (False, True)]
        # The default zone takes every link that is in no other, whether or not it is called active.
        if re.match(rf"{re.escape(default_zone)}\s|.*\(.*active", zone):
            ports = (entry.partition("/") for entry in fields.get("ports", []))
            allows += [_allow(protocol=protocol, ports=port) for port, _, protocol in ports]
            allows += [_allow(protocol=protocol) for protocol in fields.get("protocols", [])]
    return allows
