"""Every phase, in the order of one `pulumi up`. docs/architecture.md takes its table from here."""

import pkgutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from k3mesh.lifecycle.lock import locked_fleet
from k3mesh.phases.outcomes import Outcome
from k3mesh.remote.access import Access
from k3mesh.remote.fleet import Fleet


class Phase(NamedTuple):
    name: str
    """Stored in every stack's state, as a command and in a resource's name."""
    title: str
    module: str
    """Below `k3mesh.lifecycle`. Each phase is a process of its own, and imports only its own module."""
    opens: Callable[[Access], AbstractContextManager[Fleet]] | None = Fleet
    """The hosts that its function is handed. One that changes them holds the cluster's lock."""

    @property
    def function(self) -> Any:
        return pkgutil.resolve_name(f"k3mesh.lifecycle.{self.module}:run")

    def run(self, job: Any) -> Outcome:
        if self.opens is None:
            return self.function(job) or Outcome()
        with self.opens(job.access) as fleet:
            return self.function(fleet, job) or Outcome()


PROCEDURE = (
    Phase("secrets", "Generate tokens and SSH keys", "hosts.secrets", None),
    Phase("rotate", "Generate the next tokens and SSH key", "hosts.next_secrets", None),
    Phase("preflight", "Check hosts and pin their host keys", "hosts.preflight", None),
    Phase("handover", "Check that managing ingress breaks nothing", "addons.ingress_takeover"),
    Phase("connect", "Set up the WireGuard mesh and host firewalls", "mesh.connect", locked_fleet),
    Phase("balance", "Configure HAProxy and keepalived", "balancers.balance", locked_fleet),
    Phase("found", "Bootstrap the first server", "k3s.bootstrap", locked_fleet),
    Phase("servers", "Join, upgrade and repair servers", "k3s.servers", locked_fleet),
    Phase("credentials", "Read the admin kubeconfig", "k3s.credentials"),
    Phase("agents", "Join, upgrade and repair agents", "k3s.agents", locked_fleet),
    Phase("cni", "Install or upgrade Cilium", "cni.cilium", locked_fleet),
    Phase("labels", "Label and taint nodes", "k3s.labels", locked_fleet),
    Phase("retire", "Drain and remove nodes that left the stack", "k3s.retire", locked_fleet),
    Phase("resize", "Give Hetzner's VMs their type, one at a time", "hetzner.resize", locked_fleet),
    Phase("revoke", "Stop trusting certificates from before a rotation", "k3s.rotation.revoke", locked_fleet),
    Phase("verify", "Check the mesh, pod network, API and kubelets", "k3s.verify"),
    Phase("upload", "Check that snapshots reach the bucket", "k3s.backups.upload"),
    Phase("packaged", "Apply Traefik and CoreDNS settings over SSH", "addons.manifests"),
    Phase("resolve", "Check cluster DNS from every node", "addons.dns_health"),
    Phase("answer", "Check ingress on ports 80 and 443", "addons.ingress_health"),
    Phase("claim", "Check that the Helm release is not someone else's", "addons.chart_ownership"),
    Phase("install", "Wait for the Helm release", "addons.chart_install"),
    Phase("prune", "Remove hosts that left the mesh", "mesh.prune", locked_fleet),
    Phase("script", "Run a HostCommand's script", "hosts.script"),
    # These run when a resource is deleted.
    Phase("undo", "Run a HostCommand's on_delete script", "hosts.undo"),
    Phase("guard", "Check that the VM may be deleted", "hosts.guard", None),
    Phase("cleanup", "Uninstall from existing hosts", "hosts.cleanup"),
)
PHASES = {phase.name: phase for phase in PROCEDURE}
