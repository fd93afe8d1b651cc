"""Once ever: bootstrap the cluster, or adopt an interrupted run's. The only writer of cluster-init."""

from k3mesh.kube.client import Kube
from k3mesh.lifecycle.k3s.backups.rebuild import rebuild
from k3mesh.lifecycle.k3s.control_plane import ControlPlane
from k3mesh.lifecycle.k3s.installer import observe
from k3mesh.lifecycle.k3s.membership import bootstrap_server
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.phases.jobs import BootstrapJob
from k3mesh.phases.outcomes import Bootstrapped
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import HostFailure, progress


def run(fleet: Fleet, job: BootstrapJob) -> Bootstrapped:
    servers = ControlPlane(fleet, job, read_roster(fleet))
    if job.restore:
        return rebuild(servers, job.restore)
    survey, installer = servers.glance(), servers.installer
    name, is_new = bootstrap_server(survey)
    if is_new or (survey.seen[name].bootstrapping and name in survey.planned):
        fleet.each(installer.online("server"), installer.stage)
        progress(name, f"bootstrapping the cluster with {job.k3s.version}")
        # The first server takes only the short form of the token: there is no CA to pin yet.
        installer.apply(name, {"cluster-init": True, "token": job.tokens.server_password})
        installer.await_healthy(name, Kube(fleet, [name]))
    ca_hash = observe(fleet, name, "server").ca_hash
    if ca_hash is None:
        raise HostFailure(name, "it has etcd data but no CA certificate. Start k3s there, and run pulumi up again.")
    if name in survey.planned and not installer.observe(name).stale:
        # From here on it is a server like the others: emptied, it would join and not bootstrap again.
        installer.tokens = job.tokens.model_copy(update={"ca_hash": ca_hash})
        installer.apply(name, installer.joining(name))
    return Bootstrapped(ca_hash=ca_hash)
