"""Whether the workloads of a Helm release are up. The Helm controller's jobs do not wait for that."""

from collections.abc import Iterator

from k3mesh.kube.client import Kube, Object, message
from k3mesh.plan.charts.chart import HOME, Chart
from k3mesh.spec.problems import abridge

_LOG_LINES = 20


def unfinished_rollout(kube: Kube, chart: Chart, offline: int) -> str | None:
    """`offline` nodes are not expected to run their pod of a DaemonSet."""
    for kind, workload in _workloads(kube, chart):
        status, name = workload.get("status", {}), workload["metadata"]["name"]
        if kind == "deployments":
            wanted, updated = workload["spec"]["replicas"], status.get("updatedReplicas", 0)
            # Old pods count as available too, so they are taken off.
            ready = status.get("availableReplicas", 0) - (status.get("replicas", 0) - updated)
        else:
            wanted, ready = status.get("desiredNumberScheduled", 0) - offline, status.get("numberAvailable", 0)
            # An offline node holds a rolling update up.
            ready = ready if offline else min(ready, status.get("updatedNumberScheduled", 0))
        if ready < wanted or status.get("observedGeneration", 0) < workload["metadata"]["generation"]:
            labels = workload["spec"]["selector"].get("matchLabels", {})
            why = abridge(filter(None, map(pod_trouble, pods(kube, chart.namespace, labels))), 3)
            return f"{name} has {max(ready, 0)} of {wanted} pods ready" + (f" ({why})" if why else "")
    return None


def _workloads(kube: Kube, chart: Chart) -> Iterator[tuple[str, Object]]:
    for kind in ("deployments", "daemonsets"):
        path = f"/apis/apps/v1/namespaces/{chart.namespace}/{kind}?labelSelector=app.kubernetes.io/managed-by%3DHelm"
        for workload in kube.items(path):
            if workload["metadata"].get("annotations", {}).get("meta.helm.sh/release-name") == chart.name:
                yield kind, workload


def pods(kube: Kube, namespace: str, labels: dict[str, str]) -> list[Object]:
    selector = ",".join(f"{key}%3D{value}" for key, value in labels.items())
    return kube.items(f"/api/v1/namespaces/{namespace}/pods?labelSelector={selector}")


def pod_trouble(pod: Object) -> str | None:
    name, status = pod["metadata"]["name"], pod.get("status", {})
    for condition in status.get("conditions", []):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            return f"{name}: {message(condition)}"
    for container in (*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])):
        if waiting := container["state"].get("waiting"):
            return f"{name}: {waiting.get('reason', 'waiting')} {waiting.get('message', '')[:300]}".rstrip()
    return None


def newest_pod(kube: Kube, namespace: str, labels: dict[str, str]) -> Object | None:
    return max(pods(kube, namespace, labels), key=lambda pod: pod["metadata"]["creationTimestamp"], default=None)


def container_status(pod: Object | None) -> Object:
    return next(iter((pod or {}).get("status", {}).get("containerStatuses", [])), {})


def log_end(kube: Kube, pod: Object | None) -> str:
    """Of a job's last try."""
    if not pod:
        return "(it has no pod)"
    container = container_status(pod)
    earlier = "&previous=true" if container.get("restartCount") and "running" in container["state"] else ""
    path = f"/api/v1/namespaces/{HOME}/pods/{pod['metadata']['name']}/log?tailLines={_LOG_LINES}{earlier}"
    status, answer = kube.request("GET", path, expect=[0, *range(400, 600)])
    return str(answer).strip() if status == 200 else f"(it cannot be read: {message(answer)})"
