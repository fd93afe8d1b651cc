"""The cluster as a server knows it, for someone who has a key under sshKeys and not the stack."""

from urllib.parse import urlsplit

import typer

from k3mesh.node.k3s import record
from k3mesh.phases.jobs import ClusterJob
from k3mesh.plan.mesh import Login
from k3mesh.remote.access import Access, Keyring
from k3mesh.remote.fleet import Fleet, Unreachable
from k3mesh.remote.report import Failure


def job_via(server: str, stack: str | None, cluster: str | None) -> ClusterJob:
    if stack or cluster:
        raise typer.BadParameter("cannot go with --stack or --cluster", param_hint="--via")
    try:
        given = urlsplit(f"//{server}")
        login = Login(address=given.hostname or "", user=given.username, port=given.port)
    except ValueError:
        raise typer.BadParameter("write [user@]host[:port], with an IPv6 address in []", param_hint="--via") from None
    with Fleet(Access(keyring=Keyring(owner="", seed="", vm_key=""), logins={"server": login})) as fleet:
        # Whoever answers gives the host keys of all the others, so it must be known already.
        if not (host_key := fleet.ssh("server").operators_host_key()):
            raise Failure(f"Your known_hosts has no key for {server}. Log in there once with ssh, and check its key.")
        fleet.meet("server", login.model_copy(update={"host_key": host_key}))
        try:
            text = fleet.call("server", record.kept)
        except Unreachable as failure:
            raise Failure(
                f"{server}: {failure.cause} Check that sshKeys has your key, and sshCidrs your address."
            ) from None
    if text is None:
        raise Failure(f"{server} has no record of a cluster. Name a server of a stack that has sshKeys.")
    return ClusterJob.model_validate_json(text)
