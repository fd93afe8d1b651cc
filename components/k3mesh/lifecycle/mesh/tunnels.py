"""Give every host its peers and firewall for a roster, and prove the paths between them."""

from collections.abc import Mapping
from functools import partial
from typing import Literal

from k3mesh.lifecycle.hosts.firewall_openings import open_firewall
from k3mesh.node.network import mesh as link, probe
from k3mesh.plan.mesh import INTERFACE, MeshPlan
from k3mesh.plan.network.paths import Paths
from k3mesh.plan.roster import Roster
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure, poll, progress
from k3mesh.render import wireguard
from k3mesh.render.desired import DesiredState

# A peer behind NAT needs one keepalive and one handshake timeout to find a host that has just restarted.
_HANDSHAKE_SECONDS = 35
_PAIRS_SHOWN = 20
OnlyPeers = Mapping[str, set[str]]
"""By host, the peers for which its tunnel changed. On a host that is left out, anything may have."""


def record(fleet: Fleet, mesh: MeshPlan, roster: Roster) -> None:
    hosts = [name for name in mesh.online if mesh.keeps_roster(mesh.members[name])]
    fleet.each(hosts, lambda name: fleet.call(name, link.write_roster, roster=roster.model_dump(mode="json")))


def push(fleet: Fleet, mesh: MeshPlan, roster: Roster) -> OnlyPeers:
    departing = [name for name in roster.entries if name not in mesh.members]
    desired, names = DesiredState(roster, mesh), {entry.public_key: name for name, entry in roster.entries.items()}

    def apply(name: str) -> set[str] | None:
        opened = open_firewall(fleet, mesh, roster, name)
        firewall, tunnel, watch = (service.for_host() for service in desired.services(name))
        done = fleet.call(name, link.apply, firewall, tunnel, watch, INTERFACE, mesh.mtu, wireguard.PRIVATE_KEY)
        if done["changed"]:
            progress(name, f"updated the {', '.join(done['changed'])}")
        keys = done["only_peers"]
        return None if opened or keys is None else {names[key] for key in keys if key in names}

    record(fleet, mesh, roster)
    # A new port or a restarted tunnel cuts the way to these. They go first, and are awaited after the others.
    relayed = fleet.relayed([*mesh.online, *departing])
    _, cut_off = fleet.attempt(relayed, apply)
    applied, failures = fleet.attempt([name for name in (*mesh.online, *departing) if name not in relayed], apply)
    fleet.each(relayed, lambda name: poll(partial(_answers_anew, fleet, name), bool, 2 * _HANDSHAKE_SECONDS))
    failures |= fleet.attempt(cut_off, apply)[1]
    if ours := [failure for name, failure in failures.items() if name not in departing]:
        raise Failure.of("The mesh could not be set up:", ours)
    return {name: peers for name, peers in applied.items() if peers is not None}


def _answers_anew(fleet: Fleet, name: str) -> bool:
    fleet.leave(name)
    return fleet.answers(name)


def prove(fleet: Fleet, mesh: MeshPlan, only: OnlyPeers | None = None) -> list[str]:
    """Every pair of online hosts must exchange full-size packets. Returns warnings about delay.

    With `only`, a direct path that neither end has changed is left out, unless it is between servers.
    """
    names = {mesh.members[name].mesh_address: name for name in mesh.online}
    paths, only = Paths(mesh.members, mesh.profiles), only or {}

    def is_as_before(name: str, peer: str) -> bool:
        ends = ((name, peer), (peer, name))
        return all(one in only and other not in only[one] for one, other in ends) and paths.direct(name, peer)

    def try_paths(name: str) -> probe.Paths:
        member = mesh.members[name]
        peers = [address for address in names if address != member.mesh_address]
        timed = [address for address in peers if mesh.members[names[address]].role == member.role]
        timed = timed if mesh.profiles[member.role].slowest_ms else []
        peers = [address for address in peers if address in timed or not is_as_before(name, names[address])]
        return fleet.call(name, probe.paths, addresses=peers, mtu=mesh.mtu, seconds=_HANDSHAKE_SECONDS, timed=timed)

    def pairs(kind: Literal["silent", "narrow", "delays"]) -> list[tuple[str, str]]:
        found = {(name, names[address]) for name, seen in probes.items() for address in seen[kind]}
        return sorted({(min(pair), max(pair)) for pair in found})

    probes = fleet.each(mesh.online, try_paths)
    if silent := pairs("silent"):
        headline = f"{len(silent)} pairs of hosts cannot reach each other through the mesh:"
        shown = silent[:_PAIRS_SHOWN]
        raise Failure.of(headline, (f"{' and '.join(pair)}: {paths.unblock(*pair, mesh.port)}" for pair in shown))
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
        > (limit := mesh.profiles[mesh.members[one].role].slowest_ms or 0)
    ]
