"""Every phase, in the order of one `pulumi up`. docs/architecture.md takes its table from here."""

import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple

from k3mesh.phases.outcomes import Outcome


class Phase(NamedTuple):
    name: str
    """Stored in every stack's state, as a command and in a resource's name."""
    title: str
    module: str
    """Below `k3mesh.lifecycle`. Each phase is a process of its own, and imports only its own module."""

    @property
    def function(self) -> Callable[[Any], Outcome]:
        run: Callable[[Any], Outcome] = pkgutil.resolve_name(f"k3mesh.lifecycle.{self.module}:run")
        return run


PROCEDURE = (
    Phase("secrets", "Generate tokens and SSH keys", "hosts.secrets"),
    Phase("preflight", "Check hosts and pin their host keys", "hosts.preflight"),
    Phase("handover", "Check that managing ingress breaks nothing", "addons.ingress_takeover"),
    Phase("connect", "Set up the WireGuard mesh and host firewalls", "mesh.connect"),
    Phase("balance", "Configure HAProxy and keepalived", "balancers.balance"),
    Phase("found", "Bootstrap the first server", "k3s.bootstrap"),
    Phase("servers", "Join, upgrade and repair servers", "k3s.servers"),
    Phase("credentials", "Read the admin kubeconfig", "k3s.credentials"),
    Phase("agents", "Join, upgrade and repair agents", "k3s.agents"),
    Phase("labels", "Label and taint nodes", "k3s.labels"),
    Phase("retire", "Drain and remove nodes that left the stack", "k3s.retire"),
    Phase("verify", "Check the mesh, pod network, API and kubelets", "k3s.verify"),
    Phase("packaged", "Apply Traefik and CoreDNS settings over SSH", "addons.manifests"),
    Phase("resolve", "Check cluster DNS from every node", "addons.dns_health"),
    Phase("answer", "Check ingress on ports 80 and 443", "addons.ingress_health"),
    Phase("claim", "Check that the Helm release is not someone else's", "addons.chart_ownership"),
    Phase("install", "Wait for the Helm release", "addons.chart_install"),
    Phase("prune", "Remove hosts that left the mesh", "mesh.prune"),
    Phase("script", "Run a HostCommand's script", "hosts.script"),
    # These run when a resource is deleted.
    Phase("undo", "Run a HostCommand's on_delete script", "hosts.undo"),
    Phase("guard", "Check that the VM may be deleted", "hosts.guard"),
    Phase("cleanup", "Uninstall from existing hosts", "hosts.cleanup"),
)
PHASES = {phase.name: phase for phase in PROCEDURE}
