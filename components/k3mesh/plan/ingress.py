"""Who answers on 80 and 443, and which of k3s's packaged parts must therefore be off."""

from collections.abc import Iterator, Sequence
from ipaddress import ip_network
from typing import Any

from k3mesh.plan.charts.values import value_problems
from k3mesh.plan.flags import Flags, listed
from k3mesh.plan.network.endpoint import Endpoint
from k3mesh.plan.network.forwarding import Forward, PlainCheck, chosen_nodes, pool_problems, taken_on_balancers
from k3mesh.plan.network.profiles import LISTENERS, node_port_range
from k3mesh.plan.nodes import Node
from k3mesh.plan.record import Record
from k3mesh.spec import ClusterSpec, IngressSpec, Problem

LABEL = "k3mesh.io/ingress"
PING = PlainCheck(port=10280, path="/ping")
# The first patch release of each minor version with Traefik's chart 40.
CHART_40_FROM = {32: 999, 33: 13, 34: 9, 35: 6, 36: 2}
_OWNED_VALUES_BY_FIX = {
    "Set ingress.pools instead": "nodeSelector",
    "Set ingress.httpPort and httpsPort instead": "ports.web.hostPort ports.websecure.hostPort",
    "The balancers depend on it. Remove it": (
        "deployment.kind deployment.enabled hostNetwork updateStrategy service.type service.spec.type "
        "ports.traefik.hostPort ports.web.proxyProtocol ports.websecure.proxyProtocol"
    ),
    "Ingresses show the floating address. Remove it": (
        "providers.kubernetesIngress.ingressEndpoint providers.kubernetesIngress.publishedService"
    ),
}


class IngressPlan(Record):
    controller: str
    http: Forward
    https: Forward
    address: str
    trusted: tuple[str, ...]
    """The balancers' addresses or ranges: the only sources whose PROXY header counts."""
    at_once: int = 1
    """How many of its pods may be down during a rollout."""
    values: dict[str, Any] = {}

    @property
    def trusted_cidrs(self) -> list[str]:
        return [str(ip_network(source)) for source in self.trusted]

    @property
    def forwards(self) -> tuple[Forward, Forward]:
        return self.http, self.https

    @property
    def nodes(self) -> tuple[str, ...]:
        return self.http.nodes


def traefik_obstacle(spec: ClusterSpec, nodes: Sequence[Node], flags: Flags) -> str | None:
    """Why k3s's Traefik cannot serve the floating address, if it cannot."""
    if "traefik" in listed(flags, "disable"):
        return "k3s.disable lists traefik"
    if flags.get("disable-helm-controller"):
        return "k3s.disable-helm-controller keeps Traefik from being installed"
    workers = [node for node in nodes if node.role != "balancer"]
    if workers and all(node.repelling_taints for node in workers):
        return "every node has a taint, which keeps Traefik's install job from running"
    return _port_obstacle(spec, nodes)


def _port_obstacle(spec: ClusterSpec, nodes: Sequence[Node]) -> str | None:
    taken = taken_on_balancers(spec, nodes)
    return next((f"port {port} is taken by {taken[port]}" for port in (80, 443) if port in taken), None)


def choose(spec: ClusterSpec, nodes: Sequence[Node], flags: Flags) -> IngressSpec | None:
    """None leaves k3s's parts alone: on request, or if the stack file is silent and rules the default out."""
    if spec.ingress and spec.ingress.controller == "unmanaged":
        return None
    return spec.ingress or (None if traefik_obstacle(spec, nodes, flags) else IngressSpec())


def disabled_parts(spec: ClusterSpec, wanted: IngressSpec | None, flags: Flags) -> list[str]:
    off = {
        "servicelb": wanted is not None if spec.service_lb is None else not spec.service_lb,
        "traefik": wanted is not None and wanted.controller != "traefik",
    }
    return [part for part, is_off in off.items() if is_off and part not in listed(flags, "disable")]


def plan_ingress(
    spec: ClusterSpec, wanted: IngressSpec | None, nodes: Sequence[Node], endpoint: Endpoint, trusted: tuple[str, ...]
) -> IngressPlan | None:
    if wanted is None or wanted.controller == "none":
        return None
    packaged, names = wanted.controller == "traefik", chosen_nodes(nodes, wanted.pools)
    http, https = (
        Forward(
            name=name,
            path="ingress",
            port=port,
            node_port=node_port,
            nodes=names,
            allow_cidrs=wanted.allow_cidrs,
            proxy_protocol=packaged or bool(wanted.proxy_protocol),
            check=PING if packaged else None,
        )
        for name, port, node_port in (("http", 80, wanted.http_port), ("https", 443, wanted.https_port))
    )
    # An offline node's pod counts as down, and would otherwise stall every rollout.
    offline = len(set(names) & set(spec.offline))
    return IngressPlan(
        controller=wanted.controller,
        http=http,
        https=https,
        address=endpoint.address,
        trusted=trusted,
        at_once=offline + max(1, min(spec.unavailable_of(len(names)), len(names) - offline - 1)),
        values=wanted.values,
    )


def ingress_problems(spec: ClusterSpec, nodes: Sequence[Node], flags: Flags) -> Iterator[Problem]:
    if spec.service_lb and "servicelb" in listed(flags, "disable"):
        yield Problem("serviceLb", "is true, but k3s.disable lists servicelb. Remove one of them.")
    if (wanted := spec.ingress) is None:
        return
    needless = {"traefik": set(), "own": {"values"}}.get(wanted.controller, set(IngressSpec.model_fields))
    for field in sorted(wanted.model_fields_set & needless - {"controller"}):
        text = f"has no effect with controller: {wanted.controller}. Remove it."
        yield Problem(f"ingress.{IngressSpec.model_fields[field].alias}", text)
    if wanted.controller in ("none", "unmanaged"):
        return
    yield from pool_problems(spec, nodes, "ingress", wanted.pools)
    if wanted.http_port == wanted.https_port:
        yield Problem("ingress.httpsPort", "equals httpPort. Give each its own.", rests_on=("ingress.httpPort",))
    packaged = wanted.controller == "traefik"
    if obstacle := traefik_obstacle(spec, nodes, flags) if packaged else _port_obstacle(spec, nodes):
        text = f"cannot serve 80 and 443, since {obstacle}. Change that, or set ingress: false."
        yield Problem("ingress", text, rests_on=("ingress.controller",))
    if packaged:
        yield from _traefik_problems(wanted, nodes, flags)


def _traefik_problems(wanted: IngressSpec, nodes: Sequence[Node], flags: Flags) -> Iterator[Problem]:
    if wanted.proxy_protocol is False:
        text = "cannot be off for Traefik, or apps would not see their clients. Remove it."
        yield Problem("ingress.proxyProtocol", text, rests_on=("ingress.controller",))
    lowest, highest = map(int, node_port_range(flags).split("-"))
    names = set(chosen_nodes(nodes, wanted.pools))
    taken = {*LISTENERS, PING.port, *(node.detail("port") or 22 for node in nodes if node.name in names)}
    for key, port in (("httpPort", wanted.http_port), ("httpsPort", wanted.https_port)):
        if port in taken or (lowest <= port <= highest and port not in (80, 443)):
            text = f"{port} is a NodePort or in use on nodes. Pick another; for NodePorts, set controller: own."
            yield Problem(f"ingress.{key}", text, rests_on=("ingress.controller",))
    yield from value_problems("ingress.values", wanted.values, _OWNED_VALUES_BY_FIX)
