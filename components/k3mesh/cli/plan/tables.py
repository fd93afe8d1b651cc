"""`k3mesh plan` for people."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import TYPE_CHECKING

from k3mesh.cli.plan.report import Report, money
from k3mesh.cli.table import Rows, plain_console, table
from k3mesh.plan import Plan
from k3mesh.plan.network.dialling import dialling
from k3mesh.plan.network.open_ports import MESH, open_ports
from k3mesh.plan.network.other_balancer import wanted_ports
from k3mesh.plan.nodes import PENDING
from k3mesh.plan.survival import losses, services
from k3mesh.spec.problems import abridge

if TYPE_CHECKING:
    from k3mesh.forecast.steps import Forecast
    from k3mesh.plan.hetzner.cost import Cost

_PIPED_WIDTH = 160
NO_STEPS = "No edit calls for pulumi up to create, restart, reload or remove anything."
STEPS = "What pulumi up would do"


def headline(plan: Plan) -> str:
    return f"Cluster {plan.spec.name}, k3s {plan.spec.version}, at {plan.endpoint.url}"


def sections(report: Report) -> dict[str, Rows]:
    """By title."""
    plan, forecast = report.plan, report.forecast
    found = {"Nodes": _nodes(plan), "Who dials whom": _dialling(plan), "Open ports": _ports(plan)}
    if not plan.balancers.balancers:
        found[f"What the balancer at {plan.endpoint.address} must pass through"] = _other_balancer(plan)
    found["What survives a loss"] = _losses(plan)
    if report.cost:
        found[f"Monthly cost at Hetzner, in {report.cost.currency}"] = _cost(report.cost)
    if forecast and forecast.steps:
        found[STEPS] = _steps(forecast)
    return found


def show(report: Report) -> None:
    console = plain_console()
    if not console.is_terminal:
        console.width = max(console.width, _PIPED_WIDTH)
    plan, forecast = report.plan, report.forecast
    console.print(headline(plan), soft_wrap=True)
    console.print(f"Certificate names: {', '.join(plan.endpoint.sans)}", soft_wrap=True)
    for title, rows in sections(report).items():
        console.print(f"\n{title}", style="bold underline")
        console.print(table(rows))
    if forecast and not forecast.steps and not forecast.problems:
        console.print(f"\n{NO_STEPS}", style="bold")
    for warning in report.warnings:
        console.print(f"\nWarning: {warning}", style="yellow", soft_wrap=True)
    for note in report.all_notes:
        console.print(f"\nNote: {note}", soft_wrap=True)


def listing(names: Iterable[str], most: int = 12) -> str:
    """A run of four or more numbered names is shown by its ends."""

    def numbered(name: str) -> tuple[str, int]:
        found = re.fullmatch(r"(.*?)([1-9]\d{0,3})", name)
        return (found[1], int(found[2])) if found else (name, -1)

    ordered = sorted(names, key=numbered)
    runs = [
        [name for _, name in run]
        for _, run in groupby(enumerate(ordered), lambda at: (numbered(at[1])[0], numbered(at[1])[1] - at[0]))
    ]
    parts = [
        part
        for run in runs
        for part in ([(f"{run[0]} to {run[-1]}", len(run))] if run[3:] else [(name, 1) for name in run])
    ]
    rest = sum(count for _, count in parts[most:])
    return ", ".join(text for text, _ in parts[:most]) + (f" and {rest} more" if rest else "")


def _nodes(plan: Plan) -> Rows:
    yield "Node", "Role", "Runs", "Address", "Mesh address", "Joins at"
    for node in plan.nodes:
        member = plan.mesh.members[node.name]
        where = [address for address in node.addresses if address != PENDING]
        where += [] if node.host else [f"{node.pool.type} in {node.location}"]
        where += [", ".join(filter(None, (member.site, "behind NAT" * member.nat, "offline" * member.offline)))]
        urls = plan.k3s.nodes[node.name].join_urls if node.name in plan.k3s.nodes else ()
        runs = ", ".join(plan.runs(node))
        yield node.name, node.role, runs, "\n".join(filter(None, where)), member.mesh_address, "\n".join(urls)


def _dialling(plan: Plan) -> Rows:
    yield "From", "Is only dialled by", "Needs a relay to", "Dials"
    for group in dialling(plan):
        most = len(group.dials) > len(group.awaits) + len(group.relayed)
        dials = "all the others" if most else listing(group.dials)
        yield listing(group.nodes), listing(group.awaits), listing(group.relayed), dials


def _ports(plan: Plan) -> Rows:
    roles: dict[str, set[str]] = {}
    for node in plan.nodes:
        roles.setdefault(node.role, set()).add(node.name)

    def who(names: set[str]) -> str:
        whole = [role for role in sorted(roles) if roles[role] <= names]
        rest = listing(names.difference(*(roles[role] for role in whole)))
        return (
            "every host"
            if len(whole) == len(roles)
            else ", ".join(filter(None, (*(f"{role}s" for role in whole), rest)))
        )

    yield "Port", "For", "On", "Open to"
    rows: dict[tuple[str, str, str, str], list[str]] = {}
    for opening, nodes in sorted(open_ports(plan).items(), key=lambda item: item[0].sources == (MESH,)):
        sources = "the mesh only" if opening.sources == (MESH,) else abridge(opening.sources, 12)
        rows.setdefault((opening.protocol, opening.purpose, who(set(nodes)), sources), []).append(opening.port or "")
    for (protocol, *rest), ports in rows.items():
        yield f"{protocol.upper()} {', '.join(ports)}", *rest


def _other_balancer(plan: Plan) -> Rows:
    yield "Port", "For", "To port", "Of", "Health check", "PROXY protocol"
    for one in wanted_ports(plan):
        backends = abridge((name if address == PENDING else address for name, address in one.backends.items()), 12)
        port, proxied = f"{one.protocol.upper()} {one.port}", "yes" if one.proxy_protocol else "no"
        yield port, one.name, str(one.backend_port), backends, one.check, proxied


def _losses(plan: Plan) -> Rows:
    served = list(services(plan))
    main = [name for name in ("api", "ingress") if name in served]
    forwards = [name for name in served if name not in main]
    yield (
        "Loss of",
        *("API" if name == "api" else "Ingress" for name in main),
        *(["Forwards"] if forwards else ()),
        "Relays",
    )
    alike: dict[tuple[str, ...], list[str]] = {}
    for loss in losses(plan, plan.paths.relayed_pairs()):
        verdicts = [f"NO: {loss.outages[name]}" if name in loss.outages else "yes" for name in main]
        if forwards:
            verdicts.append(
                f"NO: {abridge(lost)}" if (lost := [name for name in forwards if name in loss.outages]) else "yes"
            )
        verdicts.append(f"NO: {loss.cut_pairs} pair{'s' * (loss.cut_pairs > 1)} cut off" if loss.cut_pairs else "yes")
        alike.setdefault((loss.kind, *verdicts), []).append(loss.name)
    for (kind, *shared), names in alike.items():
        yield f"{'any one ' if names[1:] else ''}{kind}{' of' if names[1:] else ''} {listing(names)}", *shared


def _cost(cost: "Cost") -> Rows:
    yield "Item", "Location", "Count", "Net", f"Gross ({cost.vat_rate.normalize():f}% VAT)"
    for item in cost.items:
        amounts = (money(item.count * item.each.net), money(item.count * item.each.gross)) if item.each else ("?", "?")
        yield item.name, item.location, str(item.count), *amounts
    yield "Total", "", "", money(cost.total.net), money(cost.total.gross)


def _steps(forecast: "Forecast") -> Rows:
    yield "", "Action", "Who", "What", "Quorum"
    for number, step in enumerate(forecast.steps, 1):
        verdict = ""
        if quorum := step.quorum:
            verdict = f"{'holds' if quorum.holds else 'LOST, so the API pauses'}: {quorum.up} of {quorum.members} up"
        what = f"{step.subject} ({step.detail})" if step.detail else step.subject
        action = "bootstrap" if step.action == "found" else step.action
        yield str(number), action, listing(step.nodes, len(step.nodes)), what, verdict
