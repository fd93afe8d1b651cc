"""The edits that hosts would refuse, and those whose outcome depends on what only hosts know."""

from collections.abc import Iterator

from k3mesh.forecast.change import Change
from k3mesh.plan.credentials import Tokens
from k3mesh.plan.edits import changed_settings, reused_addresses
from k3mesh.plan.mesh import Member
from k3mesh.spec.problems import Problem, abridge

_TWO_RUNS = "remove the host in one pulumi up, and add it back in the next"


def refusals(change: Change) -> Iterator[Problem]:
    was, now = change.before.mesh, change.after.mesh
    yield from changed_settings(was.fixed, now.fixed)
    if was.cidr != now.cidr:
        yield from changed_settings({"network.meshCidr": was.cidr}, {"network.meshCidr": now.cidr})
        return
    staying = set(change.staying())
    for name, member in change.new.items():
        before = change.old.get(name, member)
        if name in staying and before.role != member.role:
            text = f"{name} joined as {before.role} and cannot become {member.role}. Restore it; or {_TWO_RUNS}."
            yield Problem(member.path, text)
        elif name in staying and before.mesh_address != member.mesh_address:
            text = f"{name} joined with the mesh address {before.mesh_address} and cannot be renumbered."
            yield Problem(member.path, f"{text} Restore meshAddress or meshBlock.")
    yield from reused_addresses(change.old.values(), (one for name, one in change.new.items() if name not in staying))
    yield from _unlike_servers(change)


def changed_tokens(change: Change, was: Tokens, now: Tokens) -> Iterator[Problem]:
    """Hosts are marked with them. Once a rotation has replaced them, those that were supplied no longer count."""
    if now.client_ca_seed or not change.staying():
        return
    changed = {
        "serverToken": was.server_password != now.server_password,
        "agentToken": was.agent_password != now.agent_password,
    }
    text = "is not the one that the cluster has, and an edit is no rotation. Restore it; for new tokens, change rotate."
    yield from (Problem(key, text) for key in changed if changed[key])


def _unlike_servers(change: Change) -> Iterator[Problem]:
    leaving = [name for name in change.departing("server") if not change.old[name].offline]
    was, now = (layout.k3s.ships("servicelb") for layout in (change.before, change.after))
    if leaving and change.arriving("server") and was != now:
        text = f"changes while {abridge(leaving)} is replaced, but servers that differ in it cannot join each other."
        yield Problem("serviceLb", f"{text} Keep the old servers for one pulumi up, then remove them.")


def _door(member: Member) -> tuple[object, ...]:
    return member.login.address, member.login.port or 22, member.login.jump


def cautions(change: Change) -> Iterator[str]:
    old, new = change.old, change.new
    leaving = {_door(old[name]): name for name in change.departing()}
    for name in change.arriving():
        if former := leaving.get(_door(new[name])):
            yield f"{name} has the address of {former}. Unless the machine was reinstalled, up refuses: {_TWO_RUNS}."
    for name in change.rebuilt("server", "balancer"):
        if _door(old[name]) != _door(new[name]):
            yield f"{name} is another machine now. up refuses while the old one runs: give the new one another name."
    for name in (name for name in change.rebuilt() if old[name].role != new[name].role):
        yield f"{name} changes its role, and would not be retired from the old one: {_TWO_RUNS}."
    if rebuilt := [name for name in change.rebuilt() if _door(old[name]) == _door(new[name])]:
        yield f"The generation of {abridge(rebuilt)} has changed, so this takes it to have been reinstalled."
    if back := [name for name in change.staying() if old[name].offline]:
        yield f"Back from offline, and restarted too if it has missed a change: {abridge(back)}."
    if change.before.mesh.reconcile != change.after.mesh.reconcile:
        yield "reconcile has changed: drift is repaired, and k3s restarts where that or a certificate calls for it."
