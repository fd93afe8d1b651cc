"""Adjust what k3s ships through a server, for an operator whose machine cannot reach the API."""

from k3mesh.kube.client import Kube
from k3mesh.phases.jobs import PackagedJob
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import progress


def run(fleet: Fleet, job: PackagedJob) -> None:
    kube = Kube(fleet, job.online("server"))
    for path, manifest in job.objects.items():
        kube.put(path, manifest)
        progress(manifest["metadata"]["name"], "is as planned")
