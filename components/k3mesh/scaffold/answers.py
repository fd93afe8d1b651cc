"""From a few answers to a cluster's settings, which the plan then judges like any others."""

import re
from dataclasses import dataclass
from typing import Any

from k3mesh.plan.network.endpoint import is_private
from k3mesh.spec import Problem, Refusal
from k3mesh.spec.network_values import literal

KINDS = ("hetzner", "onprem", "hybrid")
HOST_FORM = "[NAME=][USER@]ADDRESS[:PORT]"
DEFAULT_LOCATION = "fsn1"
IMAGE = "debian-13"
# The balancers' type and the nodes'. The American locations sell an older line.
_TYPES = {"ash": ("cpx11", "cpx21"), "hil": ("cpx11", "cpx21")}
_USUAL_TYPES = ("cpx12", "cpx22")
_HOST = re.compile(r"(?:(?P<name>[^=]+)=)?(?:(?P<user>.+)@)?(?:(?P<bare>[^:]+|\[.+\]):(?P<port>\d+)|(?P<address>.*))")


@dataclass(frozen=True)
class Answers:
    kind: str
    name: str
    version: str
    admin_cidrs: list[str]
    location: str | None
    type: str | None
    vip: str | None
    balancers: list[str]
    servers: list[str]
    agents: list[str]
    user: str | None
    release_mirror: str | None


def settings_from(answers: Answers) -> dict[str, Any]:
    settings: dict[str, Any] = {"name": answers.name, "version": answers.version, "adminCidrs": answers.admin_cidrs}
    if answers.release_mirror is not None:
        settings["releaseMirror"] = answers.release_mirror
    if answers.kind == "onprem":
        settings["endpoint"] = {"vip": answers.vip}
        pools = {
            "lb": _own(answers, "lb", "balancer", answers.balancers),
            "server": _own(answers, "server", "server", answers.servers),
        }
    else:
        pools = _at_hetzner(answers)
    if answers.agents:
        pools["agent"] = _own(answers, "agent", "agent", answers.agents)
    return settings | {"pools": pools}


def _at_hetzner(answers: Answers) -> dict[str, dict[str, Any]]:
    location = (answers.location or DEFAULT_LOCATION).strip().lower()
    small, usual = _TYPES.get(location, _USUAL_TYPES)

    def vms(role: str, count: int, server_type: str) -> dict[str, Any]:
        return {"role": role, "count": count, "type": server_type, "location": location, "image": IMAGE}

    pools = {"lb": vms("balancer", 2, small), "server": vms("server", 3, answers.type or usual)}
    return pools | ({"web": vms("agent", 2, answers.type or usual)} if answers.kind == "hetzner" else {})


def _own(answers: Answers, pool: str, role: str, listed: list[str]) -> dict[str, Any]:
    hosts: dict[str, dict[str, Any]] = {}
    for number, written in enumerate(listed, 1):
        parts = found.groupdict() if (found := _HOST.fullmatch(written)) else {}
        name, address = parts.get("name") or f"{pool}-{number}", parts.get("bare") or parts.get("address") or written
        if name in hosts:
            raise Refusal([Problem(f"--{role}", f"the name {name} is a duplicate. Rename one.")])
        hosts[name] = {"address": address} | {key: parts[key] for key in ("user", "port") if parts.get(key)}
        # Hetzner's machines cannot dial a private address elsewhere.
        if answers.kind == "hybrid" and (ip := literal(address.strip("[]"))) and is_private(ip):
            hosts[name]["nat"] = True
    return {"role": role, "hosts": hosts} | ({"user": answers.user} if answers.user else {})
