"""Traefik's pods, as the API shows them."""

from collections.abc import Collection, Iterable

from k3mesh.kube.client import Kube, Object, is_ready
from k3mesh.kube.helm import Release, job_path
from k3mesh.kube.helm_watch import ReleaseFailed, ReleaseWatch
from k3mesh.kube.rollout import log_end, newest_pod
from k3mesh.plan.charts.chart import HOME
from k3mesh.plan.ingress import LABEL
from k3mesh.remote.report import Failure, progress, wait_for
from k3mesh.render.packaged import REVISION

_TRAEFIK_PODS = "/api/v1/namespaces/kube-system/pods?labelSelector=app.kubernetes.io/name%3Dtraefik"
# A little longer than the chart gives a pod to end.
_ENDING_SECONDS = 70
_RELEASE_SECONDS = 300


def await_release(kube: Kube, revision: str) -> None:
    def is_wanted(release: Release) -> bool:
        return bool(release.values.get("deployment", {}).get("podAnnotations", {}).get(REVISION) == revision)

    watch = ReleaseWatch(kube, "traefik", HOME, is_wanted)
    try:
        seen = wait_for(lambda: watch.obstacle(kube.get(job_path("traefik"))), _RELEASE_SECONDS)
    except ReleaseFailed as failed:
        raise Failure(
            "Helm could not apply Traefik's settings. Nothing was uninstalled. Correct ingress.values, or revert the "
            f"edit, and run pulumi up. Helm said: {failed.release.description}"
        ) from None
    if seen:
        log = log_end(kube, newest_pod(kube, HOME, {"job-name": "helm-install-traefik"}))
        raise Failure(
            f"Traefik's settings are not applied after {_RELEASE_SECONDS} s: {seen}. Correct ingress.values. If its "
            f"HelmChartConfig was changed by hand or by a restore, run pulumi up --refresh. Its job's log ends:\n{log}"
        )


def lagging(kube: Kube, nodes: Iterable[str], revision: str) -> dict[str, str]:
    """What each node has in place of a ready pod of this revision."""
    pods = {_node_of(pod): pod for pod in kube.items(_TRAEFIK_PODS)}
    return {name: state for name in nodes if (state := _shortfall(pods.get(name), revision))}


def _node_of(pod: Object) -> str | None:
    """A DaemonSet's pod names its node by affinity until it is scheduled."""
    affinity = pod["spec"].get("affinity", {}).get("nodeAffinity", {})
    terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms", [])
    named = (field["values"][0] for term in terms for field in term.get("matchFields", []))
    return pod["spec"].get("nodeName") or next(named, None)


def _shortfall(pod: Object | None, revision: str) -> str | None:
    if pod is None:
        return "no pod"
    if pod["metadata"].get("annotations", {}).get(REVISION) != revision or "deletionTimestamp" in pod["metadata"]:
        return "the pod of an earlier configuration"
    if is_ready(pod):
        return None
    status = pod["status"]
    waits = [container["state"].get("waiting", {}) for container in status.get("containerStatuses", [])]
    reasons = (entry.get("message") or entry.get("reason") for entry in (*waits, *status.get("conditions", [])))
    return f"the pod {pod['metadata']['name']} is not ready ({next(filter(None, reasons), 'no reason given')})"


def withdraw(kube: Kube, name: str) -> None:
    """Have the node's Traefik finish its requests and end. A dead node's is not waited for."""
    kube.patch_node(name, {"metadata": {"labels": {LABEL: None}}})
    if is_ready(kube.node(name)) and not kube.kubelet_silence(name):
        progress(name, "leaving the ingress")
        on_node = f"{_TRAEFIK_PODS}&fieldSelector=spec.nodeName%3D{name}"
        wait_for(lambda: "still there" if kube.items(on_node) else None, _ENDING_SECONDS)


def await_removal(kube: Kube, nodes: Collection[str]) -> None:
    """Until ours no longer answers on these nodes. A Traefik of the user's has no revision, and is not waited for."""

    def serves(pod: Object) -> bool:
        ours = REVISION in pod["metadata"].get("annotations", {})
        return ours and _node_of(pod) in nodes and pod["status"].get("phase") == "Running"

    def serving() -> str | None:
        return next((_node_of(pod) for pod in kube.items(_TRAEFIK_PODS) if serves(pod)), None)

    if node := wait_for(serving, _RELEASE_SECONDS):
        raise Failure(
            f"After {_RELEASE_SECONDS} s Traefik still runs on {node}, where it would answer in your controller's "
            "place. See why its pod in kube-system does not end, then run pulumi up again."
        )


def reinstate(kube: Kube, name: str) -> None:
    kube.patch_node(name, {"metadata": {"labels": {LABEL: "true"}}})
