"""The facts beside the plan, and what the verdicts so far already explain."""

from dataclasses import dataclass, field
from functools import cached_property

from k3mesh.diagnose.doctor.facts import Facts, History, HostFacts, MeshPath
from k3mesh.kube.client import Object
from k3mesh.lifecycle.k3s.membership import Survey
from k3mesh.lifecycle.k3s.observed import Observed
from k3mesh.phases.jobs import ClusterJob
from k3mesh.plan.network.paths import Paths
from k3mesh.plan.roster import Roster
from k3mesh.render.desired import DesiredState
from k3mesh.render.service import Service


@dataclass
class Case:
    job: ClusterJob
    facts: Facts
    history: History = field(default_factory=History)
    lost: set[str] = field(default_factory=set)
    """Hosts that are known to take no part in the mesh."""
    idle: set[str] = field(default_factory=set)
    """Hosts whose k3s or HAProxy is known not to serve."""
    blank: set[str] = field(default_factory=set)
    """Hosts that were never set up whole."""
    cut: set[frozenset[str]] = field(default_factory=set)
    """Pairs whose path is known to be broken."""

    def serves(self, name: str) -> bool:
        """Whether it is online, and no finding so far says that it cannot work."""
        return name in self.job.access.logins and name not in self.lost and name not in self.idle

    def sound(self, one: str, other: str) -> bool:
        """Whether a failure between the two would be news."""
        return self.serves(one) and self.serves(other) and frozenset((one, other)) not in self.cut

    def role(self, name: str) -> str:
        return self.job.mesh.members[name].role

    def seen(self, *roles: str) -> dict[str, HostFacts]:
        return {name: facts for name, facts in self.facts.hosts.items() if self.role(name) in roles}

    @property
    def balancers(self) -> dict[str, HostFacts]:
        return {name: facts for name, facts in self.facts.hosts.items() if name in self.job.balancers.balancers}

    def address(self, name: str) -> str:
        return self.job.mesh.members[name].mesh_address

    def as_root(self, name: str, command: str) -> str:
        sudo = "" if self.job.mesh.members[name].login.user in (None, "root") else "sudo "
        return f"k3mesh ssh {name} {sudo}{command}"

    def journal(self, name: str, unit: str) -> str:
        return self.as_root(name, f"journalctl -e -u {unit.removesuffix('.service')}")

    def path(self, source: str, target: str) -> MeshPath | None:
        return (self.facts.hosts[source].paths or {}).get(self.address(target))

    @cached_property
    def roster(self) -> Roster:
        copies = (facts.roster for facts in self.facts.hosts.values() if facts.roster)
        return max(copies, key=lambda copy: copy.serial, default=Roster())

    @cached_property
    def desired(self) -> DesiredState:
        job = self.job
        return DesiredState(self.roster, job.resolved_mesh, job.balancers, job.k3s, job.tokens, job.hetzner)

    def wanted(self, name: str) -> list[Service]:
        """A node's are listed once for each join URL, since any of them is right."""
        node = self.job.k3s.nodes.get(name)
        joinings = [self.job.tokens.joining(node.role, url) for url in node.join_urls] if node else [{}]
        return list(dict.fromkeys(one for joining in joinings for one in self.desired.services(name, joining)))

    @cached_property
    def routes(self) -> Paths:
        return Paths(self.job.resolved_mesh.members, self.job.mesh.profiles)

    @cached_property
    def survey(self) -> Survey:
        planned = self.job.k3s.named("server")
        addresses = {name: entry.member.mesh_address for name, entry in self.roster.with_role("server").items()}
        seen = {
            name: Observed(ready=facts.ready, members=facts.members, authority=facts.authority)
            for name, facts in self.seen("server").items()
        }
        return Survey(planned, addresses | {name: self.address(name) for name in planned}, seen)

    @cached_property
    def nodes(self) -> dict[str, Object] | None:
        """Kubernetes's Nodes, if any server could list them."""
        lists = (self.facts.hosts[name].nodes for name in self.survey.ready)
        return next((nodes for nodes in lists if nodes is not None), None)

    @cached_property
    def active_balancers(self) -> list[str]:
        plan = self.job.balancers
        address = plan.failover.election_address(len(self.roster.balancers or plan.balancers))
        return [name for name, facts in self.balancers.items() if not address or facts.balancer.holds]

    @property
    def routed_to(self) -> dict[str, str | None]:
        """Where Hetzner sends each floating IP, by its id."""
        logins = {name: member.login for name, member in self.job.mesh.members.items()}
        names = {login.identity: name for name, login in logins.items() if login.provisioned}
        servers = self.facts.hetzner.routed_to if self.facts.hetzner else {}
        return {ip: names.get(str(id_), f"the server {id_}") if id_ else None for ip, id_ in servers.items()}
