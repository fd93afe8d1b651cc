"""The apiserver, the controller manager and the scheduler."""

import json
import socket

from . import certificates, etcd, paths, sockets, tunnel
from .bootstrap import CLIENT_CA, ETCD_CA, SERVER_CA, SERVICE_KEY
from .certificates import crt, key
from .client import APPLY, Client, tls
from .process import Component, Failure, command_line, retry, run

# k3s patches its apiserver to listen on 6444 and advertise 6443. A stock one advertises the port that it listens on,
# so it gets 6443 on a loopback address of its own, and 6444 leads there.
_HOST = "127.0.64.44"
APISERVER = f"{_HOST}:6443"
_ADMIN = paths.TLS / "client-admin"
_INTERNAL = paths.TLS / "client-supervisor"


def write_credentials(settings):
    certificates.ensure_client(_ADMIN, CLIENT_CA, "system:admin", ["system:masters"])
    certificates.ensure_client(_INTERNAL, CLIENT_CA, "system:k3s-supervisor", ["system:masters"])
    mode = int(settings.get("write-kubeconfig-mode"), 8)
    certificates.write_kubeconfig(paths.KUBECONFIG, "https://127.0.0.1:6443", SERVER_CA, _ADMIN, mode)


def start_apiserver(settings, addresses):
    """Returns a client for it, once it is ready."""
    extra = settings.list("kube-apiserver-arg")
    flags = _apiserver_flags(settings, addresses)
    if not any(argument.lstrip("-").startswith("authentication-config=") for argument in extra):
        flags["anonymous-auth"] = "false"
    if settings.enabled("secrets-encryption"):
        flags["encryption-provider-config"] = paths.ENCRYPTION
    if settings.get("egress-selector-mode") != "disabled":
        flags["egress-selector-config-file"] = _write_egress_config()
    Component(command_line("kube-apiserver", flags, extra))
    sockets.serve(socket.create_server(("127.0.0.1", 6444)), _forward)
    api = Client(APISERVER, tls(SERVER_CA, _INTERNAL))
    retry("Waiting for the apiserver", lambda: _check_ready(api), 0.3)
    retry("Waiting to grant the agents' rights", lambda: _grant_agent_rights(api))
    return api


def _check_ready(api):
    try:
        api.text("/readyz")
    except Failure as error:  # until it listens, its address leads to the supervisor, so the details would mislead
        raise Failure("not ready yet") from error


def _forward(connection):
    with sockets.dial(APISERVER) as apiserver:
        sockets.pipe(connection, apiserver)


def _apiserver_flags(settings, addresses):
    pems = certificates.issue(SERVER_CA, "kube-apiserver", names=[_HOST, "127.0.0.1", "localhost"])
    serving = certificates.save(paths.TLS / "serving-kube-apiserver", pems)
    issuer = f"https://kubernetes.default.svc.{settings.get('cluster-domain')}"
    return {
        "advertise-address": addresses.advertised,
        "bind-address": _HOST,
        "secure-port": 6443,
        "permit-port-sharing": "true",
        "tls-cert-file": crt(serving),
        "tls-private-key-file": key(serving),
        "client-ca-file": crt(CLIENT_CA),
        "authorization-mode": "Node,RBAC",
        "enable-admission-plugins": "NodeRestriction",
        "allow-privileged": "true",
        "etcd-servers": etcd.LOCAL_URL,
        "etcd-cafile": crt(ETCD_CA),
        "etcd-certfile": crt(etcd.CLIENT),
        "etcd-keyfile": key(etcd.CLIENT),
        "kubelet-certificate-authority": crt(SERVER_CA),
        "kubelet-client-certificate": crt(_INTERNAL),
        "kubelet-client-key": key(_INTERNAL),
        "kubelet-preferred-address-types": "InternalIP,ExternalIP,Hostname",
        "service-account-issuer": issuer,
        "service-account-key-file": SERVICE_KEY,
        "service-account-signing-key-file": SERVICE_KEY,
        "service-cluster-ip-range": ",".join(settings.list("service-cidr")),
        "service-node-port-range": settings.get("service-node-port-range"),
        "enable-priority-and-fairness": "false",
        "profiling": "false",
    }


def _write_egress_config():
    connection = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": str(tunnel.EGRESS_SOCKET)}}}
    document = {
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    }
    return paths.write(paths.SERVER / "etc/egress-selector-config.yaml", json.dumps(document))


def _grant_agent_rights(api):
    name, group = "system:k3s-controller", "rbac.authorization.k8s.io"
    rules = [
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch", "patch"]},
        {"apiGroups": [""], "resources": ["endpoints"], "verbs": ["list", "watch"]},
    ]
    binding = {
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": name},
        "subjects": [{"apiGroup": group, "kind": "User", "name": name}],
    }
    for kind, body in (("ClusterRole", {"rules": rules}), ("ClusterRoleBinding", binding)):
        document = {"apiVersion": f"{group}/v1", "kind": kind, "metadata": {"name": name}, **body}
        api.patch(f"/apis/{group}/v1/{kind.lower()}s/{name}", document, APPLY)


class Controllers:
    """The controller manager and the scheduler, which run only beside etcd's leader.

    In k3s they run everywhere and hold leases of their own. On a crowded machine that costs CPU, and a lease that
    is renewed late would restart a healthy server.
    """

    def __init__(self, settings):
        kubeconfig = paths.CRED / "supervisor.kubeconfig"
        certificates.write_kubeconfig(kubeconfig, f"https://{APISERVER}", SERVER_CA, _INTERNAL)
        common = {"kubeconfig": kubeconfig, "leader-elect": "false", "secure-port": 0, "kube-api-qps": 200}
        manager = common | {
            "allocate-node-cidrs": "true",
            "cluster-cidr": ",".join(settings.list("cluster-cidr")),
            "service-cluster-ip-range": ",".join(settings.list("service-cidr")),
            "root-ca-file": crt(SERVER_CA),
            "service-account-private-key-file": SERVICE_KEY,
        }
        self._running = []
        self._commands = []
        for program, flags in (("kube-controller-manager", manager), ("kube-scheduler", common)):
            extra = settings.list(f"{program}-arg")
            self._commands.append(command_line(program, flags, extra))
            if extra:  # a bad flag must stop this server now, not when it comes to lead
                run(*self._commands[-1], "--version")

    def start(self):
        self._running = self._running or [Component(argv) for argv in self._commands]

    def stop(self):
        while self._running:
            self._running.pop().stop()
