"""The objects of k3s's packaged CoreDNS."""

from ipaddress import ip_network

from . import paths, pods
from .objects import RBAC, SYSTEM, binding, new, rule

_SELECTOR = {"k8s-app": "kube-dns"}
_LABELS = _SELECTOR | {"kubernetes.io/name": "CoreDNS"}
_PORTS = [("dns", 53, "UDP"), ("dns-tcp", 53, "TCP"), ("metrics", 9153, "TCP")]
# Without k3s's `forward`, so that no question leaves the cluster.
_COREFILE = """\
.:53 {{
    errors
    health
    ready
    kubernetes {domain} in-addr.arpa ip6.arpa {{
        pods insecure
    }}
    prometheus :9153
    cache 30
    reload
    loadbalance
}}
"""


def addresses(cluster):
    return cluster["cluster-dns"] or [str(ip_network(cluster["service-cidr"][0])[10])]


def manifest(cluster):
    rules = [
        rule("", "endpoints services pods namespaces", "list watch"),
        rule("discovery.k8s.io", "endpointslices", "list watch"),
    ]
    deployment = {  # no replicas, so that a number set by anyone else lasts
        "revisionHistoryLimit": 0,
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1}},
        "selector": {"matchLabels": _SELECTOR},
        "template": {"metadata": {"labels": _SELECTOR}, "spec": _pod()},
    }
    own = addresses(cluster)
    service = {
        "selector": _SELECTOR,
        "clusterIP": own[0],
        "clusterIPs": own,
        "ipFamilyPolicy": "RequireDualStack" if own[1:] else "SingleStack",
        "ports": [{"name": name, "port": port, "protocol": protocol} for name, port, protocol in _PORTS],
    }
    corefile = _COREFILE.format(domain=cluster["cluster-domain"])
    service_labels = _LABELS | {"kubernetes.io/cluster-service": "true"}
    return [
        new("v1", "ServiceAccount", "coredns", SYSTEM),
        new(f"{RBAC}/v1", "ClusterRole", "system:coredns", rules=rules),
        binding("system:coredns", "system:coredns", "coredns", SYSTEM),
        new("v1", "ConfigMap", "coredns", SYSTEM, data={"Corefile": corefile}),
        new("apps/v1", "Deployment", "coredns", SYSTEM, {"labels": _LABELS}, spec=deployment),
        new("v1", "Service", "kube-dns", SYSTEM, {"labels": service_labels}, spec=service),
    ]


def _pod():
    container = {
        "name": "coredns",
        "command": [f"{paths.BUNDLE}/bin/coredns"],
        "args": ["-conf", "/etc/coredns/Corefile"],
        "resources": {"limits": {"memory": "170Mi"}, "requests": {"cpu": "100m", "memory": "70Mi"}},
        "volumeMounts": [{"name": "config-volume", "mountPath": "/etc/coredns", "readOnly": True}],
        "ports": [{"name": name, "containerPort": port, "protocol": protocol} for name, port, protocol in _PORTS],
        "securityContext": pods.CONFINED | {"capabilities": {"add": ["NET_BIND_SERVICE"], "drop": ["all"]}},
        "livenessProbe": {"httpGet": {"path": "/health", "port": 8080}, "initialDelaySeconds": 60},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8181}, "periodSeconds": 2},
    }
    spread = {"kubernetes.io/hostname": "DoNotSchedule", "topology.kubernetes.io/zone": "ScheduleAnyway"}
    spec = {
        "priorityClassName": "system-cluster-critical",
        "serviceAccountName": "coredns",
        "tolerations": pods.ON_SERVERS_TOO,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "topologySpreadConstraints": [
            {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": when, "labelSelector": {"matchLabels": _SELECTOR}}
            for key, when in spread.items()
        ],
        "dnsPolicy": "Default",
        "containers": [container],
        "volumes": [{"name": "config-volume", "configMap": {"name": "coredns"}}],
    }
    return pods.with_host_folders(spec, pods.BUNDLE)
