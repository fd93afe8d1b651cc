"""Read ufw's rules, and keep ours among them. Ours carry a comment, so a rule that the owner adds again is theirs."""

import re
import shutil
from collections.abc import Sequence
from typing import Any

from ..system import HostError, read, run
from .traffic import Traffic, allow

_COMMENT = "k3mesh"
_ADDED = re.compile(r"^ufw (route )?(allow|deny|limit|reject) (.*?)(?: comment '(.*)')?$", re.M)


def is_on() -> bool:
    return bool(shutil.which("ufw") and re.search(r"^ENABLED=yes", read("/etc/ufw/ufw.conf") or "", re.MULTILINE))


def owners_allows() -> list[dict[str, Any]]:
    rules = (read("/etc/ufw/user.rules") or "") + (read("/etc/ufw/user6.rules") or "")
    return allows(read("/etc/default/ufw") or "", rules)


def allows(defaults: str, rules: str) -> list[dict[str, Any]]:
    found = [
        allow(routed=chain == "FORWARD")
        for chain in re.findall(r'^DEFAULT_(INPUT|FORWARD)_POLICY="?ACCEPT', defaults, re.MULTILINE)
    ]
    # ufw keeps each rule as: action protocol port destination source-port source [apps] direction[_link] [comment]
    for line, comment in re.findall(r"^### tuple ### (.*?)(?: comment=(\w*))?$", rules, re.MULTILINE):
        action, protocol, ports, destination, source_ports, source, *_, direction = line.split()
        way, _, link = direction.partition("_")
        routed = action.startswith("route:")
        # A rule for some source ports, or for routing to some places, says nothing of our traffic.
        narrow = source_ports != "any" or (routed and ("!" in direction or not destination.endswith("/0")))
        is_ours = comment == _COMMENT.encode().hex()
        if action.removeprefix("route:").startswith("allow") and way == "in" and not narrow and not is_ours:
            found.append(allow(routed=routed, protocol=protocol, ports=ports, source=source, link=link))
    return found


def rule(need: Traffic) -> str:
    """In the words that ufw takes, and lists it in."""
    if "port" in need:
        return f"allow {need['port']}/{need['protocol']}"
    what = f"in on {need['link']}" if "link" in need else f"from {need['source']}"
    return f"{'route ' * need.get('routed', False)}allow {what}"


def converge(needs: Sequence[Traffic]) -> bool:
    """Returns whether a rule changed."""
    wanted = dict.fromkeys(map(rule, needs))
    ours, theirs = [], {}
    for route, action, match, comment in _ADDED.findall(run("ufw", "show", "added").stdout):
        as_ours = f"{route}allow {re.sub(r'(?<![^ ])log(-all)? | log(-all)?$', '', match)}"
        if comment == _COMMENT:
            ours.append(as_ours)
        else:
            theirs[as_ours] = action
    # ufw would replace a rule that differs only in its action, its logging or its comment.
    for one in (one for one in wanted if theirs.get(one) in ("deny", "reject")):
        denial = one.replace("allow", theirs[one], 1)
        raise HostError(f"the cluster needs `ufw {one}`, but the host has `ufw {denial}`. Delete that rule there.")
    new, old = [one for one in wanted if one not in (*ours, *theirs)], [one for one in ours if one not in wanted]
    for one in (*new, *(one.replace("allow", "delete allow", 1) for one in old)):
        run("ufw", *one.split(), "comment", _COMMENT)
    return bool(new or old)


def close() -> None:
    if shutil.which("ufw"):
        converge([])
