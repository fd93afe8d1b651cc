"""What `pulumi up` would do to the hosts, in the order of its phases, and where it would refuse."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from k3mesh.forecast.change import Change, Step
from k3mesh.forecast.checks import cautions, refusals
from k3mesh.forecast.cni import cni_steps, skipped_minor
from k3mesh.forecast.duration import DRAIN_SECONDS, RESTART_SECONDS, about, turns
from k3mesh.forecast.etcd import ImaginedServers
from k3mesh.forecast.rendered import Layout, effects, restart_reasons
from k3mesh.lifecycle.k3s import membership
from k3mesh.plan.k3s import K3sNode
from k3mesh.remote.report import Failure
from k3mesh.render.desired import DesiredState
from k3mesh.render.service import TUNNEL_UNIT
from k3mesh.spec import Problem

QUORUM = "servers"
"""The path of a problem that rests on who etcd's members are, which only hosts know for sure."""


@dataclass
class Forecast:
    steps: list[Step] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def seconds(self) -> int:
        return sum(step.seconds for step in self.steps)

    @property
    def pace(self) -> str:
        return f"Taking the nodes in turn needs {about(self.seconds)}." if self.seconds else ""


def forecast(change: Change, *, finished: bool = True, rotates: bool = False) -> Forecast:
    """After an `up` that was not `finished`, the recorded version may never have run."""
    found = Forecast(problems=list(refusals(change)), notes=list(cautions(change)))
    if found.problems or (not change.bootstrapping and change.before == change.after and not rotates):
        return found
    servers = ImaginedServers(change)
    if text := membership.version_fault(servers.survey(), change.after.k3s.version):
        if finished:
            found.problems.append(Problem("version", text))
        else:
            found.notes.append(f"If the last up did bring a server to {change.before.k3s.version}: {text}")
    if finished:
        found.problems += skipped_minor(change)
    try:
        steps = [
            *_network(change),
            *servers.converge(),
            *_admins(change),
            *_agents(change),
            *cni_steps(change),
            *_labels(change),
            *_retirement(change, servers),
            *(_rotation(change) if rotates else ()),
        ]
    except Failure as failure:
        found.problems.append(Problem(QUORUM, str(failure)))
    else:
        found.steps = [] if found.problems else [step for step in steps if step.nodes]
    return found


def _service_steps(names: Sequence[str], before: DesiredState, after: DesiredState, detail: str = "") -> Iterator[Step]:
    hosts: dict[tuple[str, str], list[str]] = {}
    for name in names:
        for unit, effect in effects(before.services(name), after.services(name)).items():
            hosts.setdefault((effect, unit), []).append(name)
    for (effect, unit), nodes in hosts.items():
        subject = "wireguard" if unit == TUNNEL_UNIT else unit.removeprefix("k3mesh-").removesuffix(".service")
        yield Step(effect, tuple(nodes), subject, detail)


def _balancer_steps(names: Sequence[str], before: Layout, after: Layout) -> Iterator[Step]:
    return _service_steps(names, before.balancer_state, after.balancer_state, "standby first" if len(names) > 1 else "")


def _network(change: Change) -> Iterator[Step]:
    yield Step("connect", (*change.arriving(), *change.rebuilt()), "wireguard", "checked first, then added to the mesh")
    was, now = change.before.mesh, change.after.mesh
    # Every tunnel's file lists every peer, so rendering them all is slow in a large mesh.
    if was != now:
        yield from _service_steps(change.staying(), change.before.mesh_state, change.during.mesh_state)
    edited = [name for name in change.staying() if was.setup_of(change.old[name]) != now.setup_of(change.new[name])]
    blank = [name for name in (*change.arriving(), *change.rebuilt()) if change.new[name].setup]
    if people := [one for one in was.ssh_keys | now.ssh_keys if was.ssh_keys.get(one) != now.ssh_keys.get(one)]:
        yield Step("apply", tuple(change.staying()), "sshKeys", ", ".join(people))
    yield Step("apply", (*blank, *edited), "setup")
    staying, arriving, rebuilt = (
        tuple(name for name in names if change.during.roster[name].balances)
        for names in (change.staying(), change.arriving(), change.rebuilt())
    )
    yield from _balancer_steps(staying, change.before, change.during)
    yield Step("join", arriving, "haproxy, keepalived")
    yield Step("rebuild", rebuilt, "haproxy, keepalived")


def _admins(change: Change) -> Iterator[Step]:
    was, now = (layout.k3s.oidc.admin_groups if layout.k3s.oidc else () for layout in (change.before, change.after))
    if was != now:
        yield Step("apply", tuple(change.after.k3s.named("server")), "oidc.adminGroups", ", ".join(now) or "none")


def _rotation(change: Change) -> Iterator[Step]:
    servers, agents = change.staying("server"), change.staying("agent")
    for names, pace, count in ((servers, "in turn", len(servers)), (agents, _pace(change), _turns(change, agents))):
        detail = f"new credentials; restarts twice, {pace}"
        yield Step("rotate", tuple(names), "k3s", detail, seconds=2 * count * RESTART_SECONDS)


def _pace(change: Change) -> str:
    return f"{change.after.k3s.max_unavailable} at a time"


def _agents(change: Change) -> Iterator[Step]:
    yield Step("join", tuple(change.arriving("agent")), "k3s")
    yield Step("rebuild", tuple(change.rebuilt("agent")), "k3s")
    before, after = change.before, change.after
    due = _alike(change.staying("agent"), lambda name: restart_reasons(before, after, name))
    restarted: list[str] = []
    for why, names in due.items():
        # They share their batches, so a step is given the turns that it adds.
        seconds = (_turns(change, [*restarted, *names]) - _turns(change, restarted)) * RESTART_SECONDS
        restarted += names
        yield Step("restart", names, "k3s", f"{_pace(change)}, {why}" if names[1:] else why, seconds=seconds)


def _labels(change: Change) -> Iterator[Step]:
    old, new = change.before.k3s.nodes, change.after.k3s.nodes
    for what, names in _alike((name for name in new if name in old), lambda name: _marks(old[name], new[name])).items():
        yield Step("label", names, "labels, taints", what)


def _turns(change: Change, agents: Sequence[str]) -> int:
    return turns(len(agents), change.after.k3s)


def _alike(names: Iterable[str], changes: Callable[[str], Iterable[str]]) -> dict[str, tuple[str, ...]]:
    """The nodes that have any, by their changes."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(", ".join(changes(name)), []).append(name)
    return {what: tuple(alike) for what, alike in groups.items() if what}


def _marks(was: K3sNode, now: K3sNode) -> Iterator[str]:
    yield from (f"label {key}={value}" for key, value in now.labels.items() if was.labels.get(key) != value)
    yield from (f"label {key} removed" for key in was.labels if key not in now.labels)
    yield from (f"taint {taint}" for taint in now.taints if taint not in was.taints)
    yield from (f"taint {taint} removed" for taint in was.taints if taint not in now.taints)
    if was.in_ingress != now.in_ingress:
        yield "enters the ingress" if now.in_ingress else "leaves the ingress"
    if was.offline != now.offline:
        yield "cordoned" if now.offline else "uncordoned"


def _retirement(change: Change, servers: ImaginedServers) -> Iterator[Step]:
    online, agents = change.after.mesh.online, change.departing("agent")
    balancers = [name for name in online if change.during.roster[name].balances]
    yield from _balancer_steps(balancers, change.during, change.shifted)
    drained = tuple(name for name in agents if not change.old[name].offline)
    yield Step("drain", drained, "pods", _pace(change), seconds=_turns(change, drained) * DRAIN_SECONDS)
    yield Step("remove", tuple(agents), "k3s")
    yield from servers.retire()
    leaving = tuple(name for name in change.departing() if change.old[name].balances)
    yield Step("remove", leaving, "haproxy, keepalived", "it hands the address over first")
    yield from _balancer_steps(balancers, change.shifted, change.settled)
    cleaned = (name for name in change.departing() if not change.old[name].login.provisioned)
    yield Step("clean", tuple(cleaned), "host", "volumes and snapshots are moved aside")
    if change.during.roster != change.settled.roster:
        yield from _service_steps(online, change.during.mesh_state, change.settled.mesh_state)
