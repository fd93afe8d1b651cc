"""Settings and shapes that Cilium, kept to the mesh, cannot serve."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from k3mesh.plan.charts.cilium import BOOTSTRAP_TOLERATES, takes_bootstrap_job
from k3mesh.plan.charts.cilium_versions import version_problems
from k3mesh.plan.charts.values import value_problems
from k3mesh.plan.flags import Flags
from k3mesh.plan.k3s import K3sPlan
from k3mesh.plan.network.cni import CNIS
from k3mesh.plan.network.forwarding import Forward
from k3mesh.plan.nodes import Node
from k3mesh.plan.validation.cilium_keys import KEYS
from k3mesh.plan.validation.findings import Caution, Finding
from k3mesh.spec import ClusterSpec, Problem
from k3mesh.spec.problems import closest

# The chart's values, and the agent's options that `extraConfig` and `extraArgs` would set over them.
_OWNED_BY_FIX = {
    "Set network.podCidr instead": (
        "ipam.mode ipam.operator.clusterPoolIPv4PodCIDRList ipam.operator.clusterPoolIPv4MaskSize",
        "ipam cluster-pool-ipv4-cidr cluster-pool-ipv4-mask-size",
    ),
    "Pods are IPv4. Remove it": ("ipv4.enabled ipv6.enabled", "enable-ipv4 enable-ipv6"),
    "Set network.mtu instead": ("MTU", "mtu"),
    "Set k3s.service-node-port-range instead": ("nodePort.range", "node-port-range"),
    "Set maxUnavailable instead": ("updateStrategy", ""),
    "Each node asks the API through its own k3s. Remove it": (
        "k8sServiceHost k8sServicePort k8sServiceHostRef k8s.apiServerURLs kubeConfigPath",
        "k8s-api-server-urls k8s-kubeconfig-path",
    ),
    "Cilium is kept to the mesh link, or NodePorts would open to anyone. Remove it": (
        "devices forceDeviceDetection nodePort.addresses nodePort.directRoutingDevice bpf.masquerade "
        "loadBalancer.acceleration l2announcements.enabled",
        "devices force-device-detection nodeport-addresses direct-routing-device enable-bpf-masquerade",
    ),
    "Pods' packets go by VXLAN inside the mesh, which encrypts them. Remove it": (
        "routingMode tunnelProtocol tunnelPort underlayProtocol autoDirectNodeRoutes encryption.enabled",
        "routing-mode tunnel-protocol tunnel-port enable-wireguard enable-ipsec",
    ),
    "k3s runs no kube-proxy. Remove it": ("kubeProxyReplacement", "kube-proxy-replacement"),
    "Its taint would keep off the job that has to fix Cilium. Remove it": (
        "operator.setNodeTaints",
        "set-cilium-node-taints",
    ),
    "k3mesh installs, checks and removes Cilium by it. Remove it": (
        "agent name namespaceOverride nodeSelector tolerations rollOutCiliumPods sleepAfterInit preflight.enabled "
        "operator.enabled annotateK8sNode healthChecking daemon.runPath bpf.root cgroup.hostRoot "
        "cni.install cni.uninstall cni.binPath cni.confPath cni.customConf cni.chainingMode",
        "annotate-k8s-node enable-health-checking cluster-health-port",
    ),
}
_OWNED_VALUES = {
    fix: " ".join([values, *(f"extraConfig.{option}" for option in options.split())])
    for fix, (values, options) in _OWNED_BY_FIX.items()
}
_FIX_OF_OPTION = {option: fix for fix, (_, options) in _OWNED_BY_FIX.items() for option in options.split()}
_ONLY_THE_MESH = "Cilium serves host ports and NodePorts only on the mesh"


def cilium_findings(
    spec: ClusterSpec, nodes: Sequence[Node], flags: Flags, k3s: K3sPlan, forwards: Sequence[Forward]
) -> Iterator[Finding]:
    if not k3s.cilium:
        if spec.cilium:
            yield Problem("cilium", "has no effect without cni: cilium. Add that, or remove this.", rests_on=("cni",))
        return
    yield from version_problems(k3s.cilium.chart.version, spec.version)
    yield from _value_findings(k3s.cilium.values)
    yield from _flag_findings(flags, k3s)
    servers = [node for node in nodes if node.role == "server"]
    if servers and not any(map(takes_bootstrap_job, servers)):
        allowed = ", ".join(f"{key}:{effect or 'NoSchedule'}" for key, effect in BOOTSTRAP_TOLERATES.items())
        text = f"keep off the job that installs Cilium, which runs on a server. Use only these: {allowed}."
        yield Problem(f"pools.{servers[0].pool_name}.taints", text, rests_on=("cni",))
    if spec.endpoint.address and forwards:
        yield Problem(
            "endpoint.address",
            f"names a balancer outside the mesh, and {_ONLY_THE_MESH}. Use endpoint.vip or cni: flannel; "
            "or keep that balancer for the API alone, with ingress: false and no forward.",
            rests_on=("cni", "ingress"),
        )
    if spec.service_lb:
        yield Problem("serviceLb", f"uses host ports, and {_ONLY_THE_MESH}. Remove it, and use forward.")
    elif servers and k3s.ships("servicelb"):
        yield Caution("cni", f"{_ONLY_THE_MESH}, so no LoadBalancer Service answers from outside. Use forward.")


def _value_findings(values: Mapping[str, Any]) -> Iterator[Finding]:
    yield from value_problems("cilium.values", values, _OWNED_VALUES)
    arguments = values.get("extraArgs")
    for argument in arguments if isinstance(arguments, list) else ():
        option = str(argument).lstrip("-").partition("=")[0]
        if str(argument).startswith("-") and option in _FIX_OF_OPTION:
            yield Problem("cilium.values.extraArgs", f"--{option} is owned by the plan. {_FIX_OF_OPTION[option]}.")
    for key in (key for key in values if key not in KEYS and "." not in key):
        fix = f"Did you mean {meant}?" if (meant := closest(key, KEYS)) else "Remove it."
        yield Caution(f"cilium.values.{key}", f"is no value of the chart, which ignores it. {fix}")


def _flag_findings(flags: Flags, k3s: K3sPlan) -> Iterator[Finding]:
    for flag, wanted in CNIS["cilium"].server_flags.items():
        if flags.get(flag, wanted) != wanted:
            yield Problem(f"k3s.{flag}", "would start what Cilium replaces. Remove it.", rests_on=("cni",))
    if flags.get("disable-helm-controller"):
        yield Problem("cni", "Cilium is installed by k3s's Helm controller. Remove k3s.disable-helm-controller.")
    if flags.get("egress-selector-mode") == "pod":
        text = "pod finds a pod's node by the Node's range, which Cilium does not use. Use agent or cluster."
        yield Problem("k3s.egress-selector-mode", text, rests_on=("cni",))
    if any(node.flags.get("kube-proxy-arg") for node in k3s.nodes.values()):
        yield Caution("k3s.kube-proxy-arg", "has no effect, since Cilium replaces kube-proxy. Remove it.")
