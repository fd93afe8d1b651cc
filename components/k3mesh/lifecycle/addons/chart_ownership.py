"""Once for each chart: see that nobody else has installed it, and make its namespace."""

from k3mesh.kube.client import Kube
from k3mesh.kube.helm import latest_release
from k3mesh.phases.jobs import ChartJob
from k3mesh.plan.charts.chart import HOME, Chart
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure
from k3mesh.render.packaged import OURS


def run(fleet: Fleet, job: ChartJob) -> None:
    claim(Kube(fleet, job.access.logins), job.chart)


def claim(kube: Kube, chart: Chart) -> None:
    """The Helm controller would upgrade any release of this name, dropping its values, and later uninstall it."""
    existing = kube.get(f"/apis/helm.cattle.io/v1/namespaces/{HOME}/helmcharts/{chart.name}")
    if existing and not OURS.items() <= existing["metadata"].get("labels", {}).items():
        _refuse(chart, f"the HelmChart {HOME}/{chart.name}", f"kubectl -n {HOME} delete helmchart {chart.name}")
    release = None if existing else latest_release(kube, chart)
    if release and release.status != "uninstalled":
        _refuse(chart, f"a Helm release in {chart.namespace}", f"helm -n {chart.namespace} uninstall {chart.name}")
    # Not a Pulumi resource: it outlives the chart, and Rancher's finalizers would block its deletion.
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": chart.namespace}}
    kube.request("POST", "/api/v1/namespaces", namespace, expect=[409])


def _refuse(chart: Chart, found: str, removal: str) -> None:
    raise Failure(
        f"{chart.name} is already installed, as {found}, and k3mesh has left it alone. "
        f"To keep it, {chart.leave_out}. To have k3mesh install its own, first run: {removal}"
    )
