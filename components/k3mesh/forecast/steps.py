"""What `pulumi up` would do to the hosts, in the order of its phases, and where it would refuse."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from k3mesh.forecast.change import Change, Step
from k3mesh.forecast.checks import cautions, refusals
from k3mesh.forecast.etcd import ImaginedServers
from k3mesh.forecast.rendered import Layout, effects, restart_reasons
from k3mesh.lifecycle.k3s import membership
from k3mesh.remote.report import Failure
from k3mesh.render.desired import DesiredState
from k3mesh.render.service import TUNNEL_UNIT
from k3mesh.spec import Problem


@dataclass
class Forecast:
    steps: list[Step] = field(default_factory=list)
    """With `problems`, none: an `up` is to be fixed, not run as far as it gets."""
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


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
    try:
        steps = [
            *_network(change),
            *servers.converge(),
            *_admins(change),
            *_agents(change),
            *_retirement(change, servers),
            *(_rotation(change) if rotates else ()),
        ]
    except Failure as failure:
        found.problems.append(Problem("servers", str(failure)))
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
    yield from _service_steps(change.staying(), change.before.mesh_state, change.during.mesh_state)
    was, now = change.before.mesh, change.after.mesh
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
    for role, pace in (("server", "in turn"), ("agent", _pace(change))):
        yield Step("rotate", tuple(change.staying(role)), "k3s", f"new credentials; restarts twice, {pace}")


def _pace(change: Change) -> str:
    return f"{change.after.k3s.max_unavailable} at a time"


def _agents(change: Change) -> Iterator[Step]:
    yield Step("join", tuple(change.arriving("agent")), "k3s")
    yield Step("rebuild", tuple(change.rebuilt("agent")), "k3s")
    reasons = {name: restart_reasons(change.before, change.after, name) for name in change.staying("agent")}
    why = dict.fromkeys(reason for listed in reasons.values() for reason in listed)
    yield Step("restart", tuple(filter(reasons.get, reasons)), "k3s", f"{', '.join(why)}; {_pace(change)}")
    old, new = _marks(change.before), _marks(change.after)
    yield Step("label", tuple(name for name in new if old.get(name, new[name]) != new[name]), "labels, taints")


def _marks(layout: Layout) -> dict[str, object]:
    return {name: (node.labels, node.taints, node.in_ingress, node.offline) for name, node in layout.k3s.nodes.items()}


def _retirement(change: Change, servers: ImaginedServers) -> Iterator[Step]:
    online, agents = change.after.mesh.online, change.departing("agent")
    balancers = [name for name in online if change.during.roster[name].balances]
    yield from _balancer_steps(balancers, change.during, change.shifted)
    yield Step("drain", tuple(name for name in agents if not change.old[name].offline), "pods", _pace(change))
    yield Step("remove", tuple(agents), "k3s")
    yield from servers.retire()
    leaving = tuple(name for name in change.departing() if change.old[name].balances)
    yield Step("remove", leaving, "haproxy, keepalived", "it hands the address over first")
    yield from _balancer_steps(balancers, change.shifted, change.settled)
    cleaned = (name for name in change.departing() if not change.old[name].login.provisioned)
    yield Step("clean", tuple(cleaned), "host", "volumes and snapshots are moved aside")
    if change.during != change.settled:
        yield from _service_steps(online, change.during.mesh_state, change.settled.mesh_state)
