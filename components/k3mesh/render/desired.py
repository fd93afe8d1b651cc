"""Everything that one host should have. Phases, doctor, the forecast and the mocks all ask here."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from k3mesh.plan.balancers import BalancerPlan
from k3mesh.plan.credentials import HetznerApi, Tokens
from k3mesh.plan.flags import Flags
from k3mesh.plan.k3s import K3sPlan
from k3mesh.plan.mesh import Member, MeshPlan
from k3mesh.plan.network.paths import Paths
from k3mesh.plan.roster import Roster
from k3mesh.render import flag_files, haproxy, keepalived, udp, wireguard
from k3mesh.render.firewall import firewall
from k3mesh.render.k3s import k3s_service
from k3mesh.render.node_program import node_sources
from k3mesh.render.service import File, Service
from k3mesh.render.setup import setup_files


@dataclass(frozen=True)
class DesiredState:
    """A plan that is left out gives no services. Without `tokens` and `hetzner`, no file holds a secret."""

    roster: Roster = field(default_factory=Roster)
    """Whoever is on it stays a peer and a backend, even after leaving the plan."""
    mesh: MeshPlan | None = None
    balancers: BalancerPlan | None = None
    k3s: K3sPlan | None = None
    tokens: Tokens | None = None
    hetzner: HetznerApi | None = None

    def services(self, name: str, joining: Flags | None = None) -> Iterator[Service]:
        """In the order of starting. `joining` is how a k3s node finds its cluster."""
        entry = self.roster.entries.get(name)
        if entry and self.mesh:
            yield firewall(
                self.mesh,
                self.mesh.profile_of(entry.member),
                entry.ssh_port,
                entry.serving.values(),
                entry.member.endpoint,
            )
            keys = {peer: other.public_key for peer, other in self.roster.entries.items()}
            yield wireguard.tunnel(name, self.mesh, *self._peers, keys)
            yield wireguard.tunnel_watch(node_sources())
        if entry and self.balancers and entry.member.balances:
            yield from self._balancer(self.balancers, name)
        if self.k3s and name in self.k3s.nodes:
            yield self._k3s(self.k3s, name, joining or {})

    def setup_files(self, name: str, secrets: Mapping[str, str] | None = None) -> list[File]:
        """Those that belong to no service."""
        return setup_files(self.mesh.setup_of(self.mesh.members[name]), secrets or {}) if self.mesh else []

    @cached_property
    def _peers(self) -> tuple[dict[str, Member], Paths]:
        assert self.mesh
        # Those on their way out relay for nobody.
        members = {
            name: entry.member if name in self.mesh.members else entry.member.model_copy(update={"offline": True})
            for name, entry in self.roster.entries.items()
        }
        return members, Paths(members, self.mesh.profiles)

    def _balancer(self, plan: BalancerPlan, name: str) -> Iterator[Service]:
        entries, candidates = self.roster.entries, self.roster.balancers
        unlisted = {
            backend for frontend in (*plan.frontends, *plan.udp) for backend in frontend.backends
        } - entries.keys()
        offline = unlisted | {other for other, entry in entries.items() if entry.member.offline}
        stacked = bool(entries[name].member.endpoint)
        flags = flag_files.UNDER_SELINUX if entries[name].selinux else flag_files.USUAL
        source = entries[name].member.mesh_address if stacked and plan.binds_source else None
        yield haproxy.haproxy(plan, plan.backends_on(self.roster), offline, stacked=stacked, flags=flags, source=source)
        if plan.udp:
            yield udp.udp_proxy(plan, offline, node_sources(), stacked=stacked)
        address = plan.failover.election_address(len(candidates))
        mover = plan.failover.mover(entries[name].member, self.hetzner.model_dump() if self.hetzner else {})
        links = {other: link for other, entry in candidates.items() if (link := plan.failover.vrrp_link(entry))}
        own_link = links.pop(name, None)
        yield keepalived.balancer_watch(plan, address, mover, node_sources(), links if stacked else None, flags)
        if address and own_link:
            yield keepalived.keepalived(plan, own_link, [link.address for link in links.values()], flags)

    def _k3s(self, plan: K3sPlan, name: str, joining: Flags) -> Service:
        node, tokens, secrets = plan.nodes[name], self.tokens, {}
        if tokens and node.role == "server":
            secrets["agent-token"] = tokens.agent_password
            if node.flags.get("etcd-s3") and tokens.s3_access_key and tokens.s3_secret_key:
                secrets |= {"etcd-s3-access-key": tokens.s3_access_key, "etcd-s3-secret-key": tokens.s3_secret_key}
        blank = dict.fromkeys(plan.registries.logins if plan.registries else (), "")
        return k3s_service(plan, name, secrets, joining, tokens.registry_passwords if tokens else blank)
