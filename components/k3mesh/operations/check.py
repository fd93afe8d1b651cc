"""The preflight phase's inspection and verdicts, for existing hosts, with nothing remembered afterwards."""

from pathlib import Path
from typing import Any

from k3mesh.phases import preflight
from k3mesh.phases.fleet import Fleet
from k3mesh.phases.jobs import Keyring
from k3mesh.phases.preflight import Enrolment
from k3mesh.phases.roster import read_roster
from k3mesh.phases.ssh import Ssh
from k3mesh.plan.mesh import Login, MeshPlan
from k3mesh.spec.problems import abridge


class _ForgetfulSsh(Ssh):
    """A jump host's key is checked against the operator's known_hosts, but a new one is noted only in `folder`."""

    def __init__(self, folder: Path, login: Login, keys: list[str]) -> None:
        super().__init__(folder, login, keys)
        theirs = self._settings().get("userknownhostsfile", "")
        # ssh adds to the first file that is named.
        ours = f'UserKnownHostsFile "{folder}/jump_hosts" {theirs}\nUpdateHostKeys no\n'
        self._config.write_text(ours + self._config.read_text())


class _ForgetfulFleet(Fleet):
    def ssh(self, name: str) -> Ssh:
        if name not in self._ssh:
            login = self.logins[name]
            self._ssh[name] = _ForgetfulSsh(Path(self._folder.name, name), login, self.access.keyring.keys_for(login))
        return self._ssh[name]


def check_hosts(mesh: MeshPlan, keyring: Keyring, memory: Enrolment) -> dict[str, Any]:
    vms = [name for name, member in mesh.members.items() if member.login.provisioned]
    names = [name for name in mesh.online if name not in vms]
    offline = [name for name in mesh.members if name not in vms and name not in names]
    with _ForgetfulFleet(memory.access(keyring, mesh).narrowed(names)) as fleet:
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
