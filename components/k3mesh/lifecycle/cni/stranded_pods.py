"""A Node that is made anew may get another pod range, while its containers run on with addresses of the old one."""

from ipaddress import ip_address, ip_network

from k3mesh.kube.client import Kube, Object, has_ended
from k3mesh.lifecycle.cni.cilium_pods import AGENT
from k3mesh.plan.network.cni import Cni
from k3mesh.remote.report import progress
from k3mesh.spec.problems import abridge


def delete(kube: Kube, name: str, cni: Cni) -> None:
    """Kubernetes does the same to all of a node's pods, but only if its Node stays away for 40 s."""
    if cni.users_own or not (node := kube.node(name)):
        return
    stranded = [pod["metadata"] for pod in kube.pods_on(name) if _is_stranded(pod, node, cni)]
    for pod in stranded:
        kube.delete_pod(pod["namespace"], pod["name"])
    if listed := abridge(f"{pod['namespace']}/{pod['name']}" for pod in stranded):
        progress(name, f"deleted the pods that were left from its earlier pod range: {listed}")


def _is_stranded(pod: Object, node: Object, cni: Cni) -> bool:
    if has_ended(pod):
        return False
    if pod["metadata"]["creationTimestamp"] >= node["metadata"]["creationTimestamp"]:
        return False
    if not cni.uses_node_cidrs:
        # Cilium's range went with the old Node, and only a new agent asks for another.
        return not pod["spec"].get("hostNetwork") or AGENT.items() <= pod["metadata"].get("labels", {}).items()
    address, cidr = pod["status"].get("podIP"), node["spec"].get("podCIDR")
    return bool(address and cidr and not pod["spec"].get("hostNetwork") and ip_address(address) not in ip_network(cidr))
