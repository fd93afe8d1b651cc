"""Give every host its peers and firewall for a roster, and prove the paths between them."""

from collections.abc import Iterator
from typing import Any

from k3mesh.phases.fleet import Fleet
from k3mesh.phases.report import Failure, progress
from k3mesh.phases.roster import Roster
from k3mesh.phases.session import node_sources
from k3mesh.plan.mesh import INTERFACE, MeshPlan
from k3mesh.plan.paths import Paths
from k3mesh.render import wireguard
from k3mesh.render.firewall import firewall

# A peer behind NAT needs one keepalive and one handshake timeout to find a host that has just restarted.
_HANDSHAKE_SECONDS = 35
_PAIRS_SHOWN = 20


def record(fleet: Fleet, mesh: MeshPlan, roster: Roster) -> None:
    keepers = [name for name in mesh.online if mesh.keeps_roster(mesh.members[name])]
    fleet.each(keepers, lambda name: fleet.call(name, "mesh.write_roster", roster=roster.model_dump(mode="json")))


def push(fleet: Fleet, mesh: MeshPlan, roster: Roster) -> None:
    departing = [name for name in roster.entries if name not in mesh.members]
    # Those on their way out relay for nobody.
    members = {
        name: entry.member.model_copy(update={"offline": True}) if name in departing else entry.member
        for name, entry in roster.entries.items()
    }
    paths = Paths(members, mesh.profiles)
    public_keys = {name: entry.public_key for name, entry in roster.entries.items()}

    def apply(name: str) -> None:
        entry = roster.entries[name]
        changed = fleet.call(
            name,
            "mesh.apply",
            firewall=firewall(
                mesh, mesh.profiles[members[name].role], entry.ssh_port, entry.serving.values()
            ).model_dump(),
            tunnel=wireguard.tunnel(name, mesh, members, paths, public_keys).model_dump(),
            watch=wireguard.tunnel_watch(node_sources()).model_dump(),
            link=INTERFACE,
            mtu=mesh.mtu,
            placeholder=wireguard.PRIVATE_KEY,
        )
        if changed:
            progress(name, f"updated the {', '.join(changed)}")

    record(fleet, mesh, roster)
    _, failures = fleet.attempt([*mesh.online, *departing], apply)
    if ours := [failure for name, failure in failures.items() if name not in departing]:
        raise Failure.of("The mesh could not be set up:", ours)


def prove(fleet: Fleet, mesh: MeshPlan) -> list[str]:
    """Every pair of online hosts must exchange full-size packets. Returns warnings about delay."""
    names = {mesh.members[name].mesh_address: name for name in mesh.online}

    def probe(name: str) -> Any:
        member = mesh.members[name]
        peers = [address for address in names if address != member.mesh_address]
        timed = [address for address in peers if mesh.members[names[address]].role == member.role]
        timed = timed if mesh.profiles[member.role].slowest_ms else []
        return fleet.call(name, "probe.paths", addresses=peers, mtu=mesh.mtu, seconds=_HANDSHAKE_SECONDS, timed=timed)

    def pairs(kind: str) -> list[tuple[str, str]]:
        found = {(name, names[address]) for name, seen in probes.items() for address in seen[kind]}
        return sorted({(min(pair), max(pair)) for pair in found})

    probes = fleet.each(mesh.online, probe)
    if silent := pairs("silent"):
        headline = f"{len(silent)} pairs of hosts cannot reach each other through the mesh:"
        raise Failure.of(headline, _silent_pairs(mesh, silent[:_PAIRS_SHOWN]))
    if narrow := pairs("narrow"):
        working = min(seen["working_mtu"] for seen in probes.values())
        raise Failure.of(
            f"Packets of {mesh.mtu} bytes are dropped between these hosts. Set network.mtu: {working}",
            (f"{one} and {other}" for one, other in narrow[:_PAIRS_SHOWN]),
        )
    return [
        f"{one} and {other} are {delay:.0f} ms apart. Above {limit} ms every write to the cluster is slow, and k3s "
        "does not support it: keep servers in one location."
        for one, other in pairs("delays")
        if (delay := probes[one]["delays"][mesh.members[other].mesh_address])
        > (limit := mesh.profiles[mesh.members[one].role].slowest_ms)
    ]


def _silent_pairs(mesh: MeshPlan, pairs: list[tuple[str, str]]) -> Iterator[str]:
    paths = Paths(mesh.members, mesh.profiles)
    for one, other in pairs:
        dials = [(caller, paths.dial(caller, callee)) for caller, callee in ((one, other), (other, one))]
        ways = " or ".join(f"from {caller} to {address}" for caller, address in dials if address)
        if ways:
            yield f"{one} and {other}: let UDP port {mesh.port} through {ways}, or mark a host behind NAT nat: true."
        else:
            yield f"{one} and {other}: their relay {paths.relay(one, other)} must reach both and forward between them."
