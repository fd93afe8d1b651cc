"""Read the admin's kubeconfig from any ready server, and point it at the endpoint."""

import base64

from k3mesh.kube.client import Kube
from k3mesh.lifecycle.k3s.observed import expiry
from k3mesh.node.k3s import api
from k3mesh.phases.jobs import K3sJob
from k3mesh.phases.outcomes import Admin
from k3mesh.remote.fleet import Fleet
from k3mesh.render.yaml_text import yaml_text


def run(fleet: Fleet, job: K3sJob) -> Admin:
    pems = fleet.call(Kube(fleet, job.online("server")).ready_server(), api.credentials)
    data = {f"{field}-data": base64.b64encode(pem.encode()).decode() for field, pem in pems.items()}
    name, authority = job.k3s.name, data.pop("certificate-authority-data")
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [
            {"name": name, "cluster": {"server": job.k3s.endpoint.url, "certificate-authority-data": authority}}
        ],
        "users": [{"name": name, "user": data}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    }
    return Admin(kubeconfig=yaml_text(kubeconfig, sort_keys=False), expires=expiry(pems["client-certificate"]))
