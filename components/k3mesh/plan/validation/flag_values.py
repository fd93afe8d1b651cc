"""The value of each of k3s's own flags, beyond its type."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from k3mesh.plan.flags import Flags, listed
from k3mesh.plan.validation.argument_values import VMODULE, go_seconds
from k3mesh.plan.validation.findings import Caution, Finding
from k3mesh.spec.network_values import literal
from k3mesh.spec.problems import Problem, closest, suggest
from k3mesh.spec.values import DNS_LABEL, shown

_SOCKET = (r"(unix://)?/.+", "a socket's path, like unix:///run/crio/crio.sock")
_IMAGE = (r"(?!.*://).*", "an image with no scheme, like registry.example.com/pause:3.10")
_REGISTRY = (r"(?!.*://)\S*[^/\s]", "a registry with no scheme or final slash, like registry.example.com:5000")
_NAMES = (r"[\w.-]+( *, *[\w.-]+)*", "a DNS name, like node.example.com")
_FORMS = {
    "airgap-extra-registry": _REGISTRY,
    "cluster-domain": (r"[\w-]{1,63}(\.[\w-]{1,63})*\.?", "a DNS name, like cluster.local"),
    "container-runtime-endpoint": _SOCKET,
    "default-local-storage-path": (r"/+[^/].*", "a folder's absolute path, like /srv/volumes"),
    "default-runtime": (r"[\w.-]+", "a runtime's name, like crun or nvidia"),
    "etcd-snapshot-name": (r"[^/]+", "the start of a file's name, like nightly; backups.s3.folder sets the folder"),
    "helm-job-image": _IMAGE,
    "image-service-endpoint": _SOCKET,
    "node-external-dns": _NAMES,
    "node-internal-dns": _NAMES,
    "pause-image": _IMAGE,
    "servicelb-namespace": (DNS_LABEL, "a namespace in lower case, like kube-system"),
    "system-default-registry": _REGISTRY,
    "write-kubeconfig-mode": (r"0*[0-7]{1,4}", 'an octal mode, like "0640"'),
}
_PATHS = (
    "flannel-cni-conf",
    "image-credential-provider-bin-dir",
    "image-credential-provider-config",
    "private-registry",
    "resolv-conf",
)
_PACKAGED = ("coredns", "servicelb", "traefik", "local-storage", "metrics-server", "runtimes")
_OFF_BY_OTHER_MEANS = {
    "flannel": "Set cni: none.",
    "local-path": "Did you mean local-storage?",
    "local-path-provisioner": "Did you mean local-storage?",
    "klipper-lb": "Did you mean servicelb?",
    **{
        part: f"Set k3s.disable-{part}: true."
        for part in ("kube-proxy", "network-policy", "cloud-controller", "helm-controller")
    },
}
_SNAPSHOTTERS = ("overlayfs", "native", "fuse-overlayfs", "stargz", "btrfs", "zfs", "devmapper", "erofs", "nix")


def flag_value_findings(flags: Flags, path: str) -> Iterator[Finding]:
    for flag, value in flags.items():
        for item in listed(flags, flag) or ([value] if isinstance(value, str) else []):
            # k3s takes an empty value for none.
            if item and (finding := _finding(flag, f"{path}.{flag}", item)):
                yield finding


def _finding(flag: str, path: str, value: str) -> Finding | None:
    if flag in _FORMS and not re.fullmatch(_FORMS[flag][0], value):
        return Problem(path, f"{shown(value)} is not valid. Give {_FORMS[flag][1]}.")
    if flag in _PATHS and not value.startswith("/"):
        kind = Problem if value.startswith("~") or "://" in value or literal(value) else Caution
        return kind(path, f"{shown(value)} is not an absolute path. Name a file or folder on the nodes, from /.")
    match flag:
        case "cluster-dns" if not literal(value):
            return Problem(path, f"{shown(value)} is not an IP address. Give one inside network.serviceCidr.")
        case "disable" if value not in _PACKAGED:
            fix = _OFF_BY_OTHER_MEANS.get(value) or suggest(value, _PACKAGED)
            return Caution(path, f"k3s has no part {shown(value)}, so this disables only a manifest of yours. {fix}")
        case "etcd-s3-bucket-lookup-type" if value.lower() not in ("auto", "dns", "path"):
            return Caution(path, f"k3s takes {shown(value)} for auto. Use auto, dns or path.")
        case "etcd-s3-proxy" if value != "none" and not _is_url(value):
            return Problem(path, "is not a URL. Write it like http://proxy.example.com:3128, or none.")
        case "etcd-s3-timeout" if not go_seconds(value):
            return Problem(path, "is zero, so every upload would time out. Give it time, like 5m.")
        case "etcd-snapshot-reconcile-interval" if not go_seconds(value):
            return Caution(path, "is zero, which k3s may refuse. Give it time, like 10m.")
        case "snapshotter" if value.lower() in ("overlay", "overlay2") or value != value.lower():
            return Problem(path, f"containerd has no {shown(value)}. {suggest(value, _SNAPSHOTTERS)}")
        case "snapshotter" if value not in _SNAPSHOTTERS:
            meant = closest(value, _SNAPSHOTTERS) or _SNAPSHOTTERS[0]
            return Caution(path, f"{shown(value)} does not come with k3s. Use {meant}, unless you install it.")
        case "vmodule" if not VMODULE.fits(value):
            return Problem(path, f"{shown(value)} is not valid. Give {VMODULE.wanted}.")
    return None


def _is_url(value: str) -> bool:
    try:
        parts = urlsplit(value)
        return bool(parts.scheme and parts.hostname and parts.port != 0)
    except ValueError:
        return False
