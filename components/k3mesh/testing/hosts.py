"""Each host's files, from running the phases' own code against hosts that only take notes."""

import io
from collections import defaultdict
from collections.abc import Iterable
from contextlib import redirect_stderr
from dataclasses import dataclass
from typing import Any

import yaml

from k3mesh.phases import balance, tunnels
from k3mesh.phases.fleet import Fleet
from k3mesh.phases.installer import Installer
from k3mesh.phases.jobs import BalanceJob, K3sJob, MeshJob
from k3mesh.phases.roster import Entry, Roster
from k3mesh.plan.links import Link
from k3mesh.plan.mesh import Member, MeshPlan
from k3mesh.render import k3s
from k3mesh.testing.resource import MockResource

_ROLE_BY_PHASE = {"servers": "server", "agents": "agent"}


@dataclass(frozen=True)
class MockNode:
    """What a host would be given. Its link is taken to be eth0, and WireGuard's keys are placeholders.

    Example: `stack.node("server-1").k3s["tls-san"]`
    """

    name: str
    role: str
    mesh_address: str
    files: dict[str, str]
    """The text of each file, by its path."""

    @property
    def k3s(self) -> dict[str, Any]:
        """k3s's configuration, with the drop-in that says how to join."""
        if k3s.CONFIG not in self.files:
            raise LookupError(f"{self.name} is a {self.role}, and runs no k3s.")
        return dict(yaml.safe_load(self.files[k3s.CONFIG] + self.files[k3s.JOIN_CONFIG]))


class _NoteTakers(Fleet):
    def __init__(self, job: MeshJob) -> None:
        super().__init__(job.access)
        self.files: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._holder, self._floating_ips = "", list[str]()

    def balance(self, job: BalanceJob, roster: Roster) -> None:
        self._holder = balance.online(job)[0]
        self._floating_ips = list(getattr(job.balancers.failover, "floating_ips", ()))
        balance.configure(self, job, roster)

    def call(self, name: str, verb: str, /, *, within: float = 0, **arguments: Any) -> Any:
        for service in (*arguments.values(), *arguments.get("services", ())):
            if isinstance(service, dict):
                self.files[name] |= {file["path"]: file["content"] for file in service.get("files", ())}
        if verb == "holder.report":
            routed_to = {ip: int(self.logins[name].identity) for ip in self._floating_ips}
            assignment = {"routed_to": routed_to, "error": None}
            return {"holds": name == self._holder, "backends": {}, "assignment": assignment}
        return []


def render(connect: MockResource, later: Iterable[MockResource]) -> dict[str, MockNode]:
    """The online hosts of one mesh. `later` are the resources that follow its connect phase."""
    job = MeshJob(**connect.job)
    members = [job.mesh.members[name] for name in job.mesh.online]
    roster = Roster(entries={member.name: _entry(job.mesh, member) for member in members})
    with _NoteTakers(job) as fleet, redirect_stderr(io.StringIO()):
        tunnels.push(fleet, job.mesh, roster)
        for command in later:
            if command.phase == "balance":
                fleet.balance(BalanceJob(**command.job), roster)
            elif role := _ROLE_BY_PHASE.get(command.phase or ""):
                installer = Installer(fleet, K3sJob(**command.job))
                for name in installer.online(role):
                    installer.apply(name, installer.joining(name, installer.plan.nodes[name].join_urls[0]))
    return {one.name: MockNode(one.name, one.role, one.mesh_address, fleet.files[one.name]) for one in members}


def _entry(mesh: MeshPlan, member: Member) -> Entry:
    profile = mesh.profiles[member.role]
    link = Link(name=profile.shared_link or "eth0", address=member.site_address or member.addresses[0])
    return Entry(
        member=member,
        public_key=f"@PUBLIC_KEY_OF_{member.name}@",
        ssh_port=member.login.port or 22,
        shared_link=link if profile.shared_address else None,
    )
