"""Connections: accepting, dialling, reading a request's head, and joining two of them."""

import contextlib
import io
import select
import socket
import ssl
from http import HTTPStatus
from http.client import parse_headers
from urllib.parse import urlsplit

from .process import TRANSIENT, Failure, background

_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


def serve(listener, handle):
    """Give each connection a thread. One that breaks is nobody else's trouble."""

    def attend(connection):
        with connection, contextlib.suppress(*TRANSIENT):
            handle(_tuned(connection))

    def accept():
        while True:
            background(attend, listener.accept()[0])

    background(accept)


def split(address):
    parts = urlsplit(f"//{address}")
    return parts.hostname, parts.port or 443


def dial(address, context=None, timeout=5):
    host, port = split(address)
    connection = _tuned(socket.create_connection((host, port), timeout))
    return context.wrap_socket(connection, server_hostname=host) if context else connection


def _tuned(connection):
    if connection.family != socket.AF_UNIX:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A peer that lost power says nothing, and an idle watch would wait on it for ever.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 15)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 30_000)
    return connection


def cut(connection):
    """End a connection that another thread is using, below any TLS."""
    with contextlib.suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


class Request:
    """The head of a connection's first HTTP request. `raw` is every byte read, to be passed on."""

    def __init__(self, connection):
        self.connection = connection
        self.raw = b""
        while b"\r\n\r\n" not in self.raw:
            if not (chunk := connection.recv(65536)):
                raise Failure("closed before a request")
            self.raw += chunk
        head = io.BytesIO(self.raw)
        self.method, _, rest = head.readline().decode("latin-1").partition(" ")
        self.target = rest.partition(" ")[0]
        self.path = self.target.partition("?")[0]
        self.headers = parse_headers(head)

    def body(self):
        length = int(self.headers["Content-Length"])
        while len(body := self.raw.partition(b"\r\n\r\n")[2]) < length:
            if not (chunk := self.connection.recv(65536)):
                raise Failure("closed before the body's end")
            self.raw += chunk
        return body

    def reply(self, status, body="", content_type="text/plain", reason=None):
        content = body.encode()
        head = (
            f"HTTP/1.1 {status} {reason or HTTPStatus(status).phrase}\r\nContent-Type: {content_type}\r\n"
            f"Content-Length: {len(content)}\r\nConnection: close\r\n\r\n"
        )
        self.connection.sendall(head.encode() + content)


def pipe(one, other):
    """Copy both ways until either side ends. On one thread, because two may not share a TLS socket."""
    one.setblocking(False)
    other.setblocking(False)
    unsent = {one: b"", other: b""}
    while True:
        awaited = {one: 0, other: 0}
        moved = False
        for source, sink in ((one, other), (other, one)):
            try:
                unsent[sink] = unsent[sink] or source.recv(65536)
                if not unsent[sink]:
                    return
                unsent[sink] = unsent[sink][sink.send(unsent[sink]) :]
                moved = True
            except _WOULD_BLOCK:
                if unsent[sink]:
                    awaited[sink] |= select.POLLOUT
                else:
                    awaited[source] |= select.POLLIN
        if not moved:
            poll = select.poll()
            for connection, events in awaited.items():
                if events:
                    poll.register(connection, events)
            poll.poll()
