"""Move the pods off a node, within their disruption budgets and a deadline."""

from k3mesh.phases.kube import Kube, Object, message
from k3mesh.phases.report import HostFailure, progress, wait_for
from k3mesh.spec.problems import abridge

# Tells our cordon from one that a person set, which is never lifted.
CORDONED = "k3mesh.io/cordoned"


def cordon(kube: Kube, name: str) -> None:
    node = kube.node(name)
    if node and not node["spec"].get("unschedulable"):
        kube.patch_node(name, {"metadata": {"annotations": {CORDONED: "true"}}, "spec": {"unschedulable": True}})


def uncordon(kube: Kube, name: str) -> None:
    node = kube.node(name)
    if node and CORDONED in node["metadata"].get("annotations", {}):
        kube.patch_node(name, {"metadata": {"annotations": {CORDONED: None}}, "spec": {"unschedulable": None}})


def _must_move(pod: Object) -> bool:
    metadata = pod["metadata"]
    tied_to_node = any(owner["kind"] in ("DaemonSet", "Node") for owner in metadata.get("ownerReferences", []))
    return not tied_to_node and pod["status"].get("phase") not in ("Succeeded", "Failed")


def _evict(kube: Kube, pod: Object) -> str:
    """Returns why the pod is still there."""
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    if "deletionTimestamp" not in pod["metadata"]:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name, "namespace": namespace}}
        path = f"/api/v1/namespaces/{namespace}/pods/{name}/eviction"
        status, answer = kube.request("POST", path, eviction, expect=[403, 404, 409, 429, 500])
        if status >= 300:
            causes = answer.get("details", {}).get("causes", []) if isinstance(answer, dict) else []
            return f"the pod {namespace}/{name} cannot be evicted ({message(causes[0] if causes else answer)})"
    return f"the pod {namespace}/{name} is still terminating"


def drain(kube: Kube, name: str, seconds: int) -> None:
    def pods_left() -> str | None:
        pods = kube.items(f"/api/v1/pods?fieldSelector=spec.nodeName%3D{name}")
        return abridge([_evict(kube, pod) for pod in pods if _must_move(pod)]) or None

    progress(name, "draining")
    cordon(kube, name)
    if left := wait_for(pods_left, seconds):
        raise HostFailure(
            name,
            f"its drain did not finish in {seconds} s: {left}. It stays cordoned and running. "
            "Make room for the pod or loosen its budget, or raise drainTimeout; then run this again.",
        )
