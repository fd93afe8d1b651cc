"""What a cluster's components share, and the arguments of each."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pulumi
import pulumi_kubernetes as k8s
from pulumi import Input, Output, ResourceOptions

from k3mesh.lifecycle.k3s.observed import WARN_WITHIN
from k3mesh.phases.jobs import ClusterJob, IngressTakeoverJob, Job, K3sJob, ResizeJob
from k3mesh.phases.outcomes import Generated, Outcome, Retired, Verified
from k3mesh.plan import Plan, build_plan, plan_settings
from k3mesh.plan.backups import RestoreSource
from k3mesh.plan.build import with_offline
from k3mesh.plan.charts.certificates import Served
from k3mesh.plan.credentials import HetznerApi
from k3mesh.plan.hetzner.machines import HetznerPlan
from k3mesh.plan.ingress import IngressPlan
from k3mesh.plan.record import digest
from k3mesh.remote.access import Access
from k3mesh.resources import phase
from k3mesh.resources.addons import Addons
from k3mesh.resources.balancers import BalancerPair, BalancerPairArgs
from k3mesh.resources.credentials import Credentials, Supplied
from k3mesh.resources.deferred import resolve
from k3mesh.resources.engine import applied, checked, prepare_program, refuse, short_stack_traces
from k3mesh.resources.guards import Guards
from k3mesh.resources.hetzner.arguments import HetznerMachinesArgs
from k3mesh.resources.hetzner.volumes import HetznerVolumes
from k3mesh.resources.ingress import Ingress, IngressArgs
from k3mesh.resources.k3s import K3sAgents, K3sAgentsArgs, K3sServers, K3sServersArgs
from k3mesh.resources.mesh import Mesh, MeshArgs
from k3mesh.resources.rancher import RancherArgs
from k3mesh.resources.setup_files import with_project_files
from k3mesh.resources.summary import RunSummary
from k3mesh.spec import ClusterSpec, Refusal

if TYPE_CHECKING:
    from k3mesh.resources.hetzner.machines import HetznerMachines


class ClusterBase(pulumi.ComponentResource):
    """A cluster's secrets and plan, for a program that makes the components itself. `Cluster` makes them all.

    Ask for each component's arguments in the order of the methods, and make it a child of this one.

    Example: `ClusterBase("edge", spec, credentials=Credentials(hcloud_token=token)).machines_args()`
    """

    outline: Plan
    """As far as it is known before anything exists: enough to refuse, and to name every resource."""
    join_address: Output[str]
    sans: Output[list[str]]
    floating_ip: Output[str]
    nodes: Output[dict[str, dict[str, str]]]
    kubeconfig: Output[str]
    server_token: Output[str]
    agent_token: Output[str]

    def __init__(
        self,
        name: str,
        spec: ClusterSpec | Mapping[str, Any],
        opts: ResourceOptions | None = None,
        *,
        credentials: Credentials | None = None,
    ) -> None:
        prepare_program()
        self._prefix, self._credentials = name, credentials or Credentials()
        outline = checked(build_plan, spec) if isinstance(spec, ClusterSpec) else checked(plan_settings, spec)
        outline = checked(with_project_files, outline, Path())
        if problems := self._credentials.missing(outline):
            refuse(Refusal(problems))
        self.outline = outline
        super().__init__("k3mesh:index:Cluster", name, None, opts)
        self._warn((*outline.warnings, *self._credentials.unused(outline)))
        self._supplied, self._spec = self._credentials.checked(outline), resolve(outline.spec)
        self._begun = self._secrets(outline.spec.rotate)
        self._summary = RunSummary(self, outline, self._spec, self._supplied, self._begun.outcome)
        self._keyring = applied(Supplied.keyring, self._supplied, self._begun.outcome)
        self._tokens = applied(Supplied.tokens, self._supplied, self._begun.outcome)
        self._guards = Guards(self, name, self._keyring)
        self._failover = self._hetzner_api if outline.hetzner and outline.hetzner.floating_ip_types else None
        with short_stack_traces():
            self._make_components(name)

    def _secrets(self, rotate: int) -> phase.Phase[Generated]:
        """Without `rotate` nothing reaches the resource, so taking that key out brings back no old secret."""
        job = self._supplied.apply(lambda given: given.secrets_job(rotate))
        if rotate:
            made = phase.revisable(self, self._prefix, "secrets", job, Generated, "rotate")
        else:
            made = phase.once(self, self._prefix, "secrets", job, Generated)
        applied(Supplied.replaced, self._supplied, made.outcome).apply(self._warn)
        return made

    def _warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            pulumi.log.warn(warning, self)

    def _make_components(self, name: str) -> None:
        """Left to the program."""

    @property
    def _hetzner_api(self) -> Output[HetznerApi]:
        return self._supplied.apply(Supplied.hetzner)

    def machines_args(self) -> HetznerMachinesArgs:
        if not self.outline.hetzner:
            refuse(f"{self._prefix} has no pool at Hetzner. Leave HetznerMachines out.")
        return HetznerMachinesArgs(
            plan=self.outline.hetzner,
            api=self._hetzner_api,
            keyring=self._guards.keyring,
            on_vm=self._guards.guard,
            api_sources=lambda so_far: applied(build_plan, self._spec, so_far).api_sources,
            resolved=applied(build_plan, self._spec).apply(lambda plan: cast(HetznerPlan, plan.hetzner)),
        )

    def mesh_args(self, machines: "HetznerMachines | None" = None) -> MeshArgs:
        if self.outline.hetzner and not machines:
            refuse(f"{self._prefix} has pools at Hetzner. Pass its HetznerMachines to mesh_args.")
        self._summary.components += [machines] if machines else []
        self._provisioned = machines.provisioned if machines else None
        self._plan = plan = applied(build_plan, self._spec, self._provisioned)
        self.join_address, self.sans, self.floating_ip = plan.endpoint.url, plan.endpoint.sans, plan.endpoint.address
        self.nodes = plan.apply(_node_table)
        edited = plan.k3s, plan.balancers, plan.addons, self._tokens, self._failover
        return MeshArgs(
            plan.mesh,
            self._keyring,
            gate=self._check_takeover,
            setup_secrets=self._supplied.setup_secrets,
            revision=applied(digest, *filter(None, edited)) if self._allows_offline else None,
        )

    @property
    def _allows_offline(self) -> bool:
        return any(node.pool.allow_offline for node in self.outline.nodes)

    def balancer_args(self, mesh: Mesh) -> BalancerPairArgs:
        if self._allows_offline:
            self._plan = applied(build_plan, applied(with_offline, self._spec, mesh.down), self._provisioned)
        return BalancerPairArgs(mesh, self._plan.balancers, self._failover)

    def server_args(self, mesh: Mesh, balancers: BalancerPair) -> K3sServersArgs:
        source = partial(RestoreSource, takes_volumes=self.outline.spec.restore_volumes)
        snapshot, secrets = self.outline.spec.restore_from, self._supplied.restore_secrets
        restore = applied(source, snapshot=snapshot, secrets=secrets) if snapshot else None
        early = not snapshot and self.outline.k3s.nodes.keys().isdisjoint(self.outline.balancers.balancers)
        return K3sServersArgs(mesh, balancers, self._plan.k3s, self._tokens, restore, starts_early=early)

    def agent_args(self, mesh: Mesh, servers: K3sServers) -> K3sAgentsArgs:
        return K3sAgentsArgs(mesh, servers, self._plan.k3s, installs_cni=self.outline.k3s.cni.by_chart)

    def finish(self, mesh: Mesh, balancers: BalancerPair, servers: K3sServers, agents: K3sAgents) -> None:
        """Removes the nodes that have left the plan, checks the cluster and its DNS, and sets the outputs."""
        name, plan, outline = self._prefix, self._plan, self.outline
        self._job = job = Output.all(
            access=mesh.access,
            mesh=plan.mesh,
            balancers=plan.balancers,
            hetzner=self._failover,
            k3s=plan.k3s,
            tokens=servers.tokens,
        ).apply(lambda parts: ClusterJob(**parts, addons=outline.addons))
        # Up to date even when the servers' phase fails, which is when `k3mesh restore` needs it.
        phase.stored(self, f"{name}-record", job)
        earlier: list[phase.Phase[Any]] = [
            mesh.connected,
            balancers.balanced,
            servers.converged,
            agents.converged,
            agents.labelled,
        ]
        retired = phase.repeating(self, name, "retire", job, Retired, follows=earlier)
        self._guards.release(retired.outcome, plan.mesh)
        self._summary.components += [mesh, balancers, servers, agents]
        read = self._summary.before_verify(retired)
        earlier += [retired, self._resize(outline.hetzner, [retired.command, read])] if outline.hetzner else [retired]
        revoked = self._revoke(after=[earlier[-1].command, servers.credentials])
        verified = phase.repeating(self, name, "verify", job, Verified, follows=earlier, after=[revoked.command, read])
        self._summary.tell(verified)
        working = verified.stop_if_skipped(self._begun)
        applied(self._warn_of, verified.outcome.first_expiry, servers.admin.expires)
        kubeconfig: Output[str] = Output.secret(servers.admin.apply(lambda admin: admin.kubeconfig))
        # Whatever uses it waits until the cluster is known to work.
        self.kubeconfig = Output.secret(applied(lambda text, _: text, kubeconfig, working))
        self.server_token = Output.secret(servers.tokens.apply(lambda tokens: tokens.token("server")))
        self.agent_token = Output.secret(servers.tokens.apply(lambda tokens: tokens.token("agent")))
        self._addons = Addons(name, self, outline.addons, kubeconfig, job.apply(_through_servers), verified, working)
        if outline.spec.upload_target:
            phase.repeating(self, name, "upload", self._addons.job, Outcome, after=[verified.command])
        self._resolved = [self._addons.serve_dns()] if outline.k3s.dns else []
        if outline.volumes:
            child = ResourceOptions(parent=self)
            offline = plan.apply(lambda plan: plan.volumes.offline if plan.volumes else 0)
            HetznerVolumes(f"{name}-volumes", self._addons, outline.volumes, self._hetzner_api, offline, child)

    def _revoke(self, after: list[pulumi.Resource]) -> phase.Phase[Outcome]:
        """Until there has been a rotation, it has no job and does not run."""
        rotated = self._begun.outcome.apply(lambda made: bool(made.rotations))
        job: Output[Any] = rotated.apply(lambda rotated: self._job if rotated else Job())
        return phase.in_place(self, self._prefix, "revoke", job, Outcome, runs=rotated, after=after)

    def _resize(self, hetzner: HetznerPlan, after: list[Input[pulumi.Resource]]) -> phase.Phase[Outcome]:
        types = {node: vm.type for node, vm in hetzner.vms.items()}
        job = applied(lambda job, api: ResizeJob(**dict(job), api=api, types=types), self._job, self._hetzner_api)
        return phase.repeating(self, self._prefix, "resize", job, Outcome, hosts=types, after=after)

    def ingress_args(self) -> IngressArgs:
        if not self.outline.ingress:
            refuse(f"{self._prefix} has no ingress. Leave Ingress out, or set ingress.")
        resolved = self._plan.apply(lambda plan: cast(IngressPlan, plan.ingress))
        return IngressArgs(
            self._addons, self.outline.ingress, resolved, self._job, self.outline.k3s.version, self._resolved
        )

    def rancher_args(self, ingress: Ingress) -> RancherArgs:
        if not self.outline.rancher:
            refuse(f"{self._prefix} has no rancher setting. Leave Rancher out, or set it.")
        is_supplied = self.outline.rancher.spec.tls == "supplied"
        return RancherArgs(
            self._addons,
            self.outline.rancher,
            seed=self._keyring.apply(lambda keyring: keyring.seed),
            certificate=self._supplied.apply(lambda given: cast(Served, given.certificate)) if is_supplied else None,
            private_ca=is_supplied and self._credentials.rancher_ca is not None,
            after=[ingress.answered.command],
        )

    @cached_property
    def provider(self) -> k8s.Provider:
        """A Kubernetes provider for your own resources. Prefer `resource_options`, which carries it."""
        return self._addons.provider("kubernetes")

    @property
    def resource_options(self) -> ResourceOptions:
        """For your own Kubernetes resources. They go with the cluster, so `pulumi destroy` needs no live API."""
        return ResourceOptions(provider=self.provider, deleted_with=self)

    def _check_takeover(self, access: Output[Access]) -> pulumi.Resource:
        plan, servers = self.outline, self.outline.k3s.named("server")
        job = access.apply(
            lambda access: IngressTakeoverJob(
                access=access.narrowed(servers),
                servers=tuple(servers),
                traefik_ports=tuple(forward.node_port for forward in plan.forwards if forward.check),
                ingress_chosen=plan.spec.ingress is not None,
                service_lb=plan.k3s.ships("servicelb"),
                service_lb_chosen=plan.spec.service_lb is not None,
            )
        )
        return phase.repeating(self, self._prefix, "handover", job, Outcome).command

    def _warn_of(self, *expiries: datetime) -> None:
        if (expiry := min(expiries)) - datetime.now(UTC) < WARN_WITHIN:
            text = f"A certificate of this cluster expires on {expiry:%Y-%m-%d}. Change reconcile to renew them all."
            pulumi.log.warn(text, self)


def _through_servers(job: ClusterJob) -> K3sJob:
    return K3sJob(
        access=job.access.narrowed(job.k3s.named("server")), k3s=job.k3s.narrowed("server"), tokens=job.tokens
    )


def _node_table(plan: Plan) -> dict[str, dict[str, str]]:
    return {
        node.name: {
            "role": node.role,
            "pool": node.pool_name,
            "address": node.addresses[0],
            "meshAddress": plan.mesh.members[node.name].mesh_address,
        }
        for node in plan.nodes
    }
