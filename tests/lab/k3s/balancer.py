"""An agent's own balancer on 127.0.0.1:6444: the servers' advertised addresses, with `server:` as the standby."""

import json
import socket

from . import client, paths, sockets
from .process import log

ADDRESS = "127.0.0.1:6444"
_CACHE = paths.AGENT / "etc/k3s-agent-load-balancer.json"


class Balancer:
    def __init__(self, url):
        self._url = url
        self._standby = client.address_of(url)
        cached = json.loads(_CACHE.read_text()) if _CACHE.exists() else {}
        self._servers = cached["ServerAddresses"] if cached.get("ServerURL") == url else []
        self._up = {}  # address -> whether its tunnel is up; absent while untried
        self._connections = {}

    def listen(self):
        sockets.serve(socket.create_server(sockets.split(ADDRESS)), self._forward)

    def follow(self, addresses):
        if addresses != self._servers:
            log(f"Updated load balancer server addresses -> {addresses} [default: {self._standby}]")
        for address in set(self._servers) - set(addresses):
            self.report(address, False)
        self._servers = addresses
        paths.write(_CACHE, json.dumps({"ServerURL": self._url, "ServerAddresses": addresses}))

    def report(self, address, up):
        was_up, self._up[address] = self._up.get(address), up
        if was_up and not up:
            for connection, target in self._connections.copy().items():
                if target == address:
                    sockets.cut(connection)

    def _forward(self, connection):
        rank = {True: 0, None: 1, False: 3}
        ranked = [(rank[self._up.get(address)], address) for address in self._servers] + [(2, self._standby)]
        for _, address in sorted(ranked):
            try:
                server = sockets.dial(address, timeout=3)
            except OSError:
                self._up.setdefault(address, False)
                continue
            self._connections[server] = address
            try:
                sockets.pipe(connection, server)
            finally:
                del self._connections[server]
                server.close()
            return
