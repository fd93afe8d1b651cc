"""The values that Kubernetes' programs and etcd accept for their arguments."""

import re
from collections.abc import Callable
from ipaddress import ip_network
from typing import NamedTuple

from k3mesh.spec.network_values import literal


class Form(NamedTuple):
    fits: Callable[[str], object]
    wanted: str
    """Completes "must be ..."."""


def go_bool(value: str) -> bool | None:
    if value in ("1", "t", "T", "true", "True", "TRUE"):
        return True
    return False if value in ("0", "f", "F", "false", "False", "FALSE") else None


def go_int(value: str) -> int | None:
    if not re.fullmatch(r"[+-]?[0-9][0-9a-fA-FxXoO_]{0,30}", value):
        return None
    try:
        return int(value, 8 if re.match(r"[+-]?0[0-9_]", value) else 0)
    except ValueError:
        return None


_DECIMAL = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_FLOAT = rf"[+-]?{_DECIMAL}(?:[eE][+-]?[0-9]+)?"
_QUANTITY = rf"\+?{_DECIMAL}(?:[KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?"
_UNITS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_SPAN = rf"({_DECIMAL})({'|'.join(_UNITS)})"
_DURATION = rf"[+-]?(?:0|(?:{_SPAN})+)"


def go_seconds(value: str) -> float | None:
    if not re.fullmatch(_DURATION, value):
        return None
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_SPAN, value))


def _pattern(pattern: str, wanted: str) -> Form:
    return Form(lambda value: re.fullmatch(pattern, value), wanted)


def _one_of(options: str) -> Form:
    allowed = options.split()
    return Form(lambda value: value in allowed or not value, f"one of {', '.join(allowed)}")


def _between(lowest: int, highest: int = 2**31 - 1) -> Form:
    return Form(
        lambda value: (number := go_int(value)) is not None and lowest <= number <= highest,
        f"a whole number from {lowest} to {highest}",
    )


def _list_of(item: Form) -> Form:
    return Form(
        lambda value: all(item.fits(part.strip()) for part in value.split(",") if part.strip()),
        f"a comma-separated list, each {item.wanted}",
    )


def _is_range(value: str) -> bool:
    try:
        ip_network(value, strict=False)
    except ValueError:
        return False
    return "/" in value


def _is_socket(value: str) -> bool:
    host, _, port = value.rpartition(":")
    return not value or bool(literal(value) or (literal(host.strip("[]")) and _PORT.fits(port)))


def _is_own_label(value: str) -> bool:
    """The kubelet may give itself few labels of Kubernetes' own namespaces."""
    key, equals, _ = value.partition("=")
    reserved = re.match(r"([^/]*\.)?(kubernetes|k8s)\.io/", key)
    return bool(equals and (not reserved or re.fullmatch(_KUBELETS_LABELS, key.strip())))


_KUBELETS_LABELS = (
    r"([^/]*\.)?(kubelet|node)\.kubernetes\.io/.*|kubernetes\.io/(hostname|os|arch)"
    r"|beta\.kubernetes\.io/(os|arch|instance-type)|(topology|failure-domain\.beta)\.kubernetes\.io/(zone|region)"
)
_PORT = _between(0, 65535)
_IP = Form(lambda value: not value or literal(value.strip()), "an IP address, like 0.0.0.0")
_RANGES = _list_of(Form(_is_range, "a range like 10.0.0.0/16"))
_SOCKET = Form(_is_socket, "an IP address with or without a port, like 0.0.0.0:10249")
_SIGNAL = r"(?:(?:memory|allocatableMemory|pid)\.available|(?:node|image|container)fs\.(?:available|inodesFree))"
_AMOUNT = rf"(?:{_QUANTITY}|{_DECIMAL}%)"
_THRESHOLDS = _list_of(_pattern(rf"{_SIGNAL} *< *{_AMOUNT}", "like memory.available<100Mi or nodefs.available<10%"))
_RESERVED = _list_of(
    _pattern(
        rf"(?:cpu|memory|ephemeral-storage|pid) *= *{_QUANTITY}",
        "like cpu=500m, memory=1Gi, ephemeral-storage=1Gi or pid=1000",
    )
)
_PAIRS = _list_of(_pattern(r"[^=]+=.*", "like name=value"))
_AUDIT_MODE = _one_of("batch blocking blocking-strict")
_PLUGINS = _list_of(
    _pattern(
        r"(?!(?:PodSecurityPolicy|SecurityContextDeny|PersistentVolumeLabel)$)[A-Z][A-Za-z]+",
        "an admission plugin that Kubernetes still has, like PodSecurity",
    )
)
VMODULE = _list_of(_pattern(r"[^=]+=[0-9]+", "like reflector=4"))

_BY_TYPE = {
    "bool": Form(lambda value: go_bool(value) is not None, "true or false"),
    "int": Form(lambda value: go_int(value) is not None, "a whole number"),
    "float": _pattern(_FLOAT, "a number"),
    "duration": _pattern(_DURATION, "a duration with a unit up to h, like 30s or 24h"),
    "ip": _IP,
}
_OF_KUBERNETES = {
    "cloud-provider": _one_of("external"),
    "cluster-cidr": _RANGES,
    "feature-gates": _list_of(
        _pattern(r"(?:\w+:)? *[A-Z]\w* *= *(?:[01tTfF]|true|True|TRUE|false|False|FALSE)", "like SomeFeature=true")
    ),
    "leader-elect-resource-lock": _one_of("leases"),
    "logging-format": _one_of("text json"),
    "oom-score-adj": _between(-1000, 1000),
    "secure-port": _PORT,
    "service-cluster-ip-range": _RANGES,
    "tls-cipher-suites": _list_of(_pattern(r"TLS_[A-Z0-9_]+", "a name like TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256")),
    "tls-min-version": _one_of("VersionTLS10 VersionTLS11 VersionTLS12 VersionTLS13"),
    "v": _between(0),
    "vmodule": VMODULE,
}
_OF_ONE = {
    "kubelet-arg": {
        **dict.fromkeys(("event-burst", "event-qps", "kube-api-burst", "kube-api-qps", "max-pods"), _between(0)),
        **dict.fromkeys(("pods-per-core", "registry-burst", "registry-qps"), _between(0)),
        **dict.fromkeys(("image-gc-high-threshold", "image-gc-low-threshold"), _between(0, 100)),
        **dict.fromkeys(("healthz-port", "read-only-port"), _PORT),
        **dict.fromkeys(("eviction-hard", "eviction-soft"), _THRESHOLDS),
        **dict.fromkeys(("kube-reserved", "system-reserved"), _RESERVED),
        **dict.fromkeys(("cpu-manager-policy-options", "qos-reserved", "topology-manager-policy-options"), _PAIRS),
        "allowed-unsafe-sysctls": _list_of(_pattern(r"[a-z]+[./][\w./*-]+|[a-z]+\*", "like net.core.somaxconn")),
        "authorization-mode": _one_of("Webhook AlwaysAllow"),
        "cgroup-driver": _one_of("systemd cgroupfs"),
        "cluster-dns": _list_of(_IP._replace(wanted="an IP address")),
        "container-log-max-files": _between(2),
        "container-log-max-size": _pattern(_QUANTITY, "a size like 50Mi"),
        "cpu-manager-policy": _one_of("none static"),
        "enforce-node-allocatable": _list_of(
            _pattern(r"none|pods|(?:system|kube)-reserved(?:-compressible)?", "like pods, system-reserved or none")
        ),
        "eviction-minimum-reclaim": _list_of(_pattern(rf"{_SIGNAL} *= *{_AMOUNT}", "like nodefs.available=500Mi")),
        "eviction-soft-grace-period": _list_of(_pattern(rf"{_SIGNAL} *= *{_DURATION}", "like memory.available=90s")),
        "hairpin-mode": _one_of("promiscuous-bridge hairpin-veth none"),
        "memory-manager-policy": _one_of("None Static"),
        "node-labels": _list_of(
            Form(_is_own_label, "like tier=web, and outside kubernetes.io; the pool's labels may be any")
        ),
        "register-with-taints": _list_of(
            _pattern(r"[^:]+:(?:NoSchedule|PreferNoSchedule|NoExecute)", "like key=value:NoSchedule")
        ),
        "reserved-cpus": _list_of(_pattern(r"[0-9]+(?:-[0-9]+)?", "like 0 or 2-3")),
        "topology-manager-policy": _one_of("none best-effort restricted single-numa-node"),
        "topology-manager-scope": _one_of("container pod"),
    },
    "kube-proxy-arg": {
        "detect-local-mode": _one_of("ClusterCIDR NodeCIDR BridgeInterface InterfaceNamePrefix"),
        "healthz-bind-address": _SOCKET,
        "ipvs-exclude-cidrs": _RANGES,
        "metrics-bind-address": _SOCKET,
        "nodeport-addresses": _list_of(
            Form(lambda value: value == "primary" or _is_range(value), "a range like 10.44.0.0/16, or primary")
        ),
        "proxy-mode": _one_of("iptables ipvs nftables"),
    },
    "kube-apiserver-arg": {
        **dict.fromkeys(("audit-log-maxage", "audit-log-maxbackup", "audit-log-maxsize"), _between(0)),
        **dict.fromkeys(("max-mutating-requests-inflight", "max-requests-inflight"), _between(0)),
        **dict.fromkeys(("audit-log-mode", "audit-webhook-mode"), _AUDIT_MODE),
        **dict.fromkeys(("enable-admission-plugins", "disable-admission-plugins"), _PLUGINS),
        "audit-log-format": _one_of("json legacy"),
        "authorization-mode": _list_of(_one_of("Node RBAC Webhook ABAC AlwaysAllow AlwaysDeny")),
        "endpoint-reconciler-type": _one_of("lease master-count none"),
        "goaway-chance": Form(
            lambda value: re.fullmatch(_FLOAT, value) and 0 <= float(value) <= 0.02, "a number from 0 to 0.02"
        ),
        "kubelet-preferred-address-types": _list_of(_one_of("InternalIP ExternalIP Hostname InternalDNS ExternalDNS")),
        "kubernetes-service-node-port": _PORT,
        "runtime-config": _list_of(_pattern(r"[\w.]*/[\w./]*(?: *=.*)?|v1(?: *=.*)?", "like api/beta=true")),
        "storage-backend": _one_of("etcd3"),
    },
    "kube-controller-manager-arg": dict.fromkeys(("node-cidr-mask-size", "node-cidr-mask-size-ipv4"), _between(0, 32)),
    # k3s names its own provider here.
    "kube-cloud-controller-manager-arg": {"cloud-provider": _one_of("k3s")},
}
# k3s writes these into a YAML file, where a number with a unit or a boolean like "t" is text.
_OF_ETCD_BY_TYPE = {
    "bool": _pattern(r"(?i)true|false", "true or false"),
    "int": _pattern(r"[+-]?[0-9]{1,19}", "a whole number with no unit"),
}
_OF_ETCD = {
    "auto-compaction-mode": _one_of("periodic revision"),
    "listen-metrics-urls": _list_of(_pattern(r"(?:https?|unixs?)://[^/ ]*:[0-9]+", "like http://0.0.0.0:2381")),
    "log-level": _pattern(r"(?i)debug|info|warn|warning|error|dpanic|panic|fatal", "one of debug, info, warn, error"),
}


def form_of(flag: str, name: str, kind: str) -> Form | None:
    """None if any value will do, as far as we know."""
    if flag == "etcd-arg":
        return _OF_ETCD.get(name) or _OF_ETCD_BY_TYPE.get(kind)
    return _OF_ONE.get(flag, {}).get(name) or _OF_KUBERNETES.get(name) or _BY_TYPE.get(kind)
