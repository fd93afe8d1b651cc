"""Claim hosts, install packages, add and update peers, and prove every path. Departing hosts stay peers."""

from k3mesh.lifecycle.hosts.login_keys import settle_login_key
from k3mesh.lifecycle.mesh import tunnels
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.node.network.mesh import prepare
from k3mesh.phases.jobs import MeshJob
from k3mesh.phases.outcomes import Outcome
from k3mesh.plan.edits import reused_addresses
from k3mesh.plan.mesh import MeshPlan
from k3mesh.plan.network.links import shared_link
from k3mesh.plan.roster import Entry
from k3mesh.remote import keys
from k3mesh.remote.fleet import LONG_SECONDS, Fleet
from k3mesh.remote.report import Failure, progress


def run(fleet: Fleet, job: MeshJob) -> Outcome:
    mesh, before = job.resolved_mesh, read_roster(fleet)
    for problem in reused_addresses((entry.member for entry in before.entries.values()), mesh.members.values()):
        raise Failure(problem.text)
    notes = fleet.each(mesh.online, lambda name: settle_login_key(fleet, name))
    entries = {name: _resting(entry, mesh) for name, entry in before.entries.items()}
    entries |= fleet.each(mesh.online, lambda name: _prepare(fleet, mesh, name, before.entries.get(name)))
    if returned := [name for name, entry in entries.items() if entry.public_key in before.shut_out]:
        raise Failure(
            f"{', '.join(returned)} was given up as lost in a restore, and its old data could start a second "
            "cluster. Reinstall it and change its generation, or remove it from the stack file."
        )
    tunnels.push(fleet, mesh, before.next(entries=dict(sorted(entries.items()))))
    return Outcome(warnings=tuple(tunnels.prove(fleet, mesh)), notes=tuple(filter(None, notes.values())))


def _resting(entry: Entry, mesh: MeshPlan) -> Entry:
    """An offline host keeps the entry that it last had."""
    planned = mesh.members.get(entry.member.name)
    member = entry.member.model_copy(update={"offline": True}) if planned and planned.offline else entry.member
    return entry.model_copy(update={"member": member})


def _prepare(fleet: Fleet, mesh: MeshPlan, name: str, before: Entry | None) -> Entry:
    keyring, member = fleet.access.keyring, mesh.members[name]
    profile = mesh.profiles[member.role]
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
    host = fleet.call_within(LONG_SECONDS, name, prepare, marker, profile.packages, one_use_key, ports)
    if host["installed"]:
        progress(name, f"installed {', '.join(host['installed'])}")
    shared = profile.shared_address
    return Entry(
        member=member.model_copy(update={"login": fleet.logins[name]}),
        public_key=host["public_key"],
        ssh_port=host["ssh_port"],
        shared_link=shared_link(host["links"], shared, profile.shared_link) if shared else None,
        lingering={use: port for use, port in (before.serving if before else {}).items() if use not in member.serves},
    )
