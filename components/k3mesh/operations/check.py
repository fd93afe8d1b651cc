"""The preflight phase's inspection and verdicts, for existing hosts, with nothing remembered afterwards."""

from collections.abc import Sequence
from typing import Any

from k3mesh.phases import preflight
from k3mesh.phases.fleet import Fleet
from k3mesh.phases.jobs import Keyring
from k3mesh.phases.key_agent import KeyAgent
from k3mesh.phases.preflight import Enrolment
from k3mesh.phases.roster import read_roster
from k3mesh.phases.ssh import Ssh
from k3mesh.phases.transport import Transport
from k3mesh.plan.mesh import Login, MeshPlan
from k3mesh.spec.problems import abridge


class _ForgetfulSsh(Ssh):
    """A jump host's key is checked against the operator's known_hosts, but a new one is noted only for this run."""

    def __init__(self, agent: KeyAgent, name: str, login: Login, keys: Sequence[str]) -> None:
        super().__init__(agent, name, login, keys)
        theirs = self._settings().get("userknownhostsfile", "")
        # ssh adds to the first file that is named.
        ours = f'UserKnownHostsFile "{self._folder}/jump_hosts" {theirs}\nUpdateHostKeys no\n'
        self._config.write_text(ours + self._config.read_text())


class _ForgetfulTransport(Transport):
    ssh_class = _ForgetfulSsh


def check_hosts(mesh: MeshPlan, keyring: Keyring, memory: Enrolment) -> dict[str, Any]:
    vms = [name for name, member in mesh.members.items() if member.login.provisioned]
    names = [name for name in mesh.online if name not in vms]
    offline = [name for name in mesh.members if name not in vms and name not in names]
    access = memory.access(keyring, mesh).narrowed(names)
    with Fleet(access, _ForgetfulTransport(access.keyring)) as fleet:
        roster = read_roster(fleet, best_effort=True)
        facts, _, problems = preflight.examine(fleet, mesh, memory, roster, names)
    remarks = {
        "Skipped, as Hetzner pools are made by pulumi up": vms,
        "Skipped, as they are listed in offline": offline,
        "No WireGuard in the kernel, so the slower wireguard-go is used": [
            name for name, found in facts.items() if not found["kernel_wireguard"]
        ],
    }
    return {
        "ok": not problems,
        "problems": [_problem(mesh, text) for text in problems],
        "examined": list(facts),
        "skipped": [*vms, *offline],
        "notes": [f"{remark}: {abridge(listed)}." for remark, listed in remarks.items() if listed],
    }


def _problem(mesh: MeshPlan, text: str) -> dict[str, str | None]:
    """Each starts with a host's name or a key path."""
    subject, _, message = text.partition(": ")
    member = mesh.members.get(subject)
    return {"host": subject if member else None, "path": member.path if member else subject, "message": message or text}
