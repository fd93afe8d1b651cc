"""Have k3s's Helm controller install or upgrade Cilium. Nothing here, and no resource, ever deletes the chart."""

from k3mesh.kube.client import Kube, is_ready
from k3mesh.kube.rollout import pods
from k3mesh.lifecycle.addons.chart_install import await_release
from k3mesh.lifecycle.addons.chart_ownership import claim
from k3mesh.lifecycle.cni.cilium_pods import AGENT, await_pods
from k3mesh.phases.jobs import K3sJob
from k3mesh.plan.charts.chart import HOME
from k3mesh.plan.charts.cilium_versions import skip_fault
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure, poll
from k3mesh.render.charts import VALUES_KEY, encoded, helm_chart, revision
from k3mesh.render.cilium import VERSION, cilium_values
from k3mesh.render.packaged import OURS
from k3mesh.render.yaml_text import yaml_text

_SECRETS = f"/api/v1/namespaces/{HOME}/secrets"
_LABEL = "k3mesh.io/values-of"
_HELM_API = "/apis/helm.cattle.io/v1"
_SETTLE_SECONDS = 60


def run(fleet: Fleet, job: K3sJob) -> None:
    assert job.k3s.cilium
    kube, chart, values = Kube(fleet, job.online("server")), job.k3s.cilium.chart, cilium_values(job.k3s.cilium)
    online = [name for name, node in job.k3s.nodes.items() if not node.offline]
    if not poll(lambda: kube.get(_HELM_API), bool, _SETTLE_SECONDS):
        raise Failure(f"After {_SETTLE_SECONDS} s k3s's Helm controller has not started. Restart k3s on a server.")
    claim(kube, chart)
    if fault := skip_fault(_running_versions(kube, online), chart.version):
        raise Failure(f"cilium.version: {fault}")
    # In a Secret, since values may hold keys.
    text = yaml_text(values)
    name = revision(chart, text)
    metadata = {"name": name, "labels": OURS | {_LABEL: chart.name}}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {VALUES_KEY: encoded(text)}}
    kube.put(f"{_SECRETS}/{name}", secret)
    manifest = helm_chart(chart, "", name)
    # The job then runs in a server's own network, before any node is Ready.
    manifest["spec"]["bootstrap"] = True
    kube.put(f"{_HELM_API}/namespaces/{HOME}/helmcharts/{chart.name}", manifest)
    await_release(kube, chart, name, values)
    kube.request("DELETE", f"{_SECRETS}?labelSelector={_LABEL}%3D{chart.name}&fieldSelector=metadata.name!%3D{name}")
    # A dead node holds the rollout up, and must not block its own removal. Then `verify` waits for it.
    blocked = any(name not in job.k3s.nodes and not is_ready(node) for name, node in kube.nodes().items())
    await_pods(kube, online, updated=not blocked)


def _running_versions(kube: Kube, nodes: list[str]) -> set[str]:
    """Not the release's: its rollout may have stalled."""
    return {
        version
        for pod in pods(kube, HOME, AGENT)
        if pod["spec"].get("nodeName") in nodes and pod["status"].get("phase") == "Running"
        if (version := pod["metadata"].get("annotations", {}).get(VERSION))
    }
