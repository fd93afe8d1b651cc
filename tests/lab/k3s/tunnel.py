"""The only way from an apiserver to a kubelet: connections that the node opens to that server.

A node keeps one session with each server. The server sends a line on it every few seconds, which the node echoes,
and a stream's name whenever it wants the kubelet; the node then dials that stream and joins it to port 10250.
"""

import contextlib
import queue
import secrets
import socket
import threading
import time

from . import paths, sockets
from .addresses import host_port
from .process import TRANSIENT, Failure, background, log, retry

ENDPOINTS = "/api/v1/namespaces/default/endpoints"
EGRESS_SOCKET = paths.RUN / "egress.sock"
_KUBELET_PORT = 10250
_PING_SECONDS = 5
_SILENCE_SECONDS = 15


def advertised(endpoints):
    return sorted(
        host_port(address["ip"], subset["ports"][0]["port"])
        for subset in endpoints.get("subsets", [])
        for address in subset.get("addresses", [])
    )


class _Stream:
    def __init__(self):
        self.connection = None
        self.settled = threading.Event()
        self.finished = threading.Event()


class _Session:
    def __init__(self):
        self.wanted = queue.Queue()
        self.streams = {}


class Sessions:
    """The server's end."""

    def __init__(self):
        self.nodes = None  # a watch, once there is an apiserver
        self._by_node = {}

    def listen(self):
        EGRESS_SOCKET.unlink(missing_ok=True)
        listener = socket.create_server(str(EGRESS_SOCKET), family=socket.AF_UNIX)
        sockets.serve(listener, lambda connection: self._egress(sockets.Request(connection)))

    def accept(self, node, request):
        if stream := request.headers["Stream"]:
            self._lend(node, stream, request.connection)
        else:
            self._hold(node, request.connection)

    def _hold(self, node, connection):
        session = self._by_node[node] = _Session()
        connection.settimeout(_SILENCE_SECONDS)
        try:
            line = "ping"
            while True:
                connection.sendall(f"{line}\n".encode())
                if not connection.recv(1024):
                    return
                try:
                    line = session.wanted.get(timeout=_PING_SECONDS)
                except queue.Empty:
                    line = "ping"
        finally:
            if self._by_node.get(node) is session:
                del self._by_node[node]
            for stream in list(session.streams.values()):
                stream.settled.set()
                if stream.connection:
                    sockets.cut(stream.connection)

    def _lend(self, node, name, connection):
        session = self._by_node.get(node)
        if stream := session and session.streams.get(name):
            stream.connection = connection
            stream.settled.set()
            stream.finished.wait()

    def _egress(self, request):
        host, port = sockets.split(request.target)
        node = self._node_at(host) if port == _KUBELET_PORT else None
        if not node:  # pods and services are dialled directly
            with sockets.dial(request.target) as target:
                _connect(request, target)
            return
        try:
            self._through_tunnel(node, request)
        except Failure as error:
            log(f"Sending HTTP 502 response: {error}", "error")
            request.reply(502, reason=f"Bad Gateway ({error})")

    def _through_tunnel(self, node, request):
        failure = Failure(f"failed to find Session for client {node}")
        if not (session := self._by_node.get(node)):
            raise failure
        name = secrets.token_hex(8)
        stream = session.streams[name] = _Stream()
        session.wanted.put(name)
        try:
            stream.settled.wait(8)
            if not stream.connection:
                raise failure
            _connect(request, stream.connection)
        finally:
            del session.streams[name]
            stream.finished.set()

    def _node_at(self, host):
        nodes = self.nodes.items if self.nodes else {}
        owners = [
            name
            for name, node in nodes.items()
            if any(entry["address"] == host for entry in node["status"].get("addresses", []))
        ]
        # A dead Node may still list an address that a new one has taken. A kubelet is never dialled directly.
        return max(owners, key=self._by_node.__contains__, default=host)


def _connect(request, target):
    request.connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
    sockets.pipe(request.connection, target)


class Tunnels:
    """The node's end. `report(address, up)` hears of each session's start and end."""

    def __init__(self, context, report):
        self._context = context
        self._report = report
        self._wanted = {}

    def follow(self, addresses):
        earlier, self._wanted = self._wanted, {address: self._wanted.get(address, object()) for address in addresses}
        for address in self._wanted.keys() - earlier.keys():
            background(self._keep, address, self._wanted[address])

    def _keep(self, address, ticket):
        def wanted():
            return self._wanted.get(address) is ticket

        while wanted():
            retry(f"Failed to connect to proxy {address}", lambda: wanted() and self._session(address, wanted))
            time.sleep(1)

    def _open(self, address, stream=""):
        connection = sockets.dial(address, self._context)
        connection.sendall(f"GET /v1-k3s/connect HTTP/1.1\r\nStream: {stream}\r\n\r\n".encode())
        return connection

    def _session(self, address, wanted):
        try:
            with self._open(address) as connection, connection.makefile() as lines:
                connection.settimeout(_SILENCE_SECONDS)
                for line in lines:
                    if not wanted():
                        return
                    if line.startswith("HTTP/"):
                        raise Failure(line.strip())
                    connection.sendall(b"\n")
                    self._report(address, True)
                    if line != "ping\n":
                        background(self._stream, address, line.strip())
        finally:
            if wanted():
                self._report(address, False)

    def _stream(self, address, name):
        with (
            contextlib.suppress(*TRANSIENT),
            self._open(address, name) as server,
            sockets.dial(f"127.0.0.1:{_KUBELET_PORT}") as kubelet,
        ):
            sockets.pipe(server, kubelet)
