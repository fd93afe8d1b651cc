"""From a few answers to a cluster's settings, which the plan then judges like any others."""

import re
from collections.abc import Mapping
from typing import Any

from k3mesh.plan.network.endpoint import is_private
from k3mesh.spec import Problem, Refusal
from k3mesh.spec.network_values import literal

# The kinds at Hetzner whose servers are the only VMs, and how many.
ONLY_SERVERS = {"hetzner-three": 3, "hetzner-single": 1}
KINDS = ("hetzner", "onprem", "hybrid", *ONLY_SERVERS)
HOST_FORM = "[NAME=][USER@]ADDRESS[:PORT]"
DEFAULT_NAME, DEFAULT_LOCATION = "prod", "fsn1"
_KEYS = {"--name": "name", "--k3s-version": "version", "--release-mirror": "releaseMirror"}
IMAGE = "debian-13"
# The balancers' type and the nodes'. The American locations sell an older line.
_TYPES = {"ash": ("cpx11", "cpx21"), "hil": ("cpx11", "cpx21")}
_USUAL_TYPES = ("cpx12", "cpx22")
_HOST = re.compile(r"(?:(?P<name>[^=]+)=)?(?:(?P<user>.+)@)?(?:(?P<bare>[^:]+|\[.+\]):(?P<port>\d+)|(?P<address>.*))")


def items(answer: str | None) -> list[str]:
    return re.findall(r"[^,\s]+", answer or "")


def settings_from(answers: Mapping[str, str]) -> dict[str, Any]:
    """`answers` are by flag."""
    settings: dict[str, Any] = {key: answers[flag] for flag, key in _KEYS.items() if flag in answers}
    if answers["--kind"] == "onprem":
        if endpoint := {key: answers[f"--{key}"] for key in ("vip", "address") if answers.get(f"--{key}")}:
            settings["endpoint"] = endpoint
        pools = {"lb": _own(answers, "lb", "balancer")} if items(answers.get("--balancer")) else {}
        pools["server"] = _own(answers, "server", "server")
    else:
        pools = _at_hetzner(answers)
    if items(answers.get("--agent")):
        pools["agent"] = _own(answers, "agent", "agent")
    # A pool that is added later then takes no public traffic unasked. Nor do agents far from Hetzner's balancers.
    front = "web" if "web" in pools else "agent" if "agent" in pools and answers["--kind"] == "onprem" else "server"
    settings["ingress"] = {"pools": [front]}
    return {"name": DEFAULT_NAME, **settings, "adminCidrs": items(answers["--admin-cidr"]), "pools": pools}


def _at_hetzner(answers: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    location = (answers.get("--location") or DEFAULT_LOCATION).strip().lower()
    small, usual = _TYPES.get(location, _USUAL_TYPES)

    def vms(role: str, count: int, server_type: str) -> dict[str, Any]:
        return {"role": role, "count": count, "type": server_type, "location": location, "image": IMAGE}

    if count := ONLY_SERVERS.get(answers["--kind"]):
        return {"server": vms("server", count, answers.get("--type") or usual)}
    pools = {"lb": vms("balancer", 2, small), "server": vms("server", 3, answers.get("--type") or usual)}
    return pools | ({"web": vms("agent", 2, answers.get("--type") or usual)} if answers["--kind"] == "hetzner" else {})


def _own(answers: Mapping[str, str], pool: str, role: str) -> dict[str, Any]:
    hosts: dict[str, dict[str, Any]] = {}
    for number, written in enumerate(items(answers.get(f"--{role}")), 1):
        parts = found.groupdict() if (found := _HOST.fullmatch(written)) else {}
        name, address = parts.get("name") or f"{pool}-{number}", parts.get("bare") or parts.get("address") or written
        if name in hosts:
            raise Refusal([Problem(f"--{role}", f"the name {name} is a duplicate. Rename one.")])
        hosts[name] = {"address": address} | {key: parts[key] for key in ("user", "port") if parts.get(key)}
        # Hetzner's machines cannot dial a private address elsewhere.
        if answers["--kind"] == "hybrid" and (ip := literal(address.strip("[]"))) and is_private(ip):
            hosts[name]["nat"] = True
    return {"role": role, "hosts": hosts} | ({"user": answers["--user"]} if answers.get("--user") else {})
