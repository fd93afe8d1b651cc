"""All that `k3mesh plan` has found, and its JSON form."""

from dataclasses import asdict, dataclass, field
from decimal import ROUND_HALF_UP, Decimal
from typing import TYPE_CHECKING, Any

from pydantic.alias_generators import to_camel

from k3mesh.cli.common import problems_as_json
from k3mesh.forecast.duration import RESTART_SECONDS, about, of_upgrade
from k3mesh.plan import Plan
from k3mesh.plan.network.dialling import dialling
from k3mesh.plan.network.open_ports import open_ports
from k3mesh.plan.network.other_balancer import wanted_ports
from k3mesh.plan.nodes import PENDING
from k3mesh.plan.survival import Relayed, losses, services

if TYPE_CHECKING:
    from k3mesh.forecast.steps import Forecast
    from k3mesh.plan.hetzner.cost import Cost

Json = dict[str, Any]


@dataclass
class Report:
    plan: Plan
    forecast: "Forecast | None" = None
    cost: "Cost | None" = None
    notes: list[str] = field(default_factory=list)
    beside_others: list[str] = field(default_factory=list)
    """Warnings that follow from the project's other stacks."""

    @property
    def warnings(self) -> list[str]:
        return [*self.plan.warnings, *self.beside_others]

    @property
    def upgrade(self) -> str:
        k3s = self.plan.k3s
        pace = f" and {k3s.max_unavailable} of the agents at a time (maxUnavailable)" if k3s.named("agent") else ""
        return f"An upgrade of k3s takes {about(of_upgrade(k3s))}, at {RESTART_SECONDS} s for a restart{pace}."

    @property
    def all_notes(self) -> list[str]:
        return [*(self.forecast.notes if self.forecast else ()), *self.notes]


def money(amount: Decimal) -> str:
    return str(amount.quantize(Decimal("0.01"), ROUND_HALF_UP))


def summary(report: Report) -> Json:
    plan, forecast = report.plan, report.forecast
    relayed = plan.paths.relayed_pairs()
    found = {
        "joinAddress": plan.endpoint.url,
        "sans": plan.endpoint.sans,
        "warnings": report.warnings,
        "nodes": _nodes(plan, relayed),
        "ports": _ports(plan),
        "failures": _failures(plan, relayed),
        "cost": report.cost and _cost(report.cost),
        "notes": report.all_notes,
        "upgradeSeconds": of_upgrade(plan.k3s),
    }
    if not plan.balancers.balancers:
        found["balancer"] = _other_balancer(plan)
    return found | ({"steps": _steps(forecast), "problems": problems_as_json(forecast.problems)} if forecast else {})


def _peers(plan: Plan, relayed: Relayed) -> dict[str, dict[str, str]]:
    direct = dict.fromkeys(plan.mesh.members, "direct")
    peers = {name: direct.copy() for name in direct}
    for name in peers:
        del peers[name][name]
    for relay, pairs in relayed.items():
        for one, other in pairs:
            peers[one][other] = peers[other][one] = relay
    return peers


def _nodes(plan: Plan, relayed: Relayed) -> Json:
    peers = _peers(plan, relayed)
    dials = {name: sorted(group.dials) for group in dialling(plan) for name in group.nodes}
    return {
        node.name: {
            "role": node.role,
            "pool": node.pool_name,
            "addresses": [address for address in node.addresses if address != PENDING],
            "site": node.detail("site"),
            "location": node.location or None,
            "runs": plan.runs(node),
            "offline": plan.mesh.members[node.name].offline,
            "meshAddress": plan.mesh.members[node.name].mesh_address,
            "joinUrls": list(plan.k3s.nodes[node.name].join_urls) if node.name in plan.k3s.nodes else [],
            "peers": peers[node.name],
            "dials": [peer for peer in dials[node.name] if peer != node.name],
        }
        for node in plan.nodes
    }


def _ports(plan: Plan) -> list[Json]:
    return [
        {"protocol": one.protocol, "port": one.port, "for": one.purpose, "nodes": nodes, "from": one.sources}
        for one, nodes in open_ports(plan).items()
    ]


def _other_balancer(plan: Plan) -> list[Json]:
    return [{to_camel(key): value for key, value in asdict(wanted).items()} for wanted in wanted_ports(plan)]


def _failures(plan: Plan, relayed: Relayed) -> list[Json]:
    served = services(plan)
    return [
        {
            "kind": loss.kind,
            "name": loss.name,
            "nodes": loss.nodes,
            "survives": {name: name not in loss.outages for name in served} | {"relays": not loss.cut_pairs},
            "reasons": loss.outages,
            "cutPairs": loss.cut_pairs,
        }
        for loss in losses(plan, relayed)
    ]


def _steps(forecast: "Forecast") -> list[Json]:
    return [
        {
            "action": step.action,
            "nodes": step.nodes,
            "subject": step.subject,
            "detail": step.detail,
            "seconds": step.seconds,
            "quorum": step.quorum
            and {"up": step.quorum.up, "members": step.quorum.members, "holds": step.quorum.holds},
        }
        for step in forecast.steps
    ]


def _cost(cost: "Cost") -> Json:
    items = [
        {
            "item": item.name,
            "location": item.location,
            "count": item.count,
            "net": item.each and money(item.count * item.each.net),
            "gross": item.each and money(item.count * item.each.gross),
        }
        for item in cost.items
    ]
    total = {"net": money(cost.total.net), "gross": money(cost.total.gross)}
    return {"currency": cost.currency, "vatRate": money(cost.vat_rate), **total, "items": items}
