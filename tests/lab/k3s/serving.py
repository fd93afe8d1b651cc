"""The certificate on port 6443. Its names only ever grow: across restarts, and across the cluster's servers."""

import hashlib
import json
import ssl
from ipaddress import ip_network

from . import certificates, paths
from .bootstrap import CLIENT_CA, SERVER_CA
from .certificates import crt, key
from .client import Watch

_CACHE = paths.TLS / "dynamic-cert.json"
_SECRETS = "/api/v1/namespaces/kube-system/secrets"
_SECRET = "k3s-serving"
_PREFIX = "listener.cattle.io/cn-"


def own_names(settings, addresses):
    return {
        *("127.0.0.1", "::1", "localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc"),
        f"kubernetes.default.svc.{settings.get('cluster-domain')}",
        str(ip_network(settings.list("service-cidr")[0])[1]),
        settings.node_name,
        addresses.advertised,
        *addresses.node_ips,
        *settings.list("node-external-ip"),
        *settings.list("tls-san"),
    }


class ServingCertificate:
    def __init__(self, names):
        self._issue(names.union(json.loads(_CACHE.read_text()) if _CACHE.exists() else ()))

    def _issue(self, names):
        pair = certificates.save(paths.RUN / "serving", certificates.issue(SERVER_CA, "k3s", ["k3s"], names))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(crt(pair), key(pair))
        context.load_verify_locations(crt(CLIENT_CA))
        context.verify_mode = ssl.CERT_OPTIONAL
        context.num_tickets = 0  # health checks would pay for tickets that they never use
        paths.write(_CACHE, json.dumps(sorted(names)))
        self.context, self._names = context, names

    def share(self, api):
        def merge(secrets):
            notes = secrets.get(_SECRET, {}).get("metadata", {}).get("annotations", {})
            theirs = {name for note, name in notes.items() if note.startswith(_PREFIX)}
            if theirs - self._names:
                self._issue(self._names | theirs)
            if missing := self._names - theirs:
                added = {_PREFIX + hashlib.sha256(name.encode()).hexdigest()[:12]: name for name in missing}
                secret = {"metadata": {"name": _SECRET, "annotations": added}}
                if secrets:
                    api.patch(f"{_SECRETS}/{_SECRET}", secret)
                else:
                    api.post(_SECRETS, secret)

        Watch(api, _SECRETS, _SECRET).on_change("Waiting to share the serving certificate's names", merge)
