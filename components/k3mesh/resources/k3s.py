"""The k3s servers and agents."""

from collections.abc import Sequence
from dataclasses import dataclass

import pulumi
from pulumi import Input, Output

from k3mesh.lifecycle.k3s.backups.rebuild import TOO_LATE
from k3mesh.phases.jobs import BootstrapJob, K3sJob
from k3mesh.phases.outcomes import Admin, Bootstrapped, Outcome
from k3mesh.plan.backups import RestoreSource
from k3mesh.plan.credentials import Tokens
from k3mesh.plan.k3s import K3sPlan
from k3mesh.remote.access import Access
from k3mesh.resources import phase, triggers
from k3mesh.resources.balancers import BalancerPair
from k3mesh.resources.engine import applied, refuse
from k3mesh.resources.mesh import Mesh


def _job(mesh: Mesh, plan: Output[K3sPlan], tokens: Input[Tokens], visits: Sequence[str]) -> Output[K3sJob]:
    names = plan.apply(lambda plan: [name for role in visits for name in plan.named(role)])
    return applied(K3sJob, access=applied(Access.narrowed, mesh.access, names), k3s=plan, tokens=tokens)


@dataclass(frozen=True)
class K3sServersArgs:
    """The servers start once the mesh and the balancers are up.

    Example: `base.server_args(mesh, pair)`
    """

    mesh: Mesh
    balancers: BalancerPair
    plan: Input[K3sPlan]
    tokens: Input[Tokens]
    restore: Input[RestoreSource] | None = None
    """The snapshot to build a new cluster from."""
    starts_early: bool = False
    """The first server does not wait for the balancers. No server may be one: two phases cannot both lock it."""


class K3sServers(pulumi.ComponentResource):
    """Bootstraps the cluster once, and from then on joins, updates and repairs its servers without risking the quorum.

    Example: `K3sServers("servers", base.server_args(mesh, pair), pulumi.ResourceOptions(parent=base))`
    """

    tokens: Output[Tokens]
    """With the CA's hash. Secret."""
    admin: Output[Admin]
    """The kubeconfig and its expiry. Secret."""
    converged: phase.Phase[Outcome]

    def __init__(self, name: str, args: K3sServersArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("k3mesh:index:K3sServers", name, None, opts)
        plan = Output.from_input(args.plan).apply(lambda plan: plan.narrowed("server"))
        after = [args.mesh.connected.command, args.balancers.balanced.command]
        first = _job(args.mesh, plan, args.tokens, ["server"])
        first = applied(lambda job, source: BootstrapJob(**dict(job), restore=source), first, args.restore)
        before_found = [args.mesh.connected.command] if args.starts_early else after
        found = phase.once(self, name, "found", first, Bootstrapped, after=before_found).outcome
        if args.restore is not None:
            found = found.apply(lambda found: found if found.restored else refuse(TOO_LATE))
        self.tokens = applied(lambda tokens, ca: tokens.model_copy(update={"ca_hash": ca}), args.tokens, found.ca_hash)
        job, hosts = _job(args.mesh, plan, self.tokens, ["server"]), applied(triggers.of_k3s, plan, "server")
        self.converged = phase.repeating(self, name, "servers", job, Outcome, hosts=hosts, after=after)
        read = phase.in_place(self, name, "credentials", job, Admin, follows=[self.converged])
        self.admin, self.credentials = read.outcome, read.command
        self.register_outputs({})


@dataclass(frozen=True)
class K3sAgentsArgs:
    """The agents join once the servers are up.

    Example: `base.agent_args(mesh, servers)`
    """

    mesh: Mesh
    servers: K3sServers
    plan: Input[K3sPlan]
    installs_cni: bool = False


class K3sAgents(pulumi.ComponentResource):
    """Joins and updates the agents, installs Cilium if planned, then gives every node its labels and taints.

    Example: `K3sAgents("agents", base.agent_args(mesh, servers), pulumi.ResourceOptions(parent=base))`
    """

    converged: phase.Phase[Outcome]
    labelled: phase.Phase[Outcome]

    def __init__(self, name: str, args: K3sAgentsArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("k3mesh:index:K3sAgents", name, None, opts)
        whole, servers = Output.from_input(args.plan), args.servers
        plan = whole.apply(lambda plan: plan.narrowed("server", "agent"))
        job, hosts = _job(args.mesh, plan, servers.tokens, ["server", "agent"]), applied(triggers.of_k3s, plan, "agent")
        # After `credentials`, which is quick, since a phase that overlaps another needs a worker of its own.
        after = [servers.converged.command, servers.credentials, args.mesh.connected.command]
        self.converged = phase.repeating(self, name, "agents", job, Outcome, hosts=hosts, after=after)
        job = _job(args.mesh, whole, servers.tokens, ["server"])
        earlier = [servers.converged, self.converged]
        if args.installs_cni:
            earlier += [phase.repeating(self, name, "cni", job, Outcome, follows=earlier)]
        self.labelled = phase.repeating(self, name, "labels", job, Outcome, follows=earlier)
        self.register_outputs({})
