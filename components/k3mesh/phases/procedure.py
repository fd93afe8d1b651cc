"""Every phase, in the order of one `pulumi up`. docs/architecture.md takes its table from here."""

import pkgutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from k3mesh.lifecycle.lock import locked_fleet
from k3mesh.phases.jobs import AccessJob, MeshJob
from k3mesh.phases.outcomes import Outcome
from k3mesh.plan.mesh import HOST
from k3mesh.remote.fleet import Fleet

# In a mesh without a cluster every host may keep the roster, and the lock costs each a second login.
_PLAIN_HOSTS_LOCKED = 5


def _unlocked(job: AccessJob) -> Fleet:
    return Fleet(job.access)


def _locked(job: AccessJob) -> AbstractContextManager[Fleet]:
    members = job.mesh.members if isinstance(job, MeshJob) else {}
    plain = [name for name, member in members.items() if member.role == HOST and not member.offline]
    return locked_fleet(job.access, spared=sorted(plain)[_PLAIN_HOSTS_LOCKED:])


class Phase(NamedTuple):
    name: str
    """Stored in every stack's state, as a command and in a resource's name."""
    title: str
    module: str
    """Below `k3mesh.lifecycle`. It is imported when the phase runs."""
    opens: Callable[[AccessJob], AbstractContextManager[Fleet]] | None = _unlocked
    """The hosts that its function is handed. One that changes them holds the cluster's lock."""

    @property
    def function(self) -> Any:
        return pkgutil.resolve_name(f"k3mesh.lifecycle.{self.module}:run")

    def run(self, job: Any) -> Outcome:
        if self.opens is None:
            return self.function(job) or Outcome()
        with self.opens(job) as fleet:
            return self.function(fleet, job) or Outcome()


PROCEDURE = (
    Phase("secrets", "Generate tokens and SSH keys", "hosts.secrets", None),
    Phase("rotate", "Generate the next tokens and SSH key", "hosts.next_secrets", None),
    Phase("preflight", "Check hosts and pin their host keys", "hosts.preflight", None),
    Phase("handover", "Check that managing ingress breaks nothing", "addons.ingress_takeover"),
    Phase("connect", "Set up the WireGuard mesh and host firewalls", "mesh.connect", _locked),
    Phase("balance", "Configure HAProxy and keepalived", "balancers.balance", _locked),
    Phase("found", "Bootstrap the first server", "k3s.bootstrap", _locked),
    Phase("servers", "Join, upgrade and repair servers", "k3s.servers", _locked),
    Phase("credentials", "Read the admin kubeconfig", "k3s.credentials"),
    Phase("agents", "Join, upgrade and repair agents", "k3s.agents", _locked),
    Phase("cni", "Install or upgrade Cilium", "cni.cilium", _locked),
    Phase("labels", "Label and taint nodes", "k3s.labels", _locked),
    Phase("retire", "Drain and remove nodes that left the stack", "k3s.retire", _locked),
    Phase("resize", "Give Hetzner's VMs their type, one at a time", "hetzner.resize", _locked),
    Phase("revoke", "Stop trusting certificates from before a rotation", "k3s.rotation.revoke", _locked),
    Phase("verify", "Check the mesh, pod network, API and kubelets", "k3s.verify"),
    Phase("upload", "Check that snapshots reach the bucket", "k3s.backups.upload"),
    Phase("packaged", "Apply Traefik and CoreDNS settings over SSH", "addons.manifests"),
    Phase("resolve", "Check cluster DNS from every node", "addons.dns_health"),
    Phase("answer", "Check ingress on ports 80 and 443", "addons.ingress_health"),
    Phase("claim", "Check that the Helm release is not someone else's", "addons.chart_ownership"),
    Phase("install", "Wait for the Helm release", "addons.chart_install"),
    Phase("prune", "Remove hosts that left the mesh", "mesh.prune", _locked),
    Phase("script", "Run a HostCommand's script", "hosts.script"),
    # These run when a resource is deleted.
    Phase("undo", "Run a HostCommand's on_delete script", "hosts.undo"),
    Phase("guard", "Check that the VM may be deleted", "hosts.guard", None),
    Phase("cleanup", "Uninstall from existing hosts", "hosts.cleanup"),
)
PHASES = {phase.name: phase for phase in PROCEDURE}
