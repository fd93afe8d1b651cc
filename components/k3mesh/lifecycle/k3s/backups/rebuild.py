"""In place of a bootstrap: make the first server from another cluster's snapshot."""

from contextlib import nullcontext
from pathlib import Path

from k3mesh.kube.client import Kube
from k3mesh.lifecycle.k3s import restore
from k3mesh.lifecycle.k3s.backups import snapshot_file
from k3mesh.lifecycle.k3s.backups.snapshots import Snapshots
from k3mesh.lifecycle.k3s.control_plane import ControlPlane
from k3mesh.lifecycle.k3s.installer import observe
from k3mesh.lifecycle.k3s.membership import bootstrap_server
from k3mesh.node.k3s import reset
from k3mesh.phases.outcomes import Bootstrapped
from k3mesh.plan.backups import RestoreSource
from k3mesh.remote.fleet import LONG_SECONDS
from k3mesh.remote.report import Failure, HostFailure

# The same in every run, so that the next knows this one's work.
_ATTEMPT = "restoreFrom"
_HETZNER_VOLUMES = rb"/registry/csidrivers/csi\.hetzner\.cloud"
TOO_LATE = "restoreFrom counts only for a new cluster, and this one exists. Remove it, and see k3mesh restore --help."


def rebuild(servers: ControlPlane, source: RestoreSource) -> Bootstrapped:
    fleet, installer, notes = servers.fleet, servers.installer, []
    # Asking also undoes a reset that was cut short.
    earlier = fleet.each(
        installer.online("server"), lambda name: fleet.call_within(LONG_SECONDS, name, reset.outcome, _ATTEMPT)
    )
    name, is_new = bootstrap_server(servers.glance())
    if is_new:
        notes.append(f"The cluster was built from {_reset(servers, name, source)}.")
    elif name not in earlier or not earlier[name]["done"]:
        raise Failure(TOO_LATE)
    ca_hash, kube = observe(fleet, name, "server").ca_hash or "", Kube(fleet, [name])
    servers.tokens = servers.tokens.model_copy(update={"ca_hash": ca_hash})
    restore.start_alone(servers, name, kube)
    for node in (node for node in kube.nodes() if node != name):
        kube.delete_node(node)
    fleet.call(name, reset.finish)
    return Bootstrapped(ca_hash=ca_hash, restored=True, notes=tuple(notes))


def _reset(servers: ControlPlane, name: str, source: RestoreSource) -> str:
    secrets, file = source.secrets, Path(source.snapshot).expanduser()
    if not file.is_file() and not secrets.bucket:
        raise Failure(f"restoreFrom: there is no file {file}, and restoreSecrets names no bucket to look in.")
    fetched = (
        nullcontext(file)
        if file.is_file()
        else Snapshots(servers.fleet, [], secrets.bucket, secrets.server_passwords).borrowed(source.snapshot)
    )
    with fetched as snapshot:
        data = snapshot_file.checked(snapshot, secrets.server_passwords, servers.installer.plan)
        if data.server_ca.count("BEGIN CERTIFICATE") > 1:
            raise snapshot_file.refusal(snapshot, "has a custom server CA with a chain, which k3mesh cannot take on.")
        if not source.takes_volumes and snapshot_file.has(snapshot, _HETZNER_VOLUMES):
            raise snapshot_file.refusal(
                snapshot,
                "has Hetzner's CSI driver and its token, which would detach the original's volumes and could delete "
                "them. If the original is gone, set restoreVolumes: true.",
            )
        restore.send(servers.installer, name, snapshot)
    servers.installer.apply(name, {"token": data.server_password}, wake=False)
    if not (outcome := restore.reset_etcd(servers.installer, name, _ATTEMPT, data))["done"]:
        raise HostFailure(name, f"k3s did not restore {snapshot.name}. It said:\n{outcome['said']}")
    return snapshot.name
