"""Port 6443: answers k3s's own paths, and hands everything else to the apiserver as the same user."""

import contextlib
import json
import socket
import tempfile
from pathlib import Path

from . import certificates, config, node_passwords, paths, sockets, tokens, tunnel
from .bootstrap import CLIENT_CA, SERVER_CA
from .client import Client, tls
from .control_plane import APISERVER
from .process import Failure

_JSON = "application/json"
_SERVERS_ONLY = ("/db/info", "/v1-k3s/server-bootstrap", "/v1-k3s/token", "/v1-k3s/cert/cacerts")


class Supervisor:
    def __init__(self, settings, passwords, certificate, etcd, sessions, shared):
        self.api = None  # until the apiserver has been ready
        self._settings = settings
        self._users = {tokens.basic(user, password): user for user, password in passwords.items()}
        self._certificate = certificate
        self._etcd = etcd
        self._sessions = sessions
        self._shared, self._server_password = shared, passwords["server"]
        self._contexts = {None: tls(SERVER_CA)}
        self._health = Client(APISERVER, self._contexts[None])

    def listen(self):
        # The port is shared with the apiserver, which holds it on one loopback address.
        listener = socket.create_server(("::", 6443), family=socket.AF_INET6, dualstack_ipv6=True, reuse_port=True)
        sockets.serve(listener, self._attend)

    def _attend(self, plain):
        plain.settimeout(30)
        with self._certificate.context.wrap_socket(plain, server_side=True) as connection:
            self._route(sockets.Request(connection), _identity(connection))
            connection.setblocking(False)
            connection.unwrap()  # says goodbye, without waiting for the answer

    def _route(self, request, identity):
        if request.path == "/ping":
            request.reply(200, "pong")
        elif request.path == "/cacerts":
            request.reply(200, certificates.crt(SERVER_CA).read_text())
        elif request.path.startswith(("/v1-k3s/", "/db/")):
            self._serve_own(request, identity)
        elif not self.api:
            request.reply(503, "starting")
        elif request.path == "/readyz" and not identity and "Authorization" not in request.headers:
            request.reply(*self._health.exchange(request.method, request.target))  # saves each check a handshake
        else:
            with sockets.dial(APISERVER, self._context_of(identity), timeout=30) as apiserver:
                apiserver.sendall(request.raw)
                with contextlib.suppress(OSError):
                    sockets.pipe(request.connection, apiserver)

    def _context_of(self, identity):
        if identity not in self._contexts:
            with tempfile.TemporaryDirectory(dir=paths.RUN) as folder:
                pair = certificates.save(Path(folder, "client"), certificates.issue(CLIENT_CA, *identity))
                self._contexts[identity] = tls(SERVER_CA, pair)
        return self._contexts[identity]

    def _serve_own(self, request, identity):
        node = identity[0].removeprefix("system:node:") if identity and "system:nodes" in identity[1] else None
        user = self._users.get(request.headers["Authorization"], "node" if node else None)
        if request.path == "/db/info" and request.connection.getpeername()[0] in ("::1", "::ffff:127.0.0.1"):
            user = "server"
        if not user:
            request.reply(401, "not authorized")
        elif request.path in _SERVERS_ONLY and user != "server":
            request.reply(403, "forbidden")
        elif request.path == "/v1-k3s/connect" and node:
            self._sessions.accept(node, request)
        else:
            try:
                status, answer = self._answer(request)
            except Failure as error:
                status, answer = 500, str(error)
            request.reply(status, *([answer] if isinstance(answer, str) else [json.dumps(answer), _JSON]))

    def _answer(self, request):
        match request.path:
            case "/db/info" | "/v1-k3s/server-bootstrap" if self._etcd.standalone:
                return 400, "etcd disabled"
            case "/db/info":
                return 200, {"members": self._etcd.members()}
            case "/v1-k3s/server-bootstrap":
                return 200, self._shared.served(self._server_password)
            case "/v1-k3s/token" | "/v1-k3s/cert/cacerts" if request.method != "PUT":
                return 405, "method not allowed"
            case "/v1-k3s/token":
                self._shared.rotate_token(json.loads(request.body())["newToken"])
                return 200, ""
            case "/v1-k3s/cert/cacerts":
                self._shared.rotate_authorities(json.loads(request.body()), "force=true" in request.target)
                return 204, ""
            case "/v1-k3s/config":
                no_proxy = self._settings.enabled("disable-kube-proxy")
                return 200, {"shared": config.shared(self._settings), "disable-kube-proxy": no_proxy}
            case _ if not self.api:
                return 503, "runtime core not ready"
            case "/v1-k3s/readyz":
                return 200, "ok"
            case "/v1-k3s/apiservers":
                return 200, tunnel.advertised(self.api.get(f"{tunnel.ENDPOINTS}/kubernetes"))
            case "/v1-k3s/node-certificates":
                return self._node_certificates(request.headers)
        return 404, "not found"

    def _node_certificates(self, headers):
        name = headers.get("k3s-Node-Name", "")
        if not node_passwords.verify(self.api, name, headers.get("k3s-Node-Password", "")):
            return 403, f"Node password rejected, duplicate hostname or contents of {paths.NODE_PASSWORD} may not match"
        names = [name, "localhost", "127.0.0.1", *headers.get("k3s-Node-IP", "").split(",")]
        return 200, {
            "client-ca": certificates.crt(CLIENT_CA).read_text(),
            "pairs": {
                "serving-kubelet": certificates.issue(SERVER_CA, name, names=names),
                "client-kubelet": certificates.issue(CLIENT_CA, f"system:node:{name}", ["system:nodes"]),
                "client-kube-proxy": certificates.issue(CLIENT_CA, "system:kube-proxy"),
                "client-k3s-controller": certificates.issue(CLIENT_CA, "system:k3s-controller"),
            },
        }


def _identity(connection):
    """The user and groups of the client's certificate, if it showed one."""
    if not (certificate := connection.getpeercert()):
        return None
    fields = [field for part in certificate["subject"] for field in part]
    return dict(fields).get("commonName", ""), tuple(value for name, value in fields if name == "organizationName")
