"""What k3s's ServiceLB has in the cluster, and what it leaves behind when it is turned off."""

from k3mesh.kube.client import Kube, Object

TRAEFIK = "kube-system/traefik"
TRAEFIK_SERVICE = "/api/v1/namespaces/kube-system/services/traefik"
_LABEL = "svccontroller.k3s.cattle.io/svc"
DAEMON_SETS = f"/apis/apps/v1/daemonsets?labelSelector={_LABEL}name"
_FINALIZER = "service.kubernetes.io/load-balancer-cleanup"


def service_of(daemon_set_or_pod: Object) -> str | None:
    labels = daemon_set_or_pod["metadata"].get("labels", {})
    return f"{labels.get(f'{_LABEL}namespace')}/{labels[f'{_LABEL}name']}" if f"{_LABEL}name" in labels else None


def sweep(kube: Kube) -> None:
    """Without k3s's cloud controller its pods keep their host ports, and with it Traefik's Service could never go."""
    for daemon_set in kube.items(DAEMON_SETS):
        path = "/apis/apps/v1/namespaces/{namespace}/daemonsets/{name}".format_map(daemon_set["metadata"])
        kube.request("DELETE", path, expect=[404])
    finalizers = (kube.get(TRAEFIK_SERVICE) or {}).get("metadata", {}).get("finalizers", [])
    if _FINALIZER in finalizers:
        others = [finalizer for finalizer in finalizers if finalizer != _FINALIZER]
        kube.request("PATCH", TRAEFIK_SERVICE, {"metadata": {"finalizers": others}}, expect=[404])
