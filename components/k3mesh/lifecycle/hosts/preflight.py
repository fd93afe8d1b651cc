"""Look at every host, report all that is wrong at once, and pin host keys. No existing host is changed.

This is the one phase with a memory: Pulumi updates it in place and hands it its last output.
"""

import os
import time
from collections.abc import Iterable
from ipaddress import ip_address, ip_interface

from k3mesh.lifecycle.hosts.host_checks import Facts, judge
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.node.host.facts import boot_id, clock, gather
from k3mesh.node.host.logins import permanent_host_key
from k3mesh.node.network import probe
from k3mesh.node.network.mesh import ssh_port
from k3mesh.phases.jobs import PreflightJob
from k3mesh.phases.outcomes import KnownHosts
from k3mesh.plan.build import path_problems
from k3mesh.plan.mesh import Login, MeshPlan
from k3mesh.plan.roster import Roster
from k3mesh.remote import keys
from k3mesh.remote.access import Access
from k3mesh.remote.fleet import LONG_SECONDS, Fleet, Unreachable
from k3mesh.remote.report import Failure, HostFailure, progress, wait_for
from k3mesh.remote.session import SILENCE
from k3mesh.spec.network_values import literal
from k3mesh.spec.problems import Problem, abridge

_KEYS_REMEMBERED = 3
_FIRST_BOOT_SECONDS = 300


def run(job: PreflightJob) -> KnownHosts:
    mesh = job.mesh
    # Taken out, since it holds private keys and every ssh would inherit it.
    memory = KnownHosts.model_validate_json(os.environ.pop("PULUMI_COMMAND_STDOUT", "") or "{}")
    with Fleet(memory.access(job.keyring, mesh)) as fleet:
        roster = read_roster(fleet, best_effort=True)
        # A host that was taken out of the plan and put back before it was retired still has its key.
        logins = ((name, entry.member.login) for name, entry in roster.entries.items())
        pins = {name: (login.identity, login.host_key or "") for name, login in logins} | memory.pins
        memory = memory.model_copy(update={"pins": pins})

        facts, resolved, problems, down = examine(fleet, mesh, memory, roster, mesh.online)
        if problems:
            raise Failure.of("No host was changed. Fix these and run pulumi up again:", problems)
        pins |= {name: (fleet.logins[name].identity, fleet.logins[name].host_key or "") for name in facts}
        contacts = _contacts(fleet, mesh.without(down), roster)
        ports = fleet.each([name for name in facts if mesh.members[name].nat], lambda name: fleet.call(name, ssh_port))

    userspace = [name for name, found in facts.items() if not found["kernel_wireguard"]]
    warnings = {
        f"No WireGuard in the kernel of {abridge(userspace)}: the slower wireguard-go is used there.": userspace,
        f"Down, so cordoned and left as they are: {abridge(down)}. Once they are back, change reconcile.": down,
    }
    supplied = dict.fromkeys(filter(None, (job.keyring.supplied_key, *memory.supplied_keys)))
    return KnownHosts(
        pins={name: pins[name] for name in mesh.members if name in pins},
        resolved=dict(sorted(resolved.items())),
        supplied_keys=tuple(supplied)[:_KEYS_REMEMBERED],
        contacts=contacts,
        ssh_ports={name: port for name, port in (memory.ssh_ports | ports).items() if _is_unusual(mesh, name, port)},
        down=tuple(down),
        warnings=tuple(filter(warnings.get, warnings)),
    ).fitted()


def _is_unusual(mesh: MeshPlan, name: str, port: int) -> bool:
    return name in mesh.members and port != (mesh.members[name].login.port or 22)


def examine(
    fleet: Fleet, mesh: MeshPlan, memory: KnownHosts, roster: Roster, names: list[str]
) -> tuple[dict[str, Facts], dict[str, tuple[str, ...]], list[Problem], list[str]]:
    """Each host's facts, what its names resolve to, all that is wrong, and who counts as offline."""
    facts, failures = fleet.attempt(names, lambda name: _inspect(fleet, mesh, memory, name))
    down = _down(fleet, mesh, roster, failures, facts)
    resolved = {name: memory.resolved[name] for name in memory.resolved.keys() & mesh.members.keys() - facts.keys()}
    resolved |= {name: found["resolved"] for name, found in facts.items() if found["resolved"]}
    problems = [
        *(Problem(name, failure.text) for name, failure in failures.items() if name not in down),
        *judge(mesh, fleet.access.keyring.owners, facts),
        *path_problems(mesh.with_addresses(resolved)),
        *_displaced(fleet, mesh, roster, facts),
    ]
    if not problems and not any(entry.shared_link for entry in roster.entries.values()):
        problems += _shared_address_in_use(fleet, mesh, facts)
    return facts, resolved, problems, down


def _down(fleet: Fleet, mesh: MeshPlan, roster: Roster, failures: dict[str, Failure], up: Iterable[str]) -> list[str]:
    """One that is new or reinstalled concerns the edit, and one that answers in the mesh has only its SSH shut."""
    silent = {
        member.mesh_address: name
        for name, failure in failures.items()
        if (member := mesh.members[name]).allow_offline
        and isinstance(failure, Unreachable)
        and failure.fault in SILENCE
        and name in roster.entries
        and roster.entries[name].member.login.identity == member.login.identity
    }
    witness = next((name for name in up if name in roster.entries and mesh.keeps_roster(mesh.members[name])), None)
    if not silent or not witness:
        return []
    answering = fleet.call(witness, probe.echo, addresses=list(silent), size=64, seconds=2)
    return [name for address, name in silent.items() if address not in answering]


def _contacts(fleet: Fleet, mesh: MeshPlan, roster: Roster) -> dict[str, Login]:
    departing = [entry.member for name, entry in roster.entries.items() if name not in mesh.members]
    members = (*(mesh.members[name] for name in mesh.online), *departing)
    return {member.name: fleet.logins[member.name] for member in members if mesh.keeps_roster(member)}


def _inspect(fleet: Fleet, mesh: MeshPlan, memory: KnownHosts, name: str) -> Facts:
    member = mesh.members[name]
    login = memory.pinned(name, member.login)
    if fleet.logins.get(name) != login:
        fleet.meet(name, login)
    if not login.host_key:
        _pin(fleet, name, reinstalled=name in memory.pins)
    profile = mesh.profiles[member.role]
    found = fleet.call(name, gather, profile.foreign_paths, mesh.kernel_modules(member), profile.program_folders)
    asked = time.time()
    skew = fleet.call(name, clock) - (asked + time.time()) / 2
    # A name that only its own network knows need not resolve here.
    known = memory.resolved.get(name) if fleet.relays.get(name) else None
    facts: Facts = {**found, "skew": skew, "resolved": known or _resolve(fleet, name, member.addresses)}
    progress(name, f"{facts['os']} {facts['os_version']} on {facts['machine']}")
    return facts


def _pin(fleet: Fleet, name: str, reinstalled: bool) -> None:
    login = fleet.logins[name]
    key = _vm_host_key(fleet, name) if login.provisioned else not reinstalled and fleet.ssh(name).operators_host_key()
    if key:
        fleet.meet(name, login.model_copy(update={"host_key": key}))
    else:
        fleet.call(name, clock)
        # The session stays, since it is the one that has shown this key.
        fleet.logins[name] = login.model_copy(update={"host_key": fleet.ssh(name).seen_host_key()})


def _vm_host_key(fleet: Fleet, name: str) -> str:
    """Trust only the one-use key from the user data, and use that connection to learn the permanent key."""
    one_use = keys.public_key(keys.one_use_host_key(fleet.access.keyring.seed, name))
    fleet.meet(name, fleet.logins[name].model_copy(update={"host_key": one_use}))
    progress(name, "waiting for sshd and cloud-init")

    def still_booting() -> str | None:
        fleet.leave(name)
        try:
            fleet.call(name, clock)
        except Unreachable as failure:
            return failure.text
        return None

    if obstacle := wait_for(still_booting, _FIRST_BOOT_SECONDS):
        raise HostFailure(name, f"{obstacle} (Tried for {_FIRST_BOOT_SECONDS} s, as it is a new VM.)")
    return str(fleet.call_within(LONG_SECONDS, name, permanent_host_key))


def _resolve(fleet: Fleet, name: str, addresses: tuple[str, ...]) -> tuple[str, ...] | None:
    """WireGuard gets addresses and never names, so that no boot depends on DNS."""
    if all(map(literal, addresses)):
        return None
    found = [[address] if literal(address) else fleet.ssh(name).resolve(address) for address in addresses]
    if not all(found):
        raise HostFailure(name, f"{' or '.join(addresses)} does not resolve on this machine. Give its IP address.")
    resolved = tuple(address for listed in found for address in listed)
    if local := [ip for ip in map(ip_address, resolved) if ip.is_loopback or ip.is_unspecified or ip.is_link_local]:
        raise HostFailure(
            name,
            f"{' or '.join(addresses)} resolves to {local[0]} on this machine, which other hosts cannot dial. "
            "Give its IP address; for an SSH tunnel, use jump.",
        )
    return resolved


def _displaced(fleet: Fleet, mesh: MeshPlan, roster: Roster, facts: dict[str, Facts]) -> list[Problem]:
    """Giving a live server's or balancer's name to a new machine would cut it off without a look at the quorum."""
    before = {
        name: entry.member.login
        for name, entry in roster.entries.items()
        if name in facts
        and mesh.keeps_roster(entry.member)
        and keys.short_pin(entry.member.login.host_key or "") != keys.short_pin(fleet.logins[name].host_key or "")
    }
    with Fleet(Access(keyring=fleet.access.keyring, logins=before)) as predecessors:
        boots, _ = predecessors.attempt(before, lambda name: predecessors.call(name, boot_id))
    return [
        Problem(
            name,
            f"the machine that has this name is still running at {before[name].address}. "
            "Give the new one another name and remove this one: one pulumi up then swaps them safely.",
        )
        for name, boot in boots.items()
        if boot != facts[name]["boot_id"]
    ]


def _shared_address_in_use(fleet: Fleet, mesh: MeshPlan, facts: dict[str, Facts]) -> list[Problem]:
    """Until a host of ours has been given it, none holds it, so whatever answers is somebody else."""
    for name in facts:
        shared = mesh.profile_of(mesh.members[name]).shared_address
        if shared and (vip := ip_interface(shared).ip).version == 4:
            if fleet.call(name, probe.echo, addresses=[str(vip)], size=64, seconds=0.6):
                return [Problem("endpoint.vip", f"{vip} already answers a ping from {name}. Pick a free address.")]
            break
    return []
