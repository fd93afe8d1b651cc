"""`k3s agent`, and the agent that is inside every server."""

import base64
import hashlib
import json
import secrets

from . import addresses, balancer, certificates, client, flannel, paths, runtime, tokens, tunnel
from .client import STRATEGIC, Client, Watch, tls
from .process import Fatal, notify_ready, retry

_SERVER_CA = paths.AGENT / "server-ca"


def start(settings):
    for name, value in (("server", settings.get("server")), ("token", settings.secret("token"))):
        if not value:
            raise Fatal(f"--{name} is required")
    token = tokens.parse(settings.secret("token"))
    own = addresses.choose(settings, addresses.host_interfaces())
    servers = balancer.Balancer(settings.get("server"))
    servers.listen()
    node = Node(settings, own, servers)
    cluster = node.enrol(balancer.ADDRESS, token)
    node.run(balancer.ADDRESS, runtime.start_containerd(settings, cluster))
    notify_ready()


class Node:
    def __init__(self, settings, own, servers=None):
        self._settings = settings
        self._name = settings.node_name
        self._own = own
        self._balancer = servers

    def enrol(self, supervisor, token):
        """Fetch certificates and the cluster's settings, at every start and for as long as it takes."""
        if not paths.NODE_PASSWORD.exists():
            paths.write(paths.NODE_PASSWORD, secrets.token_hex(16) + "\n")
        retry("Waiting to retrieve agent configuration; server is not ready", lambda: self._enrol(supervisor, token), 2)
        addresses.check_families(self._own.node_ips, self._cluster["cluster-cidr"])
        return self._cluster

    def _enrol(self, address, token):
        supervisor, authority = client.join(address, token, token.user or "node")
        configuration = supervisor.get("/v1-k3s/config")
        self._cluster = configuration["shared"]
        self._wants_proxy = not configuration["disable-kube-proxy"]
        identity = {
            "k3s-Node-Name": self._name,
            "k3s-Node-Password": paths.NODE_PASSWORD.read_text().strip(),
            "k3s-Node-IP": ",".join(self._own.node_ips),
        }
        issued = supervisor.get("/v1-k3s/node-certificates", identity)
        self._first_servers = supervisor.get("/v1-k3s/apiservers")
        paths.write(certificates.crt(_SERVER_CA), authority)
        paths.write(paths.AGENT / "client-ca.crt", issued["client-ca"])
        for name, pems in issued["pairs"].items():
            certificates.save(paths.AGENT / name, pems)

    def run(self, apiserver, images_imported, metadata=None, nodes=None):
        """Returns once the Node is registered and its pod network is up."""
        api = Client(apiserver, tls(_SERVER_CA, paths.AGENT / "client-k3s-controller"))
        self._keep_tunnels(api)
        images_imported.wait()
        runtime.start_kubelet(self._settings, self._own, self._cluster, self._kubeconfig("kubelet", apiserver))
        nodes = nodes or Watch(api, "/api/v1/nodes")
        # A Node that is on its way out is about to be registered anew.
        nodes.wait_for(lambda items: self._name in items and "deletionTimestamp" not in items[self._name]["metadata"])
        network = flannel.Flannel(self._name, self._own.flannel, self._cluster["cluster-cidr"][0])
        has_flannel = self._cluster["flannel-backend"] != "none"
        patch = self._node_patch(metadata or {}, network.annotations() if has_flannel else {})
        retry("Waiting to update the Node", lambda: api.patch(f"/api/v1/nodes/{self._name}", patch, STRATEGIC))
        if self._wants_proxy:
            runtime.start_kube_proxy(self._settings, self._cluster, self._kubeconfig("kube-proxy", apiserver))
        if has_flannel:
            network.start(nodes)

    def _kubeconfig(self, user, apiserver):
        path = paths.AGENT / f"{user.replace('-', '')}.kubeconfig"
        return certificates.write_kubeconfig(path, f"https://{apiserver}", _SERVER_CA, paths.AGENT / f"client-{user}")

    def _keep_tunnels(self, api):
        report = self._balancer.report if self._balancer else lambda address, up: None
        tunnels = tunnel.Tunnels(tls(_SERVER_CA, paths.AGENT / "client-kubelet"), report)

        def follow(servers):
            if servers:  # an empty list is a gap between two leases, not a cluster without servers
                tunnels.follow(servers)
                if self._balancer:
                    self._balancer.follow(servers)

        follow(self._first_servers)
        endpoints = Watch(api, tunnel.ENDPOINTS, "kubernetes")
        endpoints.on_change(
            "Following the servers", lambda items: follow(tunnel.advertised(items.get("kubernetes", {})))
        )

    def _node_patch(self, metadata, annotations):
        arguments = json.dumps(self._settings.masked_arguments(), separators=(",", ":"))
        digest = base64.b32encode(hashlib.sha256(arguments.encode()).digest()).decode()
        annotations = annotations | {"k3s.io/node-args": arguments, "k3s.io/node-config-hash": digest}
        labels = dict(label.partition("=")[::2] for label in self._settings.list("node-label"))
        return {
            "metadata": {
                **metadata,
                "labels": labels | metadata.get("labels", {}),
                "annotations": annotations | metadata.get("annotations", {}),
            }
        }
