"""Users' raw k3s flags, checked against the flag table for each role."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from k3mesh.plan.flag_table import FLAGS
from k3mesh.spec.problems import Problem, closest
from k3mesh.spec.values import boolean, choice, one_or_many, shown, text, whole_number, words

FlagValue = str | int | bool | list[str]
Flags = dict[str, FlagValue]

MUST_MATCH = (
    "cluster-dns",
    "cluster-domain",
    "disable-cloud-controller",
    "disable-helm-controller",
    "disable-kube-proxy",
    "disable-network-policy",
    "egress-selector-mode",
    "embedded-registry",
    "flannel-ipv6-masq",
    "secrets-encryption-provider",
)
_WHOLE_CLUSTER = (*MUST_MATCH, "disable", "etcd-disable-snapshots", "service-node-port-range")
_COMMA_SEPARATED = ("disable", "cluster-dns")

_CHOICES = {
    "egress-selector-mode": ("agent", "cluster", "pod", "disabled"),
    "secrets-encryption-provider": ("aescbc", "secretbox"),
}

_OWNED_BY_FIX = {
    "Nodes use their mesh addresses. Remove it": (
        "node-ip advertise-address advertise-port bind-address apiserver-bind-address node-external-ip "
        "flannel-iface flannel-external-ip vpn-auth vpn-auth-file"
    ),
    "k3mesh decides who bootstraps and who joins, and where. Remove it": (
        "server cluster-init cluster-reset cluster-reset-restore-path disable-apiserver-lb"
    ),
    "Put further addresses and names in endpoint.extraSans": "tls-san",
    "Set endpoint.port instead": "https-listen-port supervisor-port apiserver-port lb-server-port",
    "Set network.podCidr instead": "cluster-cidr",
    "Set network.serviceCidr instead": "service-cidr",
    "The key cni chooses the pod network, which runs inside the mesh. Remove it": "flannel-backend flannel-conf",
    "Use the secret config keys serverToken and agentToken": "token token-file agent-token agent-token-file",
    "A node's name is its key under hosts. Remove it": "node-name with-node-id",
    "Use the pool's labels": "node-label",
    "Use the pool's taints": "node-taint",
    "Every server is a full one, as embedded etcd needs; taint them instead": (
        "disable-agent disable-apiserver disable-controller-manager disable-etcd disable-scheduler"
    ),
    "The datastore is embedded etcd. Remove it": (
        "datastore-endpoint datastore-cafile datastore-certfile datastore-keyfile kine-tls"
    ),
    "Secrets are always encrypted. Remove it": "secrets-encryption",
    "k3mesh relies on k3s's standard paths and on root. Remove it": "config rootless write-kubeconfig log",
    "Mount the disk at /var/lib/rancher instead, or link that to it": "data-dir",
    "Mount the disk at /var/lib/rancher/k3s/server/db/snapshots instead": "etcd-snapshot-dir",
    "Use backups, with the secret config keys s3AccessKey and s3SecretKey": (
        "etcd-snapshot-schedule-cron etcd-snapshot-retention etcd-s3 etcd-s3-bucket etcd-s3-endpoint etcd-s3-region "
        "etcd-s3-folder etcd-s3-access-key etcd-s3-secret-key etcd-s3-session-token etcd-s3-config-secret"
    ),
}
OWNED = {flag: fix for fix, flags in _OWNED_BY_FIX.items() for flag in flags.split()}
_OWNED_ARGUMENTS = {
    "kube-apiserver-arg": (
        r"authentication-config|anonymous-auth|oidc-.*|advertise-address|bind-address|secure-port"
        r"|service-cluster-ip-range|service-node-port-range|etcd-servers|encryption-provider-config"
    ),
    "kubelet-arg": r"node-ip|hostname-override|address|port",
    "etcd-arg": r"name|data-dir|force-new-cluster|initial-.*|listen-(client|peer)-urls|advertise-client-urls",
}


class Argument(NamedTuple):
    name: str
    value: str | None
    adds: bool
    """Written `name+=` or `name-=`, which keeps k3s's own value too."""


def split_argument(flag: str, item: str) -> Argument:
    """An item of kubelet-arg or its kin. Kubernetes' programs take an underscore for a dash; etcd does not."""
    written, equals, value = item.lstrip("-").partition("=")
    name = written.rstrip("+-")
    return Argument(name if flag == "etcd-arg" else name.replace("_", "-"), value if equals else None, name != written)


def is_owned(flag: str, argument: str) -> bool:
    return bool(re.fullmatch(_OWNED_ARGUMENTS.get(flag, "(?!)"), argument))


def read_flags(written: Mapping[str, Any], path: str, role: str | None, problems: list[Problem]) -> Flags:
    """`role` is a pool's; None for the cluster, whose flags go to every role that has them."""
    table = FLAGS[role] if role else FLAGS["server"] | FLAGS["agent"]
    flags: Flags = {}
    for key, value in written.items():
        flag = _respell(key, table)
        try:
            _check_name(flag, table, role)
            if flag in flags:
                raise ValueError("is given twice, in two spellings. Keep one.")
            flags[flag] = _read_value(flag, table[flag], value)
        except ValueError as error:
            problems.append(Problem(f"{path}.{key}", str(error)))
    return flags


def listed(flags: Flags, flag: str) -> list[str]:
    value = flags.get(flag)
    return value if isinstance(value, list) else []


def merged(role: str, *layers: Flags) -> Flags:
    """Lists add up; otherwise the later layer wins."""
    flags: Flags = {}
    for flag, value in (item for layer in layers for item in layer.items() if item[0] in FLAGS[role]):
        earlier = flags.get(flag)
        flags[flag] = [*earlier, *value] if isinstance(earlier, list) and isinstance(value, list) else value
    return flags


def _respell(key: str, table: Mapping[str, str]) -> str:
    bare = re.sub(r"[-_+]", "", key.lower())
    return next((flag for flag in (*table, *FLAGS["server"]) if flag.replace("-", "") == bare), key)


def _check_name(flag: str, table: Mapping[str, str], role: str | None) -> None:
    if flag in OWNED:
        raise ValueError(f"{flag} is owned by the plan. {OWNED[flag]}.")
    if flag not in table and flag in FLAGS["server"]:
        raise ValueError(f"{flag} is a server flag and would stop an agent. Move it to the cluster's k3s.")
    if flag not in table:
        meant = closest(flag, table)
        fix = f"Did you mean {meant}?" if meant else f"See k3s {role or 'server'} --help."
        raise ValueError(f"is not a k3s flag. {fix}")
    if role and flag in _WHOLE_CLUSTER:
        raise ValueError("must be the same on every server. Move it to the cluster's k3s.")


def _read_value(flag: str, kind: str, value: object) -> FlagValue:
    if value is None:
        raise ValueError("has no value. Give it one, or remove it.")
    if kind == "bool":
        return boolean(value)
    if kind == "int":
        return whole_number(0, 2**31 - 1)(value)
    if kind == "list":
        return _read_list(flag, value)
    if flag == "write-kubeconfig-mode" and not isinstance(value, str):
        raise ValueError('was read as a number, which may or may not be octal. Put it in quotes, like "0640".')
    if kind == "duration" and not re.fullmatch(r"(\d+(\.\d+)?(ms|s|m|h))+", text(value)):
        raise ValueError(f"{shown(value)} is not a duration. Write it like 30s or 5m.")
    if flag in _CHOICES:
        return choice(*_CHOICES[flag])(value)
    if flag == "service-node-port-range":
        return _port_range(text(value))
    return text(value)


def _port_range(written: str) -> str:
    ends = re.fullmatch(r"([0-9]{1,5}) *- *([0-9]{1,5})", written)
    if not ends or not 1 <= int(ends[1]) < int(ends[2]) <= 65535:
        raise ValueError(f"{shown(written)} is not a port range. Write it like 30000-32767.")
    return f"{int(ends[1])}-{int(ends[2])}"


def _read_list(flag: str, value: object) -> list[str]:
    if flag in _COMMA_SEPARATED:
        return [text(item).lower() for item in words(value)]
    if any(isinstance(item, Mapping) for item in one_or_many(value)):
        raise ValueError("must be a list, like [max-pods=200]; k3s does not read mappings.")
    items = [text(item) for item in one_or_many(value)]
    for item in items:
        if is_owned(flag, argument := split_argument(flag, item).name):
            fix = "Use the setting oidc instead" if argument.startswith("oidc-") else "Remove it"
            raise ValueError(f"{argument} is owned by the plan, or clashes with an argument that is. {fix}.")
    return items
