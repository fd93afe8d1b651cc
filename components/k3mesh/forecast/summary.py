"""A forecast in a few lines: which hosts get what."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from k3mesh.forecast.change import Step
from k3mesh.spec.problems import abridge

_MOST_NAMES = 12
# A host has several of these steps, which make one line.
_ARRIVING = {
    ("create", "VM"): "new VM ({detail})",
    ("found", "k3s"): "starts the cluster, with {detail}",
    ("join", "k3s"): "joins the cluster",
    ("join", "haproxy, keepalived"): "starts balancing",
    ("evict", "etcd member"): "dropped from etcd, as {detail}",
    ("rebuild", "k3s"): "joins anew",
    ("rebuild", "haproxy, keepalived"): "starts balancing anew",
}
_LEAVING = {
    ("drain", "pods"): "drained",
    ("remove", "haproxy, keepalived"): "stops balancing",
    ("delete", "VM"): "its VM and disk deleted",
    ("clean", "host"): "cleared of k3s and the mesh (volumes and snapshots are moved aside)",
}
# These follow from another step, or Pulumi shows them as a resource of their own.
_IMPLIED = {("connect", "wireguard"), ("remove", "k3s"), ("update", "Hetzner's firewall")}


@dataclass
class Summary:
    changes: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)
    """What is deleted or uninstalled."""
    outages: list[str] = field(default_factory=list)


def summarise(steps: Sequence[Step]) -> Summary:
    summary, phrases = Summary(), dict[str, list[str]]()
    for step in steps:
        if phrase := (_ARRIVING | _LEAVING).get((step.action, step.subject)):
            for name in step.nodes:
                phrases.setdefault(name, []).append(phrase.format(detail=step.detail))
    leaving = {name for step in steps if (step.action, step.subject) in _LEAVING for name in step.nodes}
    stories = [(name, _in_order(told)) for name, told in phrases.items()]
    summary.losses = _lines(story for story in stories if story[0] in leaving)
    others = [step for step in steps if (step.action, step.subject) not in {*_ARRIVING, *_LEAVING, *_IMPLIED}]
    summary.changes = [
        *_lines(story for story in stories if story[0] not in leaving),
        *_lines((name, _phrase(step)) for step in others if step.action != "reload" for name in step.nodes),
        *_reloads(step for step in others if step.action == "reload"),
    ]
    for step in (step for step in others if not step.nodes):
        if step.action == "delete":
            summary.losses.append(f"the {step.subject} ({step.detail}): deleted")
        else:
            summary.changes.insert(0, f"a new {step.subject} ({step.detail})")
    if pausing := [step.nodes[0] for step in steps if step.quorum and not step.quorum.holds]:
        summary.outages.append(f"The API pauses during the restart of {abridge(pausing)}: etcd has no member to spare.")
    return summary


def _in_order(phrases: Sequence[str]) -> str:
    return ", ".join((*phrases[:-1], f"and {phrases[-1]}")) if phrases[1:] else phrases[0]


def _phrase(step: Step) -> str:
    match step.action:
        case "restart" if step.subject == "k3s":
            if step.quorum and step.quorum.members > 1:
                return f"restart in turn, {step.detail}"
            return f"restart {step.detail}" if step.nodes[1:] else f"restart, {step.detail}"
        case "label" | "rotate":
            return step.detail
        case "resize":
            return f"resize {step.detail}"
    return ", ".join(filter(None, (f"{step.action} {step.subject}", step.detail)))


def _lines(told: Iterable[tuple[str, str]]) -> list[str]:
    hosts: dict[str, dict[str, None]] = {}
    for name, phrase in told:
        hosts.setdefault(phrase, {})[name] = None
    return [f"{abridge(names, _MOST_NAMES)}: {phrase}" for phrase, names in hosts.items()]


def _reloads(steps: Iterable[Step]) -> list[str]:
    """One line, since nobody notices them."""
    hosts: dict[str, dict[str, None]] = {}
    for step in steps:
        hosts.setdefault(step.subject, {}).update(dict.fromkeys(step.nodes))
    where = (f"{unit} on {f'{len(on)} hosts' if len(on) > 3 else abridge(on)}" for unit, on in hosts.items())
    return [f"reload, which keeps connections: {'; '.join(where)}"] if hosts else []
