"""The Kubernetes objects that adjust what k3s ships: Traefik's chart values and CoreDNS's size."""

import json
from collections.abc import Mapping
from typing import Any

from k3mesh.plan.addons import AddonPlan
from k3mesh.plan.ingress import CHART_40_FROM, LABEL, PING, IngressPlan
from k3mesh.plan.k3s import IPV6_ONLY
from k3mesh.plan.record import digest
from k3mesh.render.yaml_text import yaml_text
from k3mesh.spec.kubernetes_values import Version
from k3mesh.spec.network_values import literal

Manifest = dict[str, Any]
OURS = {"app.kubernetes.io/managed-by": "k3mesh"}
# On each pod, so that a rollout can be told from the one before.
REVISION = "k3mesh.io/revision"
TRAEFIK_CONFIG = "/apis/helm.cattle.io/v1/namespaces/kube-system/helmchartconfigs/traefik"
COREDNS = "/apis/apps/v1/namespaces/kube-system/deployments/coredns"


def overlaid(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings merge, lists add up, and otherwise the upper one wins."""
    both = dict(lower)
    for key, value in upper.items():
        if isinstance(value, Mapping) and isinstance(both.get(key), Mapping):
            value = overlaid(both[key], value)
        elif isinstance(value, list) and isinstance(both.get(key), list):
            value = [*both[key], *value]
        both[key] = value
    return both


def _entry_point(host_port: int, trusted: list[str]) -> dict[str, Any]:
    return {
        "hostPort": host_port,
        "proxyProtocol": {"trustedIPs": trusted},
        "transport": {
            "respondingTimeouts": {"readTimeout": "3600s", "idleTimeout": "3600s"},
            # A pod that is told to stop serves on until the balancers have seen its ping fail.
            "lifeCycle": {"requestAcceptGraceTimeout": "6s", "graceTimeOut": "30s"},
        },
    }


def _pod_values(ingress: IngressPlan, version: str) -> dict[str, Any]:
    values: dict[str, Any] = {
        "deployment": {"kind": "DaemonSet", "minReadySeconds": 3},
        # With the chart's own 10 s, every new node and every step of a rollout would wait that long.
        "readinessProbe": {"periodSeconds": 1, "failureThreshold": 10},
        "nodeSelector": {LABEL: "true"},
        "tolerations": [{"operator": "Exists"}],
        "ports": {
            "web": _entry_point(ingress.http.node_port, ingress.trusted_cidrs),
            "websecure": _entry_point(ingress.https.node_port, ingress.trusted_cidrs),
            "traefik": {"hostPort": PING.port},
        },
        "providers": {"kubernetesIngress": {"publishedService": {"enabled": False}}},
    }
    release, kind = Version.parse(version), "ip" if literal(ingress.address) else "hostname"
    chart_40 = release.patch >= CHART_40_FROM.get(release.minor, 0)
    values["service"] = {"spec": {"type": "ClusterIP"}} if chart_40 else {"type": "ClusterIP"}
    if chart_40 and kind == "ip":
        values["providers"]["kubernetesIngress"]["ingressEndpoint"] = {"ip": ingress.address}
    else:
        values["additionalArguments"] = [f"--providers.kubernetesingress.ingressendpoint.{kind}={ingress.address}"]
    return overlaid(values, ingress.values)


def revision(ingress: IngressPlan, version: str) -> str:
    return digest(json.dumps(_pod_values(ingress, version), sort_keys=True))


def traefik_values(ingress: IngressPlan, version: str) -> dict[str, Any]:
    # With a surge the new pod would wait for ever for the old one's host ports.
    rollout = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": ingress.at_once, "maxSurge": 0}}
    marked = {"deployment": {"podAnnotations": {REVISION: revision(ingress, version)}}, "updateStrategy": rollout}
    return overlaid(_pod_values(ingress, version), marked)


def _annotations(addons: AddonPlan) -> dict[str, str]:
    """A new `reconcile` is a change, so that the object is applied again over any drift."""
    return {"pulumi.com/patchForce": "true", "k3mesh.io/reconcile": str(addons.reconcile)}


def traefik_config(ingress: IngressPlan, version: str, addons: AddonPlan) -> Manifest:
    return {
        "apiVersion": "helm.cattle.io/v1",
        "kind": "HelmChartConfig",
        "metadata": {
            "name": "traefik",
            "namespace": "kube-system",
            "labels": OURS,
            "annotations": _annotations(addons),
        },
        # The default answers a failed upgrade with an uninstall.
        "spec": {"failurePolicy": "abort", "valuesContent": yaml_text(traefik_values(ingress, version))},
    }


def coredns_patch(addons: AddonPlan) -> Manifest:
    annotations = _annotations(addons) | ({"pulumi.com/skipAwait": "true"} if addons.dns_may_lag else {})
    spec: Manifest = {"replicas": addons.dns_replicas}
    if addons.dns_needs_ipv4:
        terms = [{"matchExpressions": [{"key": IPV6_ONLY, "operator": "DoesNotExist"}]}]
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
        spec["template"] = {"spec": {"affinity": affinity}}
    return {"metadata": {"name": "coredns", "namespace": "kube-system", "annotations": annotations}, "spec": spec}
