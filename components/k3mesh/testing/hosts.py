"""Each host's files, from running the phases' own code against hosts that only take notes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import yaml

from k3mesh.phases.jobs import BalanceJob, K3sJob, MeshJob
from k3mesh.plan.mesh import Member
from k3mesh.plan.roster import Roster, assumed_roster
from k3mesh.render import k3s
from k3mesh.render.desired import DesiredState
from k3mesh.testing.resource import MockResource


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


def render(connect: MockResource, later: Iterable[MockResource]) -> dict[str, MockNode]:
    """The online hosts of one mesh. `later` are the resources that follow its connect phase."""
    connecting = MeshJob(**connect.job)
    mesh = connecting.mesh
    assumed = assumed_roster(mesh, (mesh.members[name] for name in mesh.online), link="eth0").entries
    keyed = {name: one.model_copy(update={"public_key": f"@PUBLIC_KEY_OF_{name}@"}) for name, one in assumed.items()}
    desired = DesiredState(Roster(entries=keyed), mesh)
    # The agents' job names the servers too, so it comes last.
    for command in sorted(later, key=lambda command: command.phase == "agents"):
        if command.phase == "balance":
            balance = BalanceJob(**command.job)
            desired = replace(desired, balancers=balance.balancers, hetzner=balance.hetzner)
        elif command.phase in ("servers", "agents"):
            job = K3sJob(**command.job)
            desired = replace(desired, k3s=job.k3s, tokens=job.tokens)

    def node(member: Member) -> MockNode:
        planned, tokens = desired.k3s.nodes.get(member.name) if desired.k3s else None, desired.tokens
        joining = tokens.joining(planned.role, planned.join_urls[0]) if planned and tokens else {}
        services = desired.services(member.name, joining)
        files = {file.path: file.content for service in services for file in service.files}
        files |= {file.path: file.content for file in desired.setup_files(member.name, connecting.setup_secrets)}
        return MockNode(member.name, member.role, member.mesh_address, files)

    return {name: node(mesh.members[name]) for name in mesh.online}
