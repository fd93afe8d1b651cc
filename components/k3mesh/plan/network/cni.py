"""What each choice of `cni` means for k3s, for hosts and for the checks."""

from typing import NamedTuple

VXLAN_PORT = 8472


class Cni(NamedTuple):
    links: tuple[str, ...]
    """Its virtual links, whose traffic the host firewall lets pass."""
    server_flags: dict[str, str | bool] = {}
    kernel_modules: tuple[str, ...] = ()
    private_tcp: tuple[str, ...] = ()
    private_udp: tuple[str, ...] = ()
    overhead: int | None = None
    """What it adds to a pod's packet. None if that is unknown; the pod network is then not tried."""
    users_own: bool = False
    """The user installs it after the cluster, so nodes are not Ready at first."""
    uses_node_cidrs: bool = False
    needs_kube_proxy: bool = False


CNIS = {
    "flannel": Cni(
        links=("cni0", "flannel.1"),
        kernel_modules=("vxlan", "br_netfilter"),
        overhead=50,
        uses_node_cidrs=True,
        needs_kube_proxy=True,
    ),
    # The links and ports of Cilium, Calico, kube-router and flannel.
    "none": Cni(
        links=("cilium_*", "lxc*", "cali*", "vxlan.calico", "tunl0", "kube-bridge", "cni0", "flannel.*"),
        server_flags={"flannel-backend": "none", "disable-network-policy": True},
        private_tcp=("179", "4240", "4244", "5473"),
        private_udp=("4789", "6081"),
        users_own=True,
    ),
}
