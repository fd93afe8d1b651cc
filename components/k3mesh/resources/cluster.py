"""The whole cluster: one plan, handed to each component in order."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any, cast

import pulumi
import pulumi_kubernetes as k8s
from pulumi import Input, Output, ResourceOptions

from k3mesh.lifecycle.k3s.observed import WARN_WITHIN
from k3mesh.phases.jobs import ClusterJob, HandoverJob, Job, K3sJob
from k3mesh.phases.outcomes import Generated, Outcome, Retired, Verified
from k3mesh.plan import Plan, Provisioned, build_plan, plan_settings
from k3mesh.plan.charts.certificates import Served
from k3mesh.plan.ingress import IngressPlan
from k3mesh.remote.access import Access
from k3mesh.resources import phase
from k3mesh.resources.addons import Addons
from k3mesh.resources.balancers import BalancerPair, BalancerPairArgs
from k3mesh.resources.credentials import Credentials, Supplied
from k3mesh.resources.deferred import resolve
from k3mesh.resources.engine import hasten_shutdown, hush_shutdown, refuse, require_safe_cli
from k3mesh.resources.guards import Guards
from k3mesh.resources.hetzner.volumes import HetznerVolumes
from k3mesh.resources.ingress import Ingress, IngressArgs
from k3mesh.resources.k3s import K3sAgents, K3sAgentsArgs, K3sServers, K3sServersArgs
from k3mesh.resources.mesh import Mesh, MeshArgs
from k3mesh.resources.rancher import Rancher, RancherArgs
from k3mesh.spec import ClusterSpec, Refusal


class Cluster(pulumi.ComponentResource):
    """A highly available k3s cluster. `spec` may also be a mapping, as a stack file holds it.

    Example:
        cluster = Cluster("prod", spec, credentials=Credentials(hcloud_token=token))
        pulumi.export("kubeconfig", cluster.kubeconfig)
    """

    join_address: Output[str]
    sans: Output[list[str]]
    floating_ip: Output[str]
    nodes: Output[dict[str, dict[str, str]]]
    kubeconfig: Output[str]
    server_token: Output[str]
    agent_token: Output[str]
    ingress: Ingress | None
    rancher: Rancher | None

    def __init__(
        self,
        name: str,
        spec: ClusterSpec | Mapping[str, Any],
        opts: ResourceOptions | None = None,
        *,
        credentials: Credentials | None = None,
    ) -> None:
        require_safe_cli()
        hush_shutdown()
        hasten_shutdown()
        credentials = credentials or Credentials()
        outline = _outline(spec, credentials)
        super().__init__("k3mesh:index:Cluster", name, None, opts)
        self._prefix = name
        for warning in (*outline.warnings, *credentials.unused(outline)):
            pulumi.log.warn(warning, self)
        child, supplied = ResourceOptions(parent=self), credentials.checked(outline)

        begun = phase.once(self, name, "secrets", supplied.apply(lambda _: Job()), Generated)
        generated = begun.outcome
        keyring = Output.all(supplied, generated).apply(lambda both: both[0].keyring(both[1]))
        tokens = Output.all(supplied, generated).apply(lambda both: both[0].tokens(both[1]))

        known, guards = resolve(outline.spec), Guards(self, name, keyring)
        provisioned: Input[Provisioned] | None = None
        if outline.hetzner:
            # Imported here, since the SDK is slow to load and many clusters never need it.
            from k3mesh.resources.hetzner.machines import HetznerMachines, HetznerMachinesArgs

            machines = HetznerMachinesArgs(
                plan=outline.hetzner,
                api=supplied.apply(Supplied.hetzner),
                keyring=guards.keyring,
                on_vm=guards.guard,
                api_sources=lambda so_far: _plan(known, so_far).apply(lambda plan: plan.api_sources),
            )
            provisioned = HetznerMachines(f"{name}-hetzner", machines, child).provisioned
        plan = _plan(known, provisioned)
        mesh_plan, k3s_plan = plan.apply(lambda plan: plan.mesh), plan.apply(lambda plan: plan.k3s)
        balancer_plan = plan.apply(lambda plan: plan.balancers)
        failover = supplied.apply(Supplied.hetzner) if outline.hetzner and outline.hetzner.floating_ip_types else None

        mesh = Mesh(f"{name}-mesh", MeshArgs(mesh_plan, keyring, gate=partial(self._hand_over, outline)), child)
        balancers = BalancerPair(f"{name}-balancers", BalancerPairArgs(mesh, balancer_plan, failover), child)
        servers = K3sServers(f"{name}-servers", K3sServersArgs(mesh, balancers, k3s_plan, tokens), child)
        agents = K3sAgents(f"{name}-agents", K3sAgentsArgs(mesh, servers, k3s_plan), child)

        job = Output.all(
            access=mesh.access,
            mesh=mesh_plan,
            balancers=balancer_plan,
            hetzner=failover,
            k3s=k3s_plan,
            tokens=servers.tokens,
        ).apply(lambda parts: ClusterJob(**parts, addons=outline.addons))
        # Up to date even when the servers' phase fails, which is when `k3mesh restore` needs it.
        phase.stored(self, f"{name}-record", job)
        earlier = [mesh.connected, balancers.balanced, servers.converged, agents.converged, agents.labelled]
        retired = phase.repeating(self, name, "retire", job, Retired, follows=earlier)
        guards.release(retired.outcome, mesh_plan)
        verified = phase.repeating(self, name, "verify", job, Verified, follows=[*earlier, retired])
        working = verified.stop_if_skipped(begun)
        Output.all(verified.outcome, servers.admin).apply(
            lambda both: self._warn_of(min(both[0].first_expiry, both[1].expires))
        )

        self.join_address = plan.apply(lambda plan: plan.endpoint.url)
        self.sans = plan.apply(lambda plan: plan.endpoint.sans)
        self.floating_ip = plan.apply(lambda plan: plan.endpoint.address)
        self.nodes = plan.apply(_node_table)
        kubeconfig: Output[str] = Output.secret(servers.admin.apply(lambda admin: admin.kubeconfig))
        # Whatever uses it waits until the cluster is known to work.
        self.kubeconfig = Output.secret(Output.all(kubeconfig, working).apply(lambda both: both[0]))
        self.server_token = Output.secret(servers.tokens.apply(lambda tokens: tokens.token("server")))
        self.agent_token = Output.secret(servers.tokens.apply(lambda tokens: tokens.token("agent")))

        addons = self._addons = Addons(
            name, self, outline.addons, kubeconfig, job.apply(_through_servers), verified, working
        )
        if outline.k3s.dns:
            addons.serve_dns()
        self.ingress = None
        if outline.ingress:
            resolved = plan.apply(lambda plan: cast(IngressPlan, plan.ingress))
            ingress = IngressArgs(addons, outline.ingress, resolved, job, outline.k3s.version)
            self.ingress = Ingress(f"{name}-ingress", ingress, child)
        self.rancher = None
        if outline.rancher and self.ingress:
            own_certificate = outline.rancher.spec.tls == "supplied"
            rancher = RancherArgs(
                addons,
                outline.rancher,
                seed=keyring.apply(lambda keyring: keyring.seed),
                certificate=supplied.apply(lambda given: cast(Served, given.certificate)) if own_certificate else None,
                private_ca=own_certificate and credentials.rancher_ca is not None,
                after=[self.ingress.answered.command],
            )
            self.rancher = Rancher(f"{name}-rancher", rancher, child)
        if outline.volumes:
            HetznerVolumes(f"{name}-volumes", addons, outline.volumes, supplied.apply(Supplied.hetzner), child)
        self.register_outputs({})

    @cached_property
    def provider(self) -> k8s.Provider:
        """A Kubernetes provider for your own resources. Prefer `resource_options`, which carries it."""
        return self._addons.provider("kubernetes")

    @property
    def resource_options(self) -> ResourceOptions:
        """For your own Kubernetes resources. They go with the cluster, so `pulumi destroy` needs no live API."""
        return ResourceOptions(provider=self.provider, deleted_with=self)

    def outputs(self) -> dict[str, Output[Any]]:
        """The stack outputs by their names, ready for `pulumi.export`."""
        return {
            "joinAddress": self.join_address,
            "sans": self.sans,
            "floatingIp": self.floating_ip,
            "nodes": self.nodes,
            "kubeconfig": self.kubeconfig,
            "serverToken": self.server_token,
            "agentToken": self.agent_token,
            **({"rancherUrl": self.rancher.url, "rancherPassword": self.rancher.password} if self.rancher else {}),
        }

    def _hand_over(self, plan: Plan, access: Output[Access]) -> pulumi.Resource:
        servers = plan.k3s.named("server")
        job = access.apply(
            lambda access: HandoverJob(
                access=access.narrowed(servers),
                servers=tuple(servers),
                traefik_ports=tuple(forward.node_port for forward in plan.forwards if forward.check),
                ingress_chosen=plan.spec.ingress is not None,
                service_lb=plan.k3s.runs_service_lb,
                service_lb_chosen=plan.spec.service_lb is not None,
            )
        )
        return phase.repeating(self, self._prefix, "handover", job, Outcome).command

    def _warn_of(self, expiry: datetime) -> None:
        if expiry - datetime.now(UTC) < WARN_WITHIN:
            text = f"A certificate of this cluster expires on {expiry:%Y-%m-%d}. Change reconcile to renew them all."
            pulumi.log.warn(text, self)


def _outline(spec: ClusterSpec | Mapping[str, Any], credentials: Credentials) -> Plan:
    """The plan as far as it is known before anything exists: enough to refuse, and to name every resource."""
    try:
        plan = build_plan(spec) if isinstance(spec, ClusterSpec) else plan_settings(spec)
    except Refusal as refusal:
        refuse(refusal)
    if problems := credentials.missing(plan):
        refuse(Refusal(problems))
    return plan


def _plan(spec: Output[ClusterSpec], provisioned: Input[Provisioned] | None) -> Output[Plan]:
    def build(both: list[Any]) -> Plan:
        try:
            return build_plan(*both)
        except Refusal as refusal:
            refuse(refusal)

    return Output.all(spec, provisioned).apply(build)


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
