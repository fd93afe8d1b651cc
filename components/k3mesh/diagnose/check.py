"""The preflight phase's inspection and verdicts, for existing hosts, with nothing remembered afterwards."""

from typing import Any

from k3mesh.lifecycle.hosts import preflight
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.phases.outcomes import KnownHosts
from k3mesh.plan.mesh import MeshPlan
from k3mesh.remote.access import Keyring
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.transport import Transport
from k3mesh.spec.problems import Problem, abridge


def check_hosts(mesh: MeshPlan, keyring: Keyring, memory: KnownHosts) -> dict[str, Any]:
    vms = [name for name, member in mesh.members.items() if member.login.provisioned]
    names = [name for name in mesh.online if name not in vms]
    offline = [name for name in mesh.members if name not in vms and name not in names]
    access = memory.access(keyring, mesh).narrowed(names)
    with Fleet(access, Transport(access.keyring, read_only=True)) as fleet:
        roster = read_roster(fleet, best_effort=True)
        facts, _, problems, down = preflight.examine(fleet, mesh, memory, roster, names)
    remarks = {
        "Skipped, as Hetzner pools are made by pulumi up": vms,
        "Skipped, as they are listed in offline": offline,
        "Skipped, as they are down and their pool has allowOffline": down,
        "No WireGuard in the kernel, so the slower wireguard-go is used": [
            name for name, found in facts.items() if not found["kernel_wireguard"]
        ],
    }
    return {
        "ok": not problems,
        "problems": [_as_json(mesh, problem) for problem in problems],
        "examined": list(facts),
        "skipped": [*vms, *offline, *down],
        "notes": [f"{remark}: {abridge(listed)}." for remark, listed in remarks.items() if listed],
    }


def _as_json(mesh: MeshPlan, problem: Problem) -> dict[str, str | None]:
    """Its path is a host's name or a key path."""
    member = mesh.members.get(problem.path)
    host, path = (member.name, member.path) if member else (None, problem.path)
    return {"host": host, "path": path, "message": problem.text}
