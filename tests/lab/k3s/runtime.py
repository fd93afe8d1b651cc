"""containerd, the kubelet and kube-proxy."""

import json
import shutil
import sys
import threading
from pathlib import Path

from . import coredns, paths, registries
from .process import Component, Failure, background, command_line, log, retry, run

CNI_FOLDER = paths.AGENT / "etc/cni/net.d"
# Without flannel, k3s leaves containerd its own defaults.
_OWN_CNI_FOLDERS = Path("/etc/cni/net.d"), Path("/opt/cni/bin")
_HOSTS = paths.AGENT / "etc/containerd/certs.d"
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
    bin_dir = "{{cni_programs}}"
    conf_dir = "{{cni_folder}}"
  [plugins."io.containerd.grpc.v1.cri".registry]
    config_path = "{_HOSTS}"
"""


def start_containerd(settings, cluster):
    """Returns an event that is set once the images are in."""
    has_flannel = cluster["flannel-backend"] != "none"
    cni_folder, cni_programs = (CNI_FOLDER, paths.BUNDLE / "cni") if has_flannel else _OWN_CNI_FOLDERS
    for folder in (cni_folder, paths.AGENT / "images", paths.HELM_JOB.parent):
        folder.mkdir(parents=True, exist_ok=True)
    paths.HELM_JOB.unlink(missing_ok=True)  # a pod may be running it
    shutil.copy(sys.argv[0], paths.HELM_JOB)
    for path in (paths.HELM_JOB.parent, paths.HELM_JOB):
        path.chmod(0o755)
    text = _CONTAINERD.format(cni_folder=cni_folder, cni_programs=cni_programs) + _configure_registries(settings)
    configuration = paths.write(paths.AGENT / "etc/containerd/config.toml", text)
    Component(["containerd", "--config", configuration, "--log-level", "error"])
    imported = threading.Event()
    background(_import_images, imported)
    return imported


def _configure_registries(settings):
    """Writes the files of the mirrors, and returns the part that belongs in config.toml."""
    mirrors, configs = registries.load(Path(settings.get("private-registry") or paths.REGISTRIES))
    shutil.rmtree(_HOSTS, ignore_errors=True)
    for folder, text in registries.hosts_files(mirrors, configs).items():
        paths.write(_HOSTS / folder / "hosts.toml", text)
    return registries.credentials(configs)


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
        "clusterDNS": coredns.addresses(cluster),
        "clusterDomain": cluster["cluster-domain"],
        "providerID": f"k3s://{settings.node_name}",
        "cgroupDriver": "cgroupfs",
        "allowedUnsafeSysctls": ["net.ipv4.ip_forward", "net.ipv6.conf.all.forwarding"],
        "failSwapOn": False,
        "failCgroupV1": settings.minor >= 35,  # that version's default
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
