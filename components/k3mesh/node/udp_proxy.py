"""A balancer's daemon for UDP. Each client keeps one backend, for as long as that answers ping and takes datagrams."""

import json
import selectors
import socket
import sys
import threading
import time
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2s
from pathlib import Path
from typing import Any

from .network.probe import echo

IDLE_SECONDS = 120
MOST_SESSIONS = 10_000
_REFUSED_SECONDS = 5
_IP_PKTINFO = 8
_LARGEST = 65535


@dataclass(eq=False)
class Port:
    listener: socket.socket
    backends: list[str]
    backend_port: int


@dataclass(eq=False)
class Session:
    port: Port
    client: Any
    local: list[tuple[int, int, bytes]]
    """The address that the client sent to. A reply from any other would be ignored."""
    backend: str
    upstream: socket.socket
    used: float = 0

    @property
    def key(self) -> object:
        return self.port, self.client, *self.local


class Proxy:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.silent: set[str] = set()
        self._refused: dict[tuple[str, int], float] = {}
        self._sessions: OrderedDict[object, Session] = OrderedDict()
        self._selector = selectors.DefaultSelector()
        for port in settings["ports"]:
            for family in (socket.AF_INET, socket.AF_INET6) if settings["ipv6"] else (socket.AF_INET,):
                listener = _listen(family, port["port"])
                self._selector.register(
                    listener, selectors.EVENT_READ, Port(listener, port["backends"], port["backend_port"])
                )

    def step(self, seconds: float) -> None:
        for key, _ in self._selector.select(seconds):
            # A datagram may always be lost.
            with suppress(OSError):
                self._from_client(key.data) if isinstance(key.data, Port) else self._from_backend(key.data)
        while self._sessions:
            oldest = next(iter(self._sessions.values()))
            if oldest.used > time.monotonic() - IDLE_SECONDS and len(self._sessions) <= MOST_SESSIONS:
                break
            self._end(oldest)

    def _from_client(self, port: Port) -> None:
        data, local, _, client = port.listener.recvmsg(_LARGEST, socket.CMSG_SPACE(20))
        session = self._sessions.get((port, client, *local))
        if session and session.backend in self.silent:
            self._end(session)
            session = None
        if session := session or self._begin(port, client, local):
            self._touch(session)
            try:
                session.upstream.send(data)
            except ConnectionRefusedError:
                self._avoid(session)

    def _from_backend(self, session: Session) -> None:
        try:
            data = session.upstream.recv(_LARGEST)
        except ConnectionRefusedError:
            self._avoid(session)
            return
        self._touch(session)
        session.port.listener.sendmsg([data], list(map(_by_any_link, session.local)), 0, session.client)

    def _begin(self, port: Port, client: Any, local: list[tuple[int, int, bytes]]) -> Session | None:
        def fitness(backend: str) -> tuple[bool, bool, bytes]:
            # By hash, so that another balancer, or this one after a restart, makes the same choice.
            takes = self._refused.get((backend, port.backend_port), 0) < time.monotonic()
            return backend not in self.silent, takes, blake2s(f"{client[:2]}{backend}".encode()).digest()

        if not port.backends:
            return None
        session = Session(port, client, local, max(port.backends, key=fitness), socket.socket(type=socket.SOCK_DGRAM))
        session.upstream.setblocking(False)
        session.upstream.connect((session.backend, port.backend_port))
        self._selector.register(session.upstream, selectors.EVENT_READ, session)
        self._sessions[session.key] = session
        return session

    def _touch(self, session: Session) -> None:
        session.used = time.monotonic()
        self._sessions.move_to_end(session.key)

    def _avoid(self, session: Session) -> None:
        self._refused[session.backend, session.port.backend_port] = time.monotonic() + _REFUSED_SECONDS
        self._end(session)

    def _end(self, session: Session) -> None:
        del self._sessions[session.key]
        self._selector.unregister(session.upstream)
        session.upstream.close()


def _listen(family: socket.AddressFamily, port: int) -> socket.socket:
    listener = socket.socket(family, socket.SOCK_DGRAM)
    # systemd-resolved has port 53 at an address of its own.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    if family == socket.AF_INET:
        listener.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
    else:
        listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
    listener.setblocking(False)
    listener.bind(("", port))
    return listener


def _by_any_link(info: tuple[int, int, bytes]) -> tuple[int, int, bytes]:
    """Without the index of the link that it came by, so that the routing table decides."""
    level, kind, data = info
    return level, kind, bytes(4) + data[4:] if level == socket.IPPROTO_IP else data[:16] + bytes(4)


def _watch(proxy: Proxy, backends: list[str]) -> None:
    while True:
        with suppress(OSError):
            proxy.silent = set(backends) - echo(backends, 64, 1.5).keys()
        time.sleep(0.5)


def serve(settings: dict[str, Any]) -> None:
    proxy, backends = Proxy(settings), sorted({backend for port in settings["ports"] for backend in port["backends"]})
    threading.Thread(target=_watch, args=(proxy, backends), daemon=True).start()
    while True:
        proxy.step(1)


if __name__ == "__main__":
    serve(json.loads(Path(sys.argv[1]).read_text()))
