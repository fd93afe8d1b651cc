"""End a rotation: once every node has certificates of the new CA, stop trusting the old one."""

from k3mesh.lifecycle.k3s import agents, servers
from k3mesh.lifecycle.k3s.control_plane import ControlPlane
from k3mesh.lifecycle.k3s.rotation import client_ca, stored
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.phases.jobs import K3sJob
from k3mesh.phases.outcomes import Outcome
from k3mesh.remote.fleet import Fleet


def run(fleet: Fleet, job: K3sJob) -> Outcome:
    return Outcome(notes=tuple(revoke(ControlPlane(fleet, job, read_roster(fleet)))))


def revoke(control_plane: ControlPlane) -> list[str]:
    if not (seed := control_plane.tokens.client_ca_seed):
        return []

    def restart_who_is_behind() -> list[str]:
        notes = servers.converge(control_plane)
        agents.converge(control_plane.installer)
        return notes

    notes = restart_who_is_behind()
    if client_ca.is_alone(control_plane.installer.client_ca or ""):
        return notes
    stored.drop_old_cas(control_plane, seed)
    return [*notes, *restart_who_is_behind(), "Kubeconfigs and tokens from before the rotation are now refused."]
