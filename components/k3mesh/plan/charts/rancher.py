"""Rancher and cert-manager: which charts, how many replicas, and the settings that cannot work."""

from collections.abc import Iterator, Sequence

from k3mesh.plan.charts.chart import Chart, chart_problems, open_nodes
from k3mesh.plan.charts.rancher_versions import version_cautions, version_problems
from k3mesh.plan.charts.values import value_problems
from k3mesh.plan.flags import Flags
from k3mesh.plan.ingress import IngressPlan
from k3mesh.plan.nodes import Node, expand
from k3mesh.plan.record import Record
from k3mesh.spec import ClusterSpec, Problem, RancherSpec
from k3mesh.spec.problems import abridge

NAMESPACE = "cattle-system"
CERT_MANAGER_VERSION = "v1.21.3"
_MOST_REPLICAS = 3
_STATED_GB = 16
# Hetzner's types with a quarter of that or less. A type's size never changes, so this needs no token.
_SMALL_TYPES_GB = {
    **dict.fromkeys(("cx11", "cpx11", "cpx12"), 2),
    **dict.fromkeys(("cx21", "cx22", "cx23", "cax11", "cpx21", "cpx22"), 4),
}
_OWNED_VALUES_BY_FIX = {
    "Set rancher.hostname instead": "hostname",
    "Set rancher.replicas instead": "replicas",
    "Set rancher.tls instead": "tls ingress.tls",
    "Set rancher.letsEncrypt instead": "letsEncrypt",
    "Set rancher.ingressClass instead": "ingress.ingressClassName",
    "Set the secret config key rancherCa instead": "privateCA",
    "The first password is the secret output rancherPassword. Remove it": "bootstrapPassword",
    "Rancher is reached through an Ingress. Remove it": "ingress.enabled networkExposure",
}


class RancherPlan(Record):
    spec: RancherSpec
    replicas: int
    ingress_class: str
    chart: Chart
    cert_manager: Chart | None

    @property
    def url(self) -> str:
        return f"https://{self.spec.hostname}"


def plan_rancher(spec: ClusterSpec, nodes: Sequence[Node]) -> RancherPlan | None:
    if not (rancher := spec.rancher):
        return None
    cert_manager = Chart(
        name="cert-manager",
        repo="https://charts.jetstack.io",
        version=CERT_MANAGER_VERSION,
        namespace="cert-manager",
        seconds=rancher.timeout,
        leave_out="set rancher.certManager: false",
    )
    chart = Chart(
        name="rancher",
        repo="https://releases.rancher.com/server-charts/latest",
        version=rancher.version,
        namespace=NAMESPACE,
        seconds=rancher.timeout,
        leave_out="remove rancher from the stack file",
    )
    with_cert_manager = rancher.tls != "supplied" if rancher.cert_manager is None else rancher.cert_manager
    return RancherPlan(
        spec=rancher,
        replicas=rancher.replicas or min(_MOST_REPLICAS, len(open_nodes(nodes))),
        ingress_class=rancher.ingress_class or "traefik",
        chart=chart,
        cert_manager=cert_manager if with_cert_manager else None,
    )


def rancher_problems(
    spec: ClusterSpec, nodes: Sequence[Node], flags: Flags, ingress: IngressPlan | None, *, over_ssh: bool
) -> Iterator[Problem]:
    if not (rancher := spec.rancher):
        return
    yield from chart_problems("rancher", nodes, flags, over_ssh=over_ssh)
    yield from version_problems(rancher.version, spec.version)
    yield from _ingress_problems(rancher, ingress)
    if rancher.tls == "letsEncrypt" and not rancher.lets_encrypt:
        text = "is missing. Add it, like letsEncrypt: {email: ops@example.com}"
        yield Problem("rancher.letsEncrypt", text, about_absence=True)
    if rancher.tls != "letsEncrypt" and rancher.lets_encrypt:
        text = f"has no effect with tls: {rancher.tls}. Set tls: letsEncrypt, or remove it."
        yield Problem("rancher.letsEncrypt", text, rests_on=("rancher.tls",))
    yield from value_problems("rancher.values", rancher.values, _OWNED_VALUES_BY_FIX)


def _ingress_problems(rancher: RancherSpec, ingress: IngressPlan | None) -> Iterator[Problem]:
    rests_on = ("ingress.controller",)
    if not ingress:
        text = "is reached through an ingress, and the cluster has none. Set ingress: traefik, or ingress: own."
        yield Problem("rancher", text, rests_on=rests_on)
    elif ingress.controller == "own" and not rancher.ingress_class:
        text = "is missing. Name your controller's IngressClass, like ingressClass: nginx"
        yield Problem("rancher.ingressClass", text)
    elif ingress.controller == "traefik" and rancher.ingress_class not in (None, "traefik"):
        text = "is for your own controller, but 80 and 443 go to Traefik. Remove it, or set ingress: own."
        yield Problem("rancher.ingressClass", text, rests_on=rests_on)


def _memory_cautions(spec: ClusterSpec) -> Iterator[str]:
    types = {node.pool_name: node.pool.type or "" for node in open_nodes(expand(spec, None)) if not node.host}
    small = [
        f"pools.{pool}.type {name} has {_SMALL_TYPES_GB[name]} GB"
        for pool, name in types.items()
        if name in _SMALL_TYPES_GB
    ]
    if small:
        yield (
            f"Rancher asks for {_STATED_GB} GB of memory on each node, and may exhaust these: {abridge(small)}. "
            "Use a larger type, like cpx42, or add such a pool and taint the small ones."
        )


def rancher_cautions(spec: ClusterSpec, ingress: IngressPlan | None) -> Iterator[str]:
    if not (rancher := spec.rancher):
        return
    yield from _memory_cautions(spec)
    yield from version_cautions(rancher.version, spec.version)
    allowed = ingress.http.allow_cidrs if ingress else ()
    if rancher.tls == "letsEncrypt" and allowed and "0.0.0.0/0" not in allowed:
        yield "Let's Encrypt must reach port 80, which ingress.allowCidrs closes: Rancher will get no certificate."
