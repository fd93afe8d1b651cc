"""Rancher, with cert-manager or a supplied certificate."""

import hmac
from collections.abc import Sequence
from dataclasses import dataclass

import pulumi
from pulumi import Output, Resource

from k3mesh.plan.charts.certificates import Served
from k3mesh.plan.charts.rancher import NAMESPACE, RancherPlan
from k3mesh.render.rancher import CA_KEY, CA_SECRET, SUPPLIED_SECRET, cert_manager_values, rancher_values
from k3mesh.resources.addons import Addons
from k3mesh.resources.charts import Installation


@dataclass(frozen=True)
class RancherArgs:
    """`ClusterBase` makes these.

    Example: `cluster.rancher_args(cluster.ingress)`
    """

    addons: Addons
    plan: RancherPlan
    seed: Output[str]
    """The stack's secret, from which the first password follows."""
    certificate: Output[Served] | None = None
    private_ca: bool = False
    after: Sequence[Resource] = ()


class Rancher(pulumi.ComponentResource):
    """Installs cert-manager and then Rancher, and waits for each. `Cluster` makes it from the `rancher` setting.

    Example:
        settings = {**spec, "rancher": "rancher.example.com"}
        cluster = Cluster("prod", settings, credentials=Credentials(hcloud_token=token))
        pulumi.export("login", {"url": cluster.rancher.url, "password": cluster.rancher.password})
    """

    url: Output[str]
    password: Output[str]
    """The first password of the user admin. Secret."""

    def __init__(self, name: str, args: RancherArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("k3mesh:index:Rancher", name, None, opts)
        plan, after = args.plan, list(args.after)
        password: Output[str] = Output.secret(args.seed.apply(_first_password))
        if plan.cert_manager:
            cert_manager = Installation(self, f"{name}-cert-manager", args.addons, plan.cert_manager)
            after += cert_manager.install(cert_manager_values(), {})
        rancher = Installation(self, name, args.addons, plan.chart)
        if served := args.certificate:
            served.apply(self._warn)
            pair = served.apply(lambda served: {"tls.crt": served.chain, "tls.key": served.key})
            rancher.secret("certificate", NAMESPACE, SUPPLIED_SECRET, pair, "kubernetes.io/tls")
            if args.private_ca:
                rancher.secret("ca", NAMESPACE, CA_SECRET, served.apply(lambda served: {CA_KEY: served.ca}))
        values = rancher_values(plan, private_ca=args.private_ca)
        installed = rancher.install(values, {"bootstrapPassword": password}, hidden=[password], after=after)
        # Whatever uses it waits until Rancher is up.
        self.url = installed[-1].urn.apply(lambda _: plan.url)
        self.password = password
        self.register_outputs({})

    def _warn(self, served: Served) -> None:
        for text in served.warnings:
            pulumi.log.warn(text, self)


def _first_password(seed: str) -> str:
    # The blank keeps it apart from what is derived for a node's name.
    return hmac.new(seed.encode(), b"rancher password", "sha256").hexdigest()[:32]
