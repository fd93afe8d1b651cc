"""Put k3s on one node as planned, start it, and see it healthy. Shared by servers and agents."""

from collections.abc import Mapping

from k3mesh.kube.client import Kube, is_up
from k3mesh.kube.ready_pods import until_pods_are_back
from k3mesh.lifecycle.cni import stranded_pods
from k3mesh.lifecycle.k3s.joining import join_url_fault, require_servers, working_join_url
from k3mesh.lifecycle.k3s.observed import Observed
from k3mesh.lifecycle.k3s.releases import Releases
from k3mesh.node import services
from k3mesh.node.host import disks
from k3mesh.node.k3s import control
from k3mesh.phases.jobs import K3sJob
from k3mesh.plan.flags import Flags
from k3mesh.remote.fleet import LONG_SECONDS, Fleet
from k3mesh.remote.report import HostFailure, progress, wait_for
from k3mesh.render.desired import DesiredState
from k3mesh.render.k3s import UNITS

_HEALTHY_SECONDS = 300
_MOST_CRASHES = 3


def observe(fleet: Fleet, name: str, role: str) -> Observed:
    return Observed.model_validate(fleet.call(name, control.observe, unit=UNITS[role]))


class Installer:
    def __init__(self, fleet: Fleet, job: K3sJob) -> None:
        self.fleet, self.plan, self.tokens = fleet, job.k3s, job.tokens
        self.online = job.online
        self.client_ca: str | None = None
        """Once a cluster has been rotated: a node that started with other CAs must restart."""
        self._releases = Releases(fleet, job.k3s.release_mirror, job.k3s.version)

    def _wanted(self, name: str, joining: Flags) -> tuple[services.Service, str, bool]:
        (service,) = DesiredState(k3s=self.plan, tokens=self.tokens).services(name, joining)
        return service.for_host(), self.plan.version, self.plan.nodes[name].airgap_images

    def observe(self, name: str) -> Observed:
        seen = observe(self.fleet, name, self.plan.nodes[name].role)
        stale = seen.needs_renewal or bool(self.client_ca and seen.client_ca not in (self.client_ca, None))
        stale = stale or self.fleet.call(name, control.needs_restart, *self._wanted(name, {}))
        return seen.model_copy(update={"stale": stale})

    def stage(self, name: str) -> None:
        self._releases.stage(name, self.plan.nodes[name].airgap_images)

    def apply(self, name: str, joining: Flags, *, restart: bool = False, wake: bool = True) -> None:
        wanted = self._wanted(name, joining)
        self.fleet.call_within(LONG_SECONDS, name, control.apply, *wanted, restart=restart, wake=wake)

    def joining(self, name: str, url: str | None = None) -> Flags:
        """A node that has joined needs no join URL to start, so any of its own will do if none answers."""
        node = self.plan.nodes[name]
        if url is None and len(node.join_urls) > 1:
            url = next((url for url in node.join_urls if not join_url_fault(self.fleet, name, url, self.tokens)), None)
        return self.tokens.joining(node.role, url or node.join_urls[0])

    def join(self, name: str, kube: Kube, servers: Mapping[str, str]) -> None:
        """`servers` holds the mesh addresses of those that are up."""
        url = working_join_url(self.fleet, name, self.plan.nodes[name].join_urls, self.tokens)
        require_servers(self.fleet, name, servers)
        if not observe(self.fleet, name, self.plan.nodes[name].role).has_password:
            # An earlier machine of this name may have left its Node, or only its password.
            kube.delete_node(name)
            kube.forget_password(name)
        progress(name, f"joining at {url} with {self.plan.version}")
        self.apply(name, self.joining(name, url))
        self.await_healthy(name, kube)

    def restart(self, name: str, kube: Kube, *, force: bool) -> None:
        progress(name, f"restarting with {self.plan.version}" if force else "checking on k3s")
        self.apply(name, self.joining(name), restart=force)
        self.await_healthy(name, kube)

    def roll(self, name: str, kube: Kube) -> None:
        """Restart a node that is serving."""
        with until_pods_are_back(kube, name):
            self.restart(name, kube, force=True)

    def await_healthy(self, name: str, kube: Kube, boot_id: str | None = None) -> None:
        """A Node stays Ready for a while after its host is gone, so after a reboot it must name the new `boot_id`."""
        node = self.plan.nodes[name]
        crashes_before = observe(self.fleet, name, node.role).crashes

        def obstacle() -> str | None:
            seen = observe(self.fleet, name, node.role)
            if seen.crashes - crashes_before >= _MOST_CRASHES:
                raise self._failure(name, "k3s keeps exiting")
            if not seen.active or (node.role == "server" and not seen.ready):
                return "k3s has not become ready"
            voters = [member.address for member in seen.members or () if not member.is_learner]
            if node.role == "server" and node.mesh_address not in voters:
                return "it has not become an etcd voter"
            if not (registered := kube.node(name)) or not is_up(registered, self.plan.cni.comes_later):
                return "its Node is not Ready"
            if boot_id and registered["status"]["nodeInfo"]["bootID"] != boot_id:
                return "its kubelet has not reported since the reboot"
            return kube.kubelet_silence(name)

        if seen := wait_for(obstacle, _HEALTHY_SECONDS):
            raise self._failure(name, f"after {_HEALTHY_SECONDS} s {seen}")
        stranded_pods.delete(kube, name, self.plan.cni)
        self.fleet.call(name, control.confirm, fixed=self.plan.fixed)
        progress(name, "is healthy")

    def _failure(self, name: str, what: str) -> HostFailure:
        if full := self.fleet.call(name, disks.complaints):
            return HostFailure(name, f"{what}, so no further node was touched: {full[0]}")
        journal = self.fleet.call(name, services.journal, unit=UNITS[self.plan.nodes[name].role])
        return HostFailure(
            name,
            f"{what}, so no further node was touched. If an edit caused this, revert it and run pulumi up. "
            f"Its journal ends:\n{journal}",
        )
