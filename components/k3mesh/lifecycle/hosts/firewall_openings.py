"""Keep a host's own ufw or firewalld open to the cluster, where `openFirewall` allows it."""

from k3mesh.lifecycle.hosts.firewall_advice import needed_traffic
from k3mesh.node.host import owner_firewall
from k3mesh.plan.mesh import MeshPlan
from k3mesh.plan.roster import Roster
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import progress


def open_firewall(fleet: Fleet, mesh: MeshPlan, roster: Roster, name: str) -> bool:
    """Returns whether a rule changed. Without the setting, this removes what an earlier run added."""
    own = roster.entries[name]
    member, links = own.member, {other: entry.shared_link for other, entry in roster.entries.items()}
    # Departing balancers stay in the election.
    peers = [link.address for other, link in links.items() if link and own.shared_link and other != name]
    addresses = [*member.addresses, member.site_address, own.shared_link.address if own.shared_link else None]
    needs = list(needed_traffic(mesh, mesh.profile_of(member), peers))
    changed = fleet.call(name, owner_firewall.converge, needs, list(filter(None, addresses)), member.open_firewall)
    if changed:
        progress(name, "updated k3mesh's rules in the host's own firewall")
    return changed
