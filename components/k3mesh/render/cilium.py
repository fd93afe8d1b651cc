"""The values of Cilium's chart."""

from typing import Any

from k3mesh.plan.charts.cilium import BOOTSTRAP_TOLERATES, CiliumPlan
from k3mesh.plan.mesh import INTERFACE
from k3mesh.render.packaged import overlaid

# On each agent pod, since an image's tag is the user's to change.
VERSION = "k3mesh.io/cilium-version"
_NEW_NODES_TAINTS = (
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
)


def cilium_values(plan: CiliumPlan) -> dict[str, Any]:
    ours = {
        "kubeProxyReplacement": True,
        # The API on a server, and k3s's own balancer on an agent.
        "k8sServiceHost": "127.0.0.1",
        "k8sServicePort": 6444,
        "ipam": {"mode": "cluster-pool", "operator": {"clusterPoolIPv4PodCIDRList": [plan.pod_cidr]}},
        # Of the network underneath: Cilium takes its tunnel's share off.
        "MTU": plan.mtu,
        "devices": INTERFACE,
        "nodePort": {"range": plan.node_ports.replace("-", ",")},
        "annotateK8sNode": True,
        # A change that has Helm apply everything again, and restarts nothing.
        "annotations": {"k3mesh.io/reconcile": str(plan.reconcile)},
        "podAnnotations": {VERSION: plan.chart.version},
        # Otherwise a changed value waits in a ConfigMap until some pod happens to restart.
        "rollOutCiliumPods": True,
        "envoy": {"rollOutPods": True},
        "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": plan.at_once}},
        # With the chart's own 30 s, every step of a rollout would wait that long.
        "readinessProbe": {"periodSeconds": 5, "failureThreshold": 18},
        "operator": {
            "rollOutPods": True,
            "replicas": plan.operators,
            # k3s's bootstrap job does not tolerate the taint of a node whose agent is down.
            "setNodeTaints": False,
            "tolerations": [{"key": key, "operator": "Exists"} for key in (*BOOTSTRAP_TOLERATES, *_NEW_NODES_TAINTS)],
        },
    }
    return overlaid(ours, plan.values)
