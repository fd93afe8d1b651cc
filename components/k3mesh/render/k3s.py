"""k3s's configuration and unit."""

import json
from collections.abc import Mapping

from k3mesh.node.host.setup import READ_BY_K3S
from k3mesh.plan.flag_table import FLAGS
from k3mesh.plan.flags import Flags
from k3mesh.plan.k3s import AUTHENTICATION_CONFIG, OIDC_PREFIX, K3sPlan
from k3mesh.render import service
from k3mesh.render.registries import registry_files
from k3mesh.render.service import FIREWALL_UNIT, HEADER, TUNNEL_UNIT, File, Service, unit_file
from k3mesh.render.yaml_text import yaml_text
from k3mesh.spec import Oidc
from k3mesh.spec.kubernetes_values import Version

CONFIG = "/etc/rancher/k3s/config.yaml"
JOIN_CONFIG = "/etc/rancher/k3s/config.yaml.d/50-k3mesh-join.yaml"
UNITS = {"server": "k3s.service", "agent": "k3s-agent.service"}
_PYTHON_TYPES = {"string": str, "duration": str, "bool": bool, "int": int, "list": list}
_ETCD = "/var/lib/rancher/k3s/server/db/etcd"
_SERVER_GUARDS = f"""\
# A removed etcd member would set its data aside and join again.
ExecCondition=/usr/bin/test ! -e {_ETCD}/tombstone
# With no data and nobody to join, k3s would start a cluster of its own on SQLite.
ExecCondition=/bin/sh -c 'test -d {_ETCD}/member/wal || grep -qE "^(server|cluster-init):" {JOIN_CONFIG}'
"""


def config_text(role: str, flags: Flags) -> str:
    """A server skips an unknown key and an agent dies of it, so none gets past here."""
    for flag, value in flags.items():
        if flag not in FLAGS[role] or type(value) is not _PYTHON_TYPES[FLAGS[role][flag]]:
            raise ValueError(f"k3s {role} has no flag {flag} of type {type(value).__name__}")
    # JSON values are YAML, and no parser can take a quoted token or mode for a number.
    return HEADER + "".join(f"{flag}: {json.dumps(value, ensure_ascii=False)}\n" for flag, value in flags.items())


def k3s_service(
    plan: K3sPlan,
    name: str,
    secret_flags: Mapping[str, str],
    joining: Flags,
    registry_passwords: Mapping[str, str] | None = None,
) -> Service:
    """`joining` holds the flags that matter only when a node first starts; changing them restarts nothing."""
    node = plan.nodes[name]
    if node.taints:
        joining = {**joining, "node-taint": list(node.taints)}
    config = config_text(node.role, {**node.flags, **secret_flags})
    mtu = f"({plan.mtu})"
    config += f"# flannel takes its MTU from the mesh {mtu} when k3s starts.\n"
    files = [
        File(path=CONFIG, content=config, mode=0o600, noted=mtu),
        File(path=JOIN_CONFIG, content=config_text(node.role, joining), mode=0o600, effect="none"),
        unit_file(UNITS[node.role], _unit(node.role)),
        service.needrestart_exemption(UNITS[node.role]),
        # Named to come last, so that it adds to whatever the owner's drop-ins set.
        service.start_up_drop_in(UNITS[node.role], "zz-k3mesh-no-proxy", _no_proxy(plan)),
    ]
    if node.role == "server":
        files.append(File(path=AUTHENTICATION_CONFIG, content=_authentication(plan), mode=0o600))
    if node.reads:
        digests = f"{HEADER}# k3s restarts when one of these files of setup changes.\n{json.dumps(node.reads)}\n"
        files.append(File(path=READ_BY_K3S, content=digests, mode=0o600))
    if plan.registries:
        files += registry_files(plan.registries, registry_passwords or {})
    return Service(unit=UNITS[node.role], files=tuple(files))


def _authentication(plan: K3sPlan) -> str:
    """Lets the balancers ask /readyz, and nothing else, without holding a credential."""
    api_version = "v1" if Version.parse(plan.version).minor >= 34 else "v1beta1"
    return f"""\
{HEADER}apiVersion: apiserver.config.k8s.io/{api_version}
kind: AuthenticationConfiguration
anonymous:
  enabled: true
  conditions:
    - path: /readyz
{_jwt(plan.oidc) if plan.oidc else ""}"""


def _jwt(oidc: Oidc) -> str:
    claims = {"username": oidc.username_claim, "groups": oidc.groups_claim}
    authenticator = {
        "issuer": {"url": oidc.issuer, "audiences": [oidc.client_id], "certificateAuthority": oidc.ca or ""},
        "claimMappings": {what: {"claim": claim, "prefix": OIDC_PREFIX} for what, claim in claims.items()},
        "claimValidationRules": [{"claim": key, "requiredValue": value} for key, value in oidc.required_claims.items()],
    }
    return yaml_text({"jwt": [authenticator]})


def _no_proxy(plan: K3sPlan) -> str:
    """systemd cannot add to a variable, but it reads environment files anew for each command."""
    unproxied = "$$HTTP_PROXY$$HTTPS_PROXY$$http_proxy$$https_proxy"
    value = f"$${{NO_PROXY:-$${{no_proxy:-localhost}}}},{','.join(plan.no_proxy)}"
    return f"""\
[Service]
RuntimeDirectory=k3mesh-%N
ExecStartPre=/bin/sh -c '[ -z "{unproxied}" ] || echo "NO_PROXY={value}" > /run/k3mesh-%N/proxy.env'
EnvironmentFile=-/run/k3mesh-%N/proxy.env
"""


def _unit(role: str) -> str:
    return f"""\
[Unit]
Description=k3s {role}, managed by k3mesh
Wants=network-online.target {FIREWALL_UNIT} {TUNNEL_UNIT}
After=network-online.target {FIREWALL_UNIT} {TUNNEL_UNIT}
# flannel's device dies with the tunnel, and only a restart of k3s brings it back.
PartOf={TUNNEL_UNIT}
StartLimitIntervalSec=0

[Service]
Type=notify
{_SERVER_GUARDS if role == "server" else ""}\
EnvironmentFile=-/etc/default/%N
ExecStartPre=-/sbin/modprobe br_netfilter
ExecStartPre=-/sbin/modprobe overlay
ExecStart=/usr/local/bin/k3s {role}
KillMode=process
Delegate=yes
Restart=always
RestartSec=5s
TimeoutStartSec=0
LimitNOFILE=1048576
LimitNPROC=infinity
LimitCORE=infinity
TasksMax=infinity

[Install]
WantedBy=multi-user.target {TUNNEL_UNIT}
"""
