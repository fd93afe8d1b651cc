"""The elected balancer has Hetzner route the floating IPs to it."""

from collections.abc import Collection, Mapping

from k3mesh.plan.mesh import Member
from k3mesh.plan.network.endpoint import UNASSIGNED
from k3mesh.plan.network.failover import Assignment, RoutedAddress


class HetznerFailover(RoutedAddress):
    floating_ips: dict[str, str]

    @property
    def addresses(self) -> Collection[str]:
        return self.floating_ips.values()

    @property
    def redirected(self) -> tuple[str, ...]:
        return tuple(self.addresses) or (UNASSIGNED,)

    def mover(self, balancer: Member, api: Mapping[str, str]) -> dict[str, object]:
        server_id = int(balancer.login.identity) if api else 0
        return {"hetzner": {**api, "server_id": server_id, "floating_ips": self.floating_ips}}

    def unconfirmed(self, assignment: Assignment | None, machine_ids: Collection[str], serves: bool) -> str | None:
        seen = assignment or Assignment(error="no answer yet")
        if not seen.error and all(str(seen.routed_to.get(ip)) in machine_ids for ip in self.floating_ips):
            return None
        return f"Hetzner has not confirmed the floating IP ({seen.error}). Check that hcloud:token may write."
