"""Gives lab hosts what kubeadm's packages and a registry would: kubeadm, the kubelet, containerd and images."""

import hashlib
import json
import os
import platform
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.lab.toolchain import debian, programs
from tests.lab.toolchain.bundle import IMAGE
from tests.lab.toolchain.cache import cached

REPOSITORY = "registry.invalid/lab"
VERSION, ETCD_TAG = f"v{programs.KUBERNETES}", "3.6.17-0"
CONTROL_PLANE = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"]
# A real directory on every host: containerd cannot keep its overlays on an overlay.
HOME = "/var/lib/rancher"
_NEVER_PULL = {"nodeRegistration": {"imagePullPolicy": "Never"}}
# What kubeadm must be told about a lab host, by the kind of its document.
SETTINGS = {
    # The lab has no images of these two addons.
    "InitConfiguration": _NEVER_PULL | {"skipPhases": ["addon/coredns", "addon/kube-proxy"]},
    "JoinConfiguration": _NEVER_PULL,
    "ClusterConfiguration": {
        "kubernetesVersion": VERSION,
        "imageRepository": REPOSITORY,
        "etcd": {"local": {"imageTag": ETCD_TAG}},
        "encryptionAlgorithm": "ECDSA-P256",
    },
    "KubeletConfiguration": {
        "cgroupDriver": "cgroupfs",
        "failSwapOn": False,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
    },
}
INSTALL = f"""
ln -s /opt/lab/bin/* {HOME}/kubeadm /usr/local/bin/
mkdir -p /etc/containerd /etc/cni/net.d
cat >/etc/containerd/config.toml <<'END'
version = 2
root = "{HOME}/containerd"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "docker.io/{IMAGE}"
  restrict_oom_score_adj = true
  disable_apparmor = true
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "/opt/lab/cni"
END
# Enough of a pod network for a node to become Ready.
echo '{{"cniVersion": "0.4.0", "name": "lab", "plugins": [{{"type": "loopback"}}]}}' >/etc/cni/net.d/lab.conflist
cat >/etc/systemd/system/containerd.service <<'END'
[Service]
Type=notify
ExecStart=/usr/local/bin/containerd
Delegate=yes
KillMode=process
[Install]
WantedBy=multi-user.target
END
cat >/etc/systemd/system/kubelet.service <<'END'
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/local/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \\
    --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=2
[Install]
WantedBy=multi-user.target
END
sysctl -qw net.ipv4.ip_forward=1
systemctl daemon-reload
systemctl enable --quiet kubelet
systemctl enable --quiet --now containerd
for archive in /opt/lab/images/busybox.tar {HOME}/images.tar; do ctr -n k8s.io images import $archive; done
"""


def install(lab, names):
    files = {"kubeadm": programs.kubernetes() / "kubeadm", "images.tar": _images()}

    def one(name):
        for target, source in files.items():
            shutil.copy(source, lab.host(name).disk.folder / Path(HOME).name / target)
        lab.sh(name, INSTALL)

    with ThreadPoolExecutor() as pool:
        list(pool.map(one, names))


def _images():
    """One image in `docker save` form that holds the whole control plane, under each name that kubeadm asks for."""
    binaries = [programs.etcd() / "etcd", *(programs.kubernetes() / name for name in CONTROL_PLANE)]

    def build(folder):
        with tarfile.open(folder / "layer.tar", "w", dereference=True) as layer:
            for binary in binaries:
                layer.add(binary, f"bin/{binary.name}")
            # conda-forge's builds name a dynamic loader, though they load nothing.
            loader = next((debian.system() / "root/usr/lib").glob("*-linux-gnu/ld-linux*"))
            for place in ("lib", "lib64"):
                layer.add(loader, f"{place}/{loader.name}")
        with (folder / "layer.tar").open("rb") as layer:
            digest = hashlib.file_digest(layer, "sha256").hexdigest()
        tags = [f"{REPOSITORY}/etcd:{ETCD_TAG}", *(f"{REPOSITORY}/{name}:{VERSION}" for name in CONTROL_PLANE)]
        config = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "os": "linux",
            "config": {"Env": ["PATH=/bin"]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
        }
        manifest = [{"Config": "config.json", "RepoTags": tags, "Layers": ["layer.tar"]}]
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "manifest.json").write_text(json.dumps(manifest))
        with tarfile.open(folder / "images.tar", "w") as archive:
            for name in ("layer.tar", "config.json", "manifest.json"):
                archive.add(folder / name, name)
                os.remove(folder / name)

    recipe = (list(map(str, binaries)), REPOSITORY, ETCD_TAG)
    return cached("kubeadm-images", recipe, build, "packing kubeadm's images") / "images.tar"
