"""Claim hosts, install packages, update peers, apply setup, and prove the paths. Departing hosts stay peers."""

from k3mesh.lifecycle.hosts import setup
from k3mesh.lifecycle.hosts.login_keys import admit_people, settle_login_key
from k3mesh.lifecycle.mesh import prune, tunnels
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.node.host.systems import Needs
from k3mesh.node.network.mesh import prepare
from k3mesh.phases.jobs import MeshJob
from k3mesh.phases.outcomes import Connected
from k3mesh.plan.edits import reused_addresses
from k3mesh.plan.mesh import MeshPlan
from k3mesh.plan.network.links import shared_link
from k3mesh.plan.roster import Entry, still_balancing
from k3mesh.remote import keys
from k3mesh.remote.fleet import LONG_SECONDS, Fleet
from k3mesh.remote.report import Failure, progress


def run(fleet: Fleet, job: MeshJob) -> Connected:
    mesh, before = job.resolved_mesh, read_roster(fleet)
    for problem in reused_addresses((entry.member for entry in before.entries.values()), mesh.members.values()):
        raise Failure(problem.text)
    notes = fleet.each(mesh.online, lambda name: settle_login_key(fleet, name))
    entries = {name: _resting(entry, mesh) for name, entry in before.entries.items()}
    prepared = fleet.each(mesh.online, lambda name: _prepare(fleet, mesh, name, before.entries.get(name)))
    entries |= {name: entry for name, (entry, _) in prepared.items()}
    if returned := [name for name, entry in entries.items() if entry.public_key in before.shut_out]:
        raise Failure(
            f"{', '.join(returned)} was given up as lost in a restore, and its old data could start a second "
            "cluster. Reinstall it and change its generation, or remove it from the stack file."
        )
    roster = before.next(entries=dict(sorted(entries.items())), proved=None)
    changes = tunnels.push(fleet, mesh, roster)
    # After the claim, since cleanup takes these keys away only from a host that is ours.
    still_open = tuple(admit_people(fleet, mesh))
    # Only now is a host ours for good. Before, a file of setup under k3s's folder would pass for another cluster's.
    set_up = setup.converge(fleet, job, {name: revision for name, (_, revision) in prepared.items()}, before.entries)
    proved = before.entries if before.proved == mesh.reconcile else {}
    only = {name: changes[name] for name in changes if entries[name] == proved.get(name) and name not in set_up}
    slow = tunnels.prove(fleet, mesh, only)
    tunnels.record(fleet, mesh, roster.next(proved=mesh.reconcile))
    return Connected(
        warnings=(*still_open, *slow), notes=tuple(filter(None, notes.values())), settled=prune.is_settled(roster, mesh)
    )


def _resting(entry: Entry, mesh: MeshPlan) -> Entry:
    """An offline host keeps the entry that it last had."""
    planned = mesh.members.get(entry.member.name)
    member = entry.member.model_copy(update={"offline": True}) if planned and planned.offline else entry.member
    return entry.model_copy(update={"member": member})


def _prepare(fleet: Fleet, mesh: MeshPlan, name: str, before: Entry | None) -> tuple[Entry, str]:
    """Also returns the revision of its setup."""
    keyring, member = fleet.access.keyring, mesh.members[name]
    member = still_balancing(member, before.member) if before else member
    profile = mesh.profile_of(member)
    marker = {
        "owner": keyring.owner,
        "custodian": keyring.custodian,
        "node": name,
        "identity": member.login.identity,
        "role": member.role,
        "mesh_address": member.mesh_address,
        "mesh_cidr": mesh.cidr,
    }
    one_use_key = keys.public_key(keys.one_use_host_key(keyring.seed, name)) if member.login.provisioned else None
    ports = [*profile.free_tcp, *member.claims]
    needs = Needs(packages=profile.packages, modules=mesh.kernel_modules(member), inner_links=profile.inner_links)
    host = fleet.call_within(LONG_SECONDS, name, prepare, marker, keyring.owners, needs, one_use_key, ports)
    if host["installed"]:
        progress(name, f"installed {', '.join(host['installed'])}")
    shared = profile.shared_address
    entry = Entry(
        member=member.model_copy(update={"login": fleet.logins[name]}),
        public_key=host["public_key"],
        ssh_port=host["ssh_port"],
        shared_link=shared_link(host["links"], shared, profile.shared_link) if shared else None,
        selinux=host["selinux"],
        lingering={use: port for use, port in (before.serving if before else {}).items() if use not in member.serves},
    )
    return entry, host["setup"]
