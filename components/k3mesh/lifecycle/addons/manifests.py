"""Adjust what k3s ships through a server, for an operator whose machine cannot reach the API."""

from k3mesh.kube.client import Kube
from k3mesh.phases.jobs import PackagedJob
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import progress


def run(fleet: Fleet, job: PackagedJob) -> None:
    kube = Kube(fleet, job.online("server"))
    for path, manifest in job.objects.items():
        # A patch has no kind, and so can never create what it is meant to change.
        if kube.request("PATCH", path, manifest, expect=[404] if "kind" in manifest else [])[0] == 404:
            kube.request("POST", path.rpartition("/")[0], manifest)
        progress(manifest["metadata"]["name"], "is as planned")
