"""The objects that Traefik's chart makes of its values."""

from . import paths, pods
from .objects import RBAC, binding, marked, new, rule
from .process import Failure
from .traefik_arguments import arguments
from .traefik_values import pick

_NAME = "traefik"
_RULES = [
    rule("", "configmaps nodes secrets services", "get list watch"),
    rule("", "namespaces", "list watch"),
    rule("", "pods", "get"),
    rule("discovery.k8s.io", "endpointslices", "list watch"),
    rule("networking.k8s.io", "ingressclasses ingresses", "get list watch"),
    rule("networking.k8s.io", "ingresses/status", "update"),
]
_COPIED = ("affinity", "nodeSelector", "priorityClassName", "tolerations", "topologySpreadConstraints")


def render(values, namespace):
    instance = f"{_NAME}-{namespace}"
    selector = {"app.kubernetes.io/name": _NAME, "app.kubernetes.io/instance": instance}
    labels = selector | {"helm.sh/chart": "traefik-40.1.3_up40.1.0", "app.kubernetes.io/managed-by": "Helm"}
    manifest = [
        new("v1", "ServiceAccount", _NAME, namespace),
        new(f"{RBAC}/v1", "ClusterRole", instance, rules=_RULES),
        binding(instance, instance, _NAME, namespace),
    ]
    if pick(values, "service.enabled"):
        manifest.append(_service(values, namespace, selector))
    manifest.append(_workload(values, namespace, selector, labels))
    if pick(values, "ingressClass.enabled"):
        is_default = str(values["ingressClass"].get("isDefaultClass", False)).lower()
        notes = {"annotations": {"ingressclass.kubernetes.io/is-default-class": is_default}}
        spec = {"controller": "traefik.io/ingress-controller"}
        manifest.append(new("networking.k8s.io/v1", "IngressClass", _NAME, None, notes, spec=spec))
    return [marked(item, labels=labels) for item in manifest]


def _chosen(source, keys):
    return {key: source[key] for key in keys if source.get(key)}


def _service(values, namespace, selector):
    ports = [
        {"name": name.lower(), "port": port.get("exposedPort") or port["port"], "targetPort": name.lower()}
        | _chosen(port, ["nodePort"])
        for name, port in sorted(values["ports"].items())
        if pick(port, "expose.default")
    ]
    if not ports:
        raise Failure("ERROR: You need to expose at least one port or set enabled=false to service")
    given = values["service"]
    spec = given.get("spec", {}) | {"selector": selector, "ports": ports}
    return new("v1", "Service", _NAME, namespace, _chosen(given, ["annotations", "labels"]), spec=spec)


def _workload(values, namespace, selector, labels):
    given = values["deployment"]
    scraped = {"scrape": "true", "path": "/metrics", "port": str(values["ports"]["metrics"]["port"])}
    metadata = {
        "labels": labels | given.get("podLabels", {}),
        "annotations": given.get("podAnnotations", {})
        | {f"prometheus.io/{key}": text for key, text in scraped.items()},
    }
    spec = {
        "selector": {"matchLabels": selector},
        "minReadySeconds": given.get("minReadySeconds", 0),
        "template": {"metadata": metadata, "spec": _pod(values, namespace)},
    }
    strategy = values.get("updateStrategy", {})
    if strategy.get("type") != "RollingUpdate":
        strategy = _chosen(strategy, ["type"])
    if given["kind"] == "DaemonSet":
        spec["updateStrategy"] = strategy
    else:
        spec |= {"strategy": strategy, "replicas": given.get("replicas", 1)}
    return new("apps/v1", given["kind"], _NAME, namespace, _chosen(given, ["annotations", "labels"]), spec=spec)


def _pod(values, namespace):
    ping = {"httpGet": {"path": "/ping", "port": values["ports"]["traefik"]["port"], "scheme": "HTTP"}}
    scratch = ("data", "tmp")
    container = {
        "name": _NAME,
        "command": [f"{paths.BUNDLE}/bin/traefik"],
        "args": arguments(values, namespace),
        "env": pods.environment(USER="traefik"),
        "ports": [
            {"name": name.lower(), "containerPort": port["port"], "protocol": "TCP"} | _chosen(port, ["hostPort"])
            for name, port in sorted(values["ports"].items())
        ],
        **{probe: ping | values.get(probe, {}) for probe in ("readinessProbe", "livenessProbe")},
        **_chosen(values, ["resources"]),
        "securityContext": pods.CONFINED,
        "volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in scratch],
    }
    spec = {
        "serviceAccountName": _NAME,
        "terminationGracePeriodSeconds": values["deployment"].get("terminationGracePeriodSeconds") or 60,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65532, "runAsGroup": 65532},
        "containers": [container],
        "volumes": [{"name": name, "emptyDir": {}} for name in scratch],
        **_chosen(values, _COPIED),
    }
    return pods.with_host_folders(spec, pods.BUNDLE + pods.LIBRARIES)
