"""containerd, the kubelet and kube-proxy."""

import json
import threading
from ipaddress import ip_network

from . import paths
from .process import Component, Failure, background, command_line, log, retry, run

CNI_FOLDER = paths.AGENT / "etc/cni/net.d"
_STATE = paths.RUN / "containerd"
_SOCKET = _STATE / "containerd.sock"
_CONTAINERD = f"""\
version = 2
root = "{paths.AGENT}/containerd"
state = "{_STATE}"
[grpc]
  address = "{_SOCKET}"
[plugins."io.containerd.internal.v1.opt"]
  path = "{paths.AGENT}/containerd"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "docker.io/lab/busybox:1"
  stream_server_port = "10010"
  # A lab host may not lower a score, nor load a profile.
  restrict_oom_score_adj = true
  disable_apparmor = true
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "{paths.BUNDLE}/cni"
    conf_dir = "{CNI_FOLDER}"
"""


def start_containerd():
    """Returns an event that is set once the images are in."""
    for folder in (CNI_FOLDER, paths.AGENT / "images"):
        folder.mkdir(parents=True, exist_ok=True)
    configuration = paths.write(paths.AGENT / "etc/containerd/config.toml", _CONTAINERD)
    Component(["containerd", "--config", configuration, "--log-level", "error"])
    imported = threading.Event()
    background(_import_images, imported)
    return imported


def _import_images(imported):
    ctr = ("ctr", "--address", _SOCKET, "--namespace", "k8s.io")
    retry("Waiting for containerd", lambda: _SOCKET.stat() and run(*ctr, "version"), 0.3)
    for archive in [paths.BUNDLE / "images/busybox.tar", *sorted((paths.AGENT / "images").glob("*.t*"))]:
        try:
            run(*ctr, "images", "import", archive)
            log(f"Imported images from {archive}")
        except Failure as error:
            log(f"Error encountered while importing {archive}: {error}", "error")
    imported.set()


def start_kubelet(settings, own, cluster, kubeconfig):
    configuration = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": f"{paths.AGENT}/client-ca.crt"}},
        "tlsCertFile": f"{paths.AGENT}/serving-kubelet.crt",
        "tlsPrivateKeyFile": f"{paths.AGENT}/serving-kubelet.key",
        "containerRuntimeEndpoint": f"unix://{_SOCKET}",
        "clusterDNS": cluster["cluster-dns"] or [str(ip_network(cluster["service-cidr"][0])[10])],
        "clusterDomain": cluster["cluster-domain"],
        "providerID": f"k3s://{settings.node_name}",
        "cgroupDriver": "cgroupfs",
        "failSwapOn": False,
        # The disk is the whole machine's, and how full it is says nothing of this host.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
        "localStorageCapacityIsolation": False,
    }
    flags = {
        "config": paths.write(paths.AGENT / "etc/kubelet.conf", json.dumps(configuration)),
        "kubeconfig": kubeconfig,
        "hostname-override": settings.node_name,
        "node-ip": ",".join(own.node_ips),
        "node-labels": ",".join(settings.list("node-label")),  # it exits on those that a node may not claim
        "housekeeping-interval": "60s",
    }
    if taints := settings.list("node-taint"):
        flags["register-with-taints"] = ",".join(taints)
    Component(command_line("kubelet", flags, settings.list("kubelet-arg")))


def start_kube_proxy(settings, cluster, kubeconfig):
    flags = {
        "kubeconfig": kubeconfig,
        "hostname-override": settings.node_name,
        "cluster-cidr": ",".join(cluster["cluster-cidr"]),
        "proxy-mode": "iptables",
        "healthz-bind-address": "127.0.0.1",
        # The size of the connection table is the whole machine's.
        "conntrack-max-per-core": 0,
        "conntrack-tcp-timeout-established": "0s",
        "conntrack-tcp-timeout-close-wait": "0s",
    }
    Component(command_line("kube-proxy", flags, settings.list("kube-proxy-arg")))
