"""What each choice of `cni` means for k3s, for hosts and for the checks."""

from typing import NamedTuple

VXLAN_PORT = 8472
_WITHOUT_FLANNEL: dict[str, str | bool] = {"flannel-backend": "none", "disable-network-policy": True}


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
    listeners: tuple[int, ...] = ()
    """TCP ports that it takes on a node."""
    by_chart: bool = False
    """The phase `cni` installs it, after the nodes have joined."""
    gateway_annotation: str | None = None
    """Of a Node, with its own address in the pod network. Without one, that is the first of its range."""
    in_ebpf: bool = False
    """It serves NodePorts and host ports before nftables sees them, and rewrites a node's own connections to them."""
    restart: str = "restart k3s there, which makes flannel's device and routes anew"

    @property
    def comes_later(self) -> bool:
        """Nodes join before it is there."""
        return self.users_own or self.by_chart


CNIS = {
    "flannel": Cni(
        links=("cni0", "flannel.1"),
        kernel_modules=("vxlan", "br_netfilter"),
        overhead=50,
        uses_node_cidrs=True,
        needs_kube_proxy=True,
    ),
    "cilium": Cni(
        links=("cilium_*", "lxc*"),
        server_flags={**_WITHOUT_FLANNEL, "disable-kube-proxy": True},
        kernel_modules=("vxlan",),
        # Health, Hubble, mutual authentication, and the metrics of each part.
        private_tcp=("4240", "4244", "4250", "9962-9966"),
        listeners=(4240, 4244, 9234, 9878, 9879, 9963, 9964),
        overhead=50,
        by_chart=True,
        gateway_annotation="network.cilium.io/ipv4-cilium-host",
        in_ebpf=True,
        restart="delete the pod of the DaemonSet kube-system/cilium there, and read its log",
    ),
    # The links and ports of Cilium, Calico, kube-router and flannel.
    "none": Cni(
        links=("cilium_*", "lxc*", "cali*", "vxlan.calico", "tunl0", "kube-bridge", "cni0", "flannel.*"),
        server_flags=_WITHOUT_FLANNEL,
        private_tcp=("179", "4240", "4244", "5473"),
        private_udp=("4789", "6081"),
        users_own=True,
    ),
}
