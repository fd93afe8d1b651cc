"""The values of Traefik's chart 40.1.0 that the stand-in implements, with their defaults. It refuses all others."""

from . import shapes
from .process import Failure

CHART = "https://%{KUBERNETES_API}%/static/charts/traefik-40.1.3+up40.1.0.tgz"
IMAGE = {"repository": "rancher/mirrored-library-traefik", "tag": "3.7.1"}

_AMOUNT = (int, str)
_TEXTS = {str: str}
_TRUST = {"trustedIPs": [str], "insecure": bool}
_TIMING = {"initialDelaySeconds": 2, "periodSeconds": 10, "successThreshold": 1, "timeoutSeconds": 2}
_PROBE = dict.fromkeys([*_TIMING, "failureThreshold"], int)
_PORT = {
    **dict.fromkeys(("port", "hostPort", "nodePort", "exposedPort"), int),
    "expose": {"default": bool},
    "protocol": {"TCP"},
    "asDefault": bool,
    "proxyProtocol": _TRUST,
    "forwardedHeaders": _TRUST,
    "transport": {
        "respondingTimeouts": dict.fromkeys(("readTimeout", "writeTimeout", "idleTimeout"), _AMOUNT),
        "lifeCycle": dict.fromkeys(("requestAcceptGraceTimeout", "graceTimeOut"), _AMOUNT),
    },
    "http": {
        "redirections": {"entryPoint": {"to": str, "scheme": str, "permanent": bool, "priority": int}},
        "tls": {"enabled": bool},
    },
}
_SHAPE = {
    "additionalArguments": [str],
    "affinity": dict,
    "deployment": {
        "kind": {"Deployment", "DaemonSet"},
        **dict.fromkeys(("replicas", "terminationGracePeriodSeconds", "minReadySeconds"), int),
        **dict.fromkeys(("annotations", "labels", "podAnnotations", "podLabels"), _TEXTS),
    },
    "global": {"systemDefaultRegistry": {""}, "checkNewVersion": {False}, "sendAnonymousUsage": {False}},
    "image": {key: {value} for key, value in IMAGE.items()},
    "ingressClass": {"enabled": bool, "isDefaultClass": bool},
    "livenessProbe": _PROBE,
    "logs": {"general": {"level": str}, "access": {"enabled": bool}},
    "nodeSelector": _TEXTS,
    "ports": {str: _PORT},
    "priorityClassName": str,
    "providers": {
        "kubernetesIngress": {
            "allowEmptyServices": bool,
            "publishedService": {"enabled": bool, "pathOverride": str},
            "ingressEndpoint": {"ip": str, "hostname": str},
        }
    },
    "readinessProbe": _PROBE,
    "resources": dict,
    # The chart still accepts service.type, and since 40 ignores it.
    "service": {"enabled": bool, "type": str, "annotations": _TEXTS, "labels": _TEXTS, "spec": dict},
    "tolerations": [dict],
    "topologySpreadConstraints": [dict],
    "updateStrategy": {"type": str, "rollingUpdate": {"maxUnavailable": _AMOUNT, "maxSurge": _AMOUNT}},
}
_DEFAULTS = {
    "deployment": {"kind": "Deployment", "replicas": 1, "terminationGracePeriodSeconds": 60, "minReadySeconds": 0},
    "ingressClass": {"enabled": True, "isDefaultClass": True},
    "livenessProbe": _TIMING | {"failureThreshold": 3},
    "logs": {"general": {"level": "INFO"}},
    "ports": {
        "metrics": {"port": 9100, "exposedPort": 9100},
        "traefik": {"port": 8080, "exposedPort": 8080},
        "web": {"port": 8000, "exposedPort": 80, "expose": {"default": True}},
        "websecure": {
            "port": 8443,
            "exposedPort": 443,
            "expose": {"default": True},
            "http": {"tls": {"enabled": True}},
        },
    },
    "providers": {"kubernetesIngress": {"allowEmptyServices": True, "publishedService": {"enabled": True}}},
    "readinessProbe": _TIMING | {"failureThreshold": 1},
    "service": {"enabled": True, "spec": {"type": "LoadBalancer"}},
    "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
}
_NEEDED = ["deployment.kind", "ports.traefik", "ports.metrics"]


def resolve(layers):
    """The values that result from the defaults and these documents, in rising precedence."""
    values = _DEFAULTS
    for layer in layers:
        values = _merge(values, layer)
    problems = [f"{path}: {problem}" for path, problem in shapes.faults(values, _SHAPE)]
    if not problems:
        needed = _NEEDED + [f"ports.{name}.port" for name in values.get("ports", {})]
        problems = [f"{path}: must be set" for path in needed if not pick(values, path)]
    if problems:
        heading = "values don't meet the chart's schema, or the lab's stand-in does not implement them:"
        raise Failure("\n- ".join([heading, *problems]))
    return values


def pick(values, path, default=None):
    for key in path.split("."):
        if key not in values:
            return default
        values = values[key]
    return values


def _merge(base, layer):
    """Mappings merge, a null removes its key, and anything else replaces."""
    if not isinstance(layer, dict):
        return layer
    base = base if isinstance(base, dict) else {}
    merged = base | {key: _merge(base.get(key), value) for key, value in layer.items()}
    return {key: value for key, value in merged.items() if value is not None}
