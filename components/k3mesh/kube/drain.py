"""Move the pods off a node, within their disruption budgets and a deadline."""

import time

from k3mesh.kube.client import Kube, Object, has_ended, is_ready, message
from k3mesh.remote.report import HostFailure, progress, wait_for
from k3mesh.spec.problems import abridge

# Tells our cordon from one that a person set, which is never lifted.
CORDONED = "k3mesh.io/cordoned"
# A kubelet that is only restarting, or whose tunnel is, answers sooner.
_SILENT_SECONDS = 30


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
    return not tied_to_node and not has_ended(pod)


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


def drain(kube: Kube, name: str, seconds: int, *, host_answers: bool) -> None:
    """Containers outlive their kubelet, so budgets hold unless the host is dead too."""
    silent_since: float | None = None

    def has_no_kubelet() -> bool:
        nonlocal silent_since
        if not kube.kubelet_silence(name):
            silent_since = None
            return False
        silent_since = time.monotonic() if silent_since is None else silent_since
        return not is_ready(kube.node(name)) or time.monotonic() - silent_since >= min(_SILENT_SECONDS, seconds / 2)

    def pods_left() -> str | None:
        pods = list(filter(_must_move, kube.pods_on(name)))
        left = [_evict(kube, pod) for pod in pods]
        # Only a kubelet confirms that a pod has ended.
        evicted = all("deletionTimestamp" in pod["metadata"] for pod in pods)
        if not pods or ((evicted or not host_answers) and has_no_kubelet()):
            return None
        return abridge(left)

    progress(name, "draining")
    cordon(kube, name)
    if left := wait_for(pods_left, seconds):
        raise HostFailure(
            name,
            f"its drain did not finish in {seconds} s: {left}. It stays cordoned and running. "
            "Make room for the pod or loosen its budget, or raise drainTimeout; then run this again.",
        )
