"""VRRP runs over the mesh, and its winner has Hetzner route the floating IPs to it."""

from collections.abc import Collection, Mapping

from k3mesh.plan.mesh import INTERFACE
from k3mesh.plan.network.failover import Assignment, Failover
from k3mesh.plan.network.links import Link
from k3mesh.plan.roster import Entry


class HetznerFailover(Failover):
    floating_ips: dict[str, str]
    election_token: str

    @property
    def addresses(self) -> Collection[str]:
        return self.floating_ips.values()

    def election_address(self, candidates: int) -> str | None:
        """VRRP over the mesh needs a peer."""
        return self.election_token if candidates > 1 else None

    def vrrp_link(self, balancer: Entry) -> Link:
        return Link(name=INTERFACE, address=balancer.member.mesh_address)

    def vrrp_settings(self, link: Link) -> tuple[str, list[str]]:
        return f"{self.election_token}/32", ["advert_int 0.2"]

    def mover(self, machine_id: str, api: Mapping[str, str]) -> dict[str, object]:
        return {"hetzner": {**api, "server_id": int(machine_id), "floating_ips": self.floating_ips}}

    def unconfirmed(self, assignment: Assignment | None, machine_ids: Collection[str]) -> str | None:
        seen = assignment or Assignment(error="no answer yet")
        if not seen.error and all(str(seen.routed_to.get(ip)) in machine_ids for ip in self.floating_ips):
            return None
        return f"Hetzner has not confirmed the floating IP ({seen.error}). Check that hcloud:token may write."
