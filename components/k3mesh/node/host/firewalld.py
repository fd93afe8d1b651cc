"""Read firewalld's zones, and keep our rules in them.

Each goes into the running and the permanent configuration apart, since a reload drops the owner's passing rules.
Ports are opened by rich rules: firewalld merges a plain port with the owner's, and then cannot tell whose it is.
"""

import json
import re
import shutil
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..system import load, run, store
from .traffic import Traffic, allow

# firewalld also takes an ipset or a MAC address as a source.
_NO_ADDRESS = re.compile(r"ipset:|(\w\w:){5}\w\w$")
# After the owner's rules, whose denials therefore hold.
_RICH = 'rule priority="31820" '
Zones = dict[str, dict[str, list[str]]]


class Rule(NamedTuple):
    permanent: bool
    zone: str
    kind: str
    value: str


def is_on() -> bool:
    return bool(shutil.which("firewall-cmd")) and run("firewall-cmd", "--state", check=False).returncode == 0


def owners_allows() -> list[dict[str, Any]]:
    return allows(run("firewall-cmd", "--list-all-zones").stdout, _default_zone())


def _default_zone() -> str:
    return run("firewall-cmd", "--get-default-zone").stdout.strip()


def _zones(listing: str) -> Zones:
    """The fields of each, by its name. `state` is what follows that in brackets."""
    zones = {}
    for zone in filter(str.strip, re.split(r"\n(?=\S)", listing)):
        name, *state = re.findall(r"[^\s(),]+", zone.strip().partition("\n")[0])
        fields = {key: value.split() for key, value in re.findall(r"^ +([\w-]+): ?(.*)$", zone, re.MULTILINE)}
        zones[name] = fields | {"state": state, "rich-rules": re.findall(r"^\s+(rule .*?) *$", zone, re.MULTILINE)}
    return zones


def allows(listing: str, default_zone: str) -> list[dict[str, Any]]:
    found = []
    for name, fields in _zones(listing).items():
        if fields.get("target") == ["ACCEPT"]:
            limits = [{"link": link} for link in fields.get("interfaces", [])]
            limits += [{"source": source} for source in fields.get("sources", []) if not _NO_ADDRESS.match(source)]
            found += [allow(routed=routed, **limit) for limit in limits for routed in (False, True)]
        # The default zone takes every link that is in no other, whether or not it is called active.
        if name == default_zone or "active" in fields["state"]:
            ports = (entry.partition("/") for entry in fields.get("ports", []))
            found += [allow(protocol=protocol, ports=port) for port, _, protocol in ports]
            found += [allow(protocol=protocol) for protocol in fields.get("protocols", [])]
    return found


def converge(needs: Sequence[Traffic], addresses: Sequence[str], may_open: bool) -> bool:
    """Returns whether a rule changed. Without `may_open`, what we trusted stays: the owner cannot add it again."""
    there = {permanent: _zones(_command(permanent, "--list-all-zones")) for permanent in (False, True)}
    arrivals = _arrival_zones(there[False], addresses)
    entries = dict.fromkeys(entry for need in needs for entry in _entries(need, arrivals if may_open else []))
    wanted = [Rule(permanent, *entry) for entry in entries for permanent in there]
    new = [rule for rule in wanted if may_open and not _is_in(there, rule)]
    # Noted first, so that a run which is cut short leaves none behind.
    store("firewalld", added=list(map(list, dict.fromkeys([*_added(), *new]))))
    _change("add", new, is_running=True)
    old = [rule for rule in _added() if rule not in wanted]
    _remove(old, there, is_running=True)
    return bool(new or old)


def close() -> None:
    if _added() and shutil.which("firewall-cmd"):
        is_running = is_on()
        scopes = (False, True) if is_running else (True,)
        there = {one: _zones(_command(one, "--list-all-zones", is_running=is_running)) for one in scopes}
        _remove(_added(), there, is_running)


def _added() -> list[Rule]:
    return [Rule(*fields) for fields in load("firewalld").get("added", [])]


def _remove(rules: Sequence[Rule], there: dict[bool, Zones], is_running: bool) -> None:
    _change("remove", [rule for rule in rules if _is_in(there, rule)], is_running)
    store("firewalld", added=[list(other) for other in _added() if other not in rules])


def _is_in(there: dict[bool, Zones], rule: Rule) -> bool:
    return rule.value in there.get(rule.permanent, {}).get(rule.zone, {}).get(f"{rule.kind}s", [])


def _change(how: str, rules: Sequence[Rule], is_running: bool) -> None:
    """A call is slow, but one with several options succeeds if any does. A link or source may be another zone's."""
    calls: dict[tuple[bool, str, str], list[str]] = {}
    for permanent, zone, kind, value in rules:
        calls.setdefault((permanent, zone, "" if kind == "rich-rule" else value), []).append(f"--{how}-{kind}={value}")
    for (permanent, zone, _), options in calls.items():
        _command(permanent, f"--zone={zone}", *options, is_running=is_running)


def _command(permanent: bool, *arguments: str, is_running: bool = True) -> str:
    program = ["firewall-cmd", *["--permanent"] * permanent] if is_running else ["firewall-offline-cmd"]
    return run(*program, *arguments).stdout


def _arrival_zones(zones: Zones, addresses: Sequence[str]) -> list[str]:
    """Those of the links by which others reach this host, and those that claim some of them by their address."""
    links = {route.get("dev", "") for family in ("-4", "-6") for route in _ip(family, "route", "show", "default")}
    links |= {link["ifname"] for link in _ip("address") for own in link["addr_info"] if own.get("local") in addresses}
    zone_of = {link: name for name, fields in zones.items() for link in fields["interfaces"]}
    default = _default_zone()
    by_link = {zone_of.get(link, default) for link in links} or {default}
    # A zone that drops or rejects its sources is a block list.
    by_source = {name for name, fields in zones.items() if fields["sources"] and fields["target"] == ["default"]}
    return sorted(by_link | by_source)


def _ip(*arguments: str) -> list[dict[str, Any]]:
    return list(json.loads(run("ip", "-json", *arguments).stdout or "[]"))


def _entries(need: Traffic, arrivals: Sequence[str]) -> list[tuple[str, str, str]]:
    """The zone, the kind and the value of each."""
    if "protocol" not in need:
        return [("trusted", "interface", need["link"]) if "link" in need else ("trusted", "source", need["source"])]
    protocol = need["protocol"]
    match = f'port port="{need["port"]}" protocol="{protocol}"' if "port" in need else f'protocol value="{protocol}"'
    return [(zone, "rich-rule", f"{_RICH}{match} accept") for zone in arrivals]
