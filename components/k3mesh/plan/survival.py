"""What still works when a host, a site or a Hetzner location is lost, on top of the nodes that are offline."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from typing import Literal

from k3mesh.plan.balancers import API, INGRESS, Frontend
from k3mesh.plan.build import Plan
from k3mesh.spec.problems import abridge

Kind = Literal["host", "site", "location"]
Relayed = dict[str, list[tuple[str, str]]]


@dataclass(frozen=True)
class Loss:
    kind: Kind
    name: str
    nodes: tuple[str, ...]
    outages: dict[str, str]
    """Why it no longer answers at the floating address, by service."""
    cut_pairs: int
    """Pairs of surviving nodes that have lost their relay."""


def services(plan: Plan) -> dict[str, Frontend]:
    """What answers at the floating address: `api`, `ingress` and each forward."""
    frontends = (*plan.balancers.frontends, *plan.balancers.udp)
    return {"ingress" if one.name in INGRESS else one.name: one for one in frontends}


def losses(plan: Plan, relayed: Relayed) -> list[Loss]:
    """`relayed` is the plan's `paths.relayed_pairs()`, which is costly enough to share."""
    served, offline = services(plan), set(plan.spec.offline)
    found = []
    for (kind, name), nodes in _domains(plan).items():
        down = offline.union(nodes)
        outages = {service: why for service, one in served.items() if (why := _outage(plan, one, down))}
        cut = sum(one not in down and other not in down for relay in nodes for one, other in relayed.get(relay, ()))
        found.append(Loss(kind, name, tuple(nodes), outages, cut))
    return found


def _domains(plan: Plan) -> dict[tuple[Kind, str], list[str]]:
    domains: dict[tuple[Kind, str], list[str]] = {}
    for node in plan.nodes:
        domains["host", node.name] = [node.name]
    for node in plan.nodes:
        if site := node.detail("site"):
            domains.setdefault(("site", site), []).append(node.name)
        elif not node.host:
            domains.setdefault(("location", node.location), []).append(node.name)
    return domains


def _outage(plan: Plan, frontend: Frontend, down: Set[str]) -> str | None:
    balancers = [name for name in plan.balancers.balancers if name not in down]
    if plan.balancers.balancers and not balancers:
        return "no balancer is left"
    if frontend.name == API:
        left, servers = sum(name not in down for name in frontend.backends), len(frontend.backends)
        return None if left > servers // 2 else f"{left} of {servers} servers are no quorum"

    # An ingress keeps its routes without the API, so only the way to its nodes counts.
    def backends() -> Iterator[str]:
        return (name for name in frontend.backends if name not in down)

    def reaches(balancer: str, node: str) -> bool:
        return plan.paths.direct(balancer, node) or plan.paths.relay(balancer, node) not in down

    if not any(backends()):
        return "none of its nodes is left"
    # The election does not look at these backends, so any balancer may hold the address.
    stranded = [balancer for balancer in balancers if not any(reaches(balancer, node) for node in backends())]
    return f"{abridge(stranded)} may hold the address, and has lost the relay to its nodes" if stranded else None
