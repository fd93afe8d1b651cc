"""Ports 80 and 443."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import pulumi
from pulumi import Output, Resource

from k3mesh.phases.jobs import ClusterJob, IngressJob
from k3mesh.phases.outcomes import Outcome
from k3mesh.plan.ingress import LABEL, IngressPlan
from k3mesh.plan.outline import UNKNOWN_ADDRESS
from k3mesh.render.packaged import TRAEFIK_CONFIG, traefik_config
from k3mesh.resources import phase
from k3mesh.resources.addons import Addons
from k3mesh.resources.engine import applied


@dataclass(frozen=True)
class IngressArgs:
    """`ClusterBase` makes these.

    Example: `cluster.ingress_args()`
    """

    addons: Addons
    outline: IngressPlan
    """As far as it is known before any machine exists."""
    plan: Output[IngressPlan]
    job: Output[ClusterJob]
    version: str
    after: Sequence[Resource] = ()
    """Checks that come first. Traefik starts meanwhile."""


class Ingress(pulumi.ComponentResource):
    """Sets k3s's Traefik up behind the balancers, or waits for your own controller, until 80 and 443 answer.

    `Cluster` makes it. Give your own controller its ports from here, so that they cannot disagree.

    Example:
        values = {"controller": {"service": {"type": "NodePort", "nodePorts": cluster.ingress.ports}}}
    """

    ports: dict[str, int]
    """`http` and `https`: the ports of the nodes that 80 and 443 are forwarded to."""
    node_selector: dict[str, str]
    """Selects the nodes that they are forwarded to."""
    trusted_cidrs: list[str]
    """The balancers, as the nodes see them."""
    answered: phase.Phase[Outcome]

    def __init__(self, name: str, args: IngressArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("k3mesh:index:Ingress", name, None, opts)
        self._prefix, self._args = name, args
        self.ports = {forward.name: forward.node_port for forward in args.outline.forwards}
        self.node_selector = {LABEL: "true"}
        self.trusted_cidrs = [cidr for cidr in args.outline.trusted_cidrs if cidr != f"{UNKNOWN_ADDRESS}/32"]
        configured = [self._configure_traefik()] if args.outline.controller == "traefik" else []
        self.answered = self._await_answer(name, [*configured, *args.after], insists=False)
        self.register_outputs({})

    def expect_after(self, *resources: Resource) -> None:
        """Fail `up` unless 80 and 443 answer once these exist: your own controller, or your own CNI."""
        self._await_answer(f"{self._prefix}-expected", resources, insists=True)

    def _configure_traefik(self) -> Resource:
        addons = self._args.addons
        config = partial(traefik_config, version=self._args.version, addons=addons.plan)
        # Only the values wait for the machines: an unknown name would be previewed as a replacement.
        manifest = config(self._args.outline) | {"spec": self._args.plan.apply(config)["spec"]}
        name = f"{self._prefix}-traefik"
        directly = partial(addons.custom_resource, self, name, manifest, retain_on_delete=True)
        return addons.adjust(self, name, TRAEFIK_CONFIG, manifest, directly)

    def _await_answer(self, prefix: str, after: Sequence[Resource], *, insists: bool) -> phase.Phase[Outcome]:
        addons = self._args.addons

        def assemble(job: ClusterJob, ingress: IngressPlan) -> IngressJob:
            parts = {part: getattr(job, part) for part in ("access", "balancers", "k3s", "tokens")}
            return IngressJob(**parts, ingress=ingress, insists=insists, over_ssh=addons.plan.over_ssh)

        job = applied(assemble, self._args.job, self._args.plan)
        return phase.repeating(self, prefix, "answer", job, Outcome, follows=[addons.verified], after=after)
