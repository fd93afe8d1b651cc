"""An edit to a deployed cluster: who comes, stays and goes, and the steps that it takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from k3mesh.forecast.rendered import Layout
from k3mesh.lifecycle.k3s.membership import quorum
from k3mesh.phases.jobs import ClusterJob
from k3mesh.plan import Plan
from k3mesh.plan.credentials import Tokens
from k3mesh.plan.mesh import Member
from k3mesh.plan.roster import still_balancing

# The others change only by a rotation, which has steps of its own.
_EDITABLE_SECRETS = {"s3_access_key", "s3_secret_key", "registry_passwords"}


@dataclass(frozen=True)
class Quorum:
    """Of etcd's members at the worst moment of a step."""

    up: int
    members: int

    @property
    def holds(self) -> bool:
        return self.up >= quorum(self.members)


@dataclass(frozen=True)
class Step:
    action: str
    nodes: tuple[str, ...]
    subject: str
    """What the action is done to: `k3s`, another service, or something at Hetzner."""
    detail: str = ""
    quorum: Quorum | None = None
    seconds: int = 0
    """An estimate, for a step that takes nodes in turn."""


class Change:
    def __init__(self, job: ClusterJob | None, plan: Plan, tokens: Tokens | None = None) -> None:
        """Without a job, nothing is bootstrapped yet. Without `tokens`, no secret changes."""
        mesh, self.before, secrets = plan.mesh, Layout(plan.mesh, plan.balancers, plan.k3s, {}), None
        if job:
            was, now, resolved = job.mesh.members, mesh.members, job.access.resolved
            unchanged = {name for name in was if name in now and now[name].addresses == was[name].addresses}
            mesh = mesh.with_addresses({name: resolved[name] for name in resolved.keys() & unchanged})
            secrets = tokens and job.tokens.model_copy(update=tokens.model_dump(include=_EDITABLE_SECRETS))
            self.before = Layout(
                job.resolved_mesh, job.balancers, job.k3s, job.resolved_mesh.members, tokens and job.tokens
            )
        self.plan, self.after = plan, Layout(mesh, plan.balancers, plan.k3s, mesh.members, secrets)
        self.bootstrapping = job is None
        self.old, self.new = self.before.roster, self.after.roster

    def arriving(self, *roles: str) -> list[str]:
        return [name for name in self._online(roles) if name not in self.old]

    def rebuilt(self, *roles: str) -> list[str]:
        """Another machine under an old name."""
        return [name for name in self._online(roles) if name in self.old and not self._same_machine(name)]

    def staying(self, *roles: str) -> list[str]:
        return [name for name in self._online(roles) if name in self.old and self._same_machine(name)]

    def departing(self, *roles: str) -> list[str]:
        return [name for name, was in self.old.items() if name not in self.new and (not roles or was.role in roles)]

    def _online(self, roles: tuple[str, ...]) -> list[str]:
        return [name for name, now in self.new.items() if not now.offline and (not roles or now.role in roles)]

    def _same_machine(self, name: str) -> bool:
        was, now = self.old[name].login, self.new[name].login
        return (was.identity, was.provisioned) == (now.identity, now.provisioned)

    def _with(self, roster: Mapping[str, Member]) -> Layout:
        return Layout(self.after.mesh, self.after.balancers, self.after.k3s, dict(sorted(roster.items())))

    @cached_property
    def during(self) -> Layout:
        """Until `retire`, departing members stay on the roster, and all serve on what they did."""
        roster = {
            name: was.model_copy(update={"offline": was.offline or name in self.new}) for name, was in self.old.items()
        }
        for name in self._online(()):
            was, now = self.old.get(name, self.new[name]), self.new[name]
            roster[name] = still_balancing(now, was).model_copy(update={"serves": was.serves | now.serves})
        return self._with(roster)

    @cached_property
    def shifted(self) -> Layout:
        """Forwarded traffic has left the nodes that no longer take it."""
        serves = {name: now.serves for name, now in self.new.items()}
        roster = self.during.roster.items()
        return self._with({name: one.model_copy(update={"serves": serves.get(name, {})}) for name, one in roster})

    @cached_property
    def settled(self) -> Layout:
        staying = {name: member for name, member in self.shifted.roster.items() if name in self.new}
        return self._with(staying | {name: self.new[name] for name in self._online(())})
