"""Clusters as users write them, and shorthands to edit and plan them."""

import copy
from pathlib import Path
from unittest.mock import sentinel

import pytest
from hypothesis import HealthCheck, settings

from k3mesh.plan import Provisioned, Vm, build_plan, plan_settings
from k3mesh.render.node_program import node_sources
from k3mesh.spec import Refusal
from k3mesh.spec.stack_file import cluster_settings

ROOT = Path(__file__).parents[2]
STACKS = sorted((ROOT / "stacks").glob("Pulumi.*.yaml"))
# Its text is in tests' ids, which must be the same in every process.
REMOVED = sentinel.REMOVED
NODE_PROGRAM = {f"/node/{name}.py": source for name, source in node_sources().items()}
_COMMON = {"name": "prod", "version": "v1.36.2+k3s1", "adminCidrs": ["198.51.100.7/32"]}


def hosts(role, **addresses):
    """A pool; `lb_1="192.0.2.11"` is the host lb-1."""
    listed = {name: host if isinstance(host, dict) else {"address": host} for name, host in addresses.items()}
    return {"role": role, "hosts": {name.replace("_", "-"): host for name, host in listed.items()}}


def vms(role, count, location="fsn1"):
    return {"role": role, "count": count, "type": "cpx22", "location": location}


SEGMENT = _COMMON | {
    "endpoint": {"vip": "192.0.2.100/24"},
    "pools": {
        "lb": hosts("balancer", lb_1="192.0.2.11", lb_2="192.0.2.12"),
        "server": hosts("server", server_1="192.0.2.21", server_2="192.0.2.22", server_3="192.0.2.23"),
        "agent": hosts("agent", agent_1="192.0.2.31", agent_2="192.0.2.32"),
    },
}
HETZNER = _COMMON | {"pools": {"lb": vms("balancer", 2), "server": vms("server", 3), "web": vms("agent", 2)}}
THREE = _COMMON | {"endpoint": SEGMENT["endpoint"], "pools": {"server": SEGMENT["pools"]["server"]}}
SINGLE = _COMMON | {"pools": {"server": hosts("server", server_1="192.0.2.21")}}
THEIRS = THREE | {"endpoint": {"address": "192.0.2.50"}}
MOVED = THREE | {"endpoint": {"vip": "198.18.0.7", "moveCommand": "/usr/local/bin/take-ip"}}
HETZNER_THREE = _COMMON | {"pools": {"server": vms("server", 3)}}


def edited(written, changes):
    """A copy with each value of `changes` put at its dotted path."""
    written = copy.deepcopy(written)
    for path, value in changes.items():
        *parents, key = path.split(".")
        place = written
        for parent in parents:
            place = place.setdefault(parent, {})
        if value is REMOVED:
            del place[key]
        else:
            place[key] = value
    return written


def problems_of(written):
    """What is refused, as text by key path."""
    with pytest.raises(Refusal) as refused:
        plan_settings(written)
    return {problem.path: problem.text for problem in refused.value.problems}


def plan_file(text):
    return plan_settings(*cluster_settings(text.encode() if isinstance(text, str) else text))


def deployed(written):
    """The plan once Hetzner has assigned its addresses, none of them next to another."""
    outline = plan_settings(written)
    if not outline.hetzner:
        return outline
    made = {
        name: Vm(id=str(number), ipv4=f"198.18.{number // 100}.{number % 100 * 2 + 1}", ipv6=f"2001:db8:f:{number}::1")
        for number, name in enumerate(outline.hetzner.vms, 1)
    }
    floating = {"ipv4": "203.0.113.200", "ipv6": "2001:db8:ff::1"}
    ips = {str(number): floating[kind] for number, kind in enumerate(outline.hetzner.floating_ip_types, 9001)}
    return build_plan(outline.spec, Provisioned(vms=made, floating_ips=ips))


def seeded(examples):
    return settings(
        max_examples=examples, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )
