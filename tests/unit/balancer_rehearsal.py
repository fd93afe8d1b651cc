"""Runs inside the daemons' chroot: the rendered HAProxy in front of three small servers. Prints what each step saw."""

import http.server
import json
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import suppress

from node import holder, steering

SOCKET = "/run/k3mesh/haproxy.sock"
SERVERS = json.loads(sys.argv[1])
FIRST = next(iter(SERVERS))
PASS_OVER = f"from node import steering; steering.deprioritise({SOCKET!r}, 'api', {{!r}}); print(flush=True); input()"
slow, without_etcd = set(), set()


def serve(name, address):
    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_GET(self):
            if name in slow and self.path.startswith("/readyz"):
                time.sleep(1.3)
            self.send_response(500 if name in without_etcd and self.path == "/readyz" else 200)
            self.send_header("Content-Length", str(len(name)))
            self.end_headers()
            self.wfile.write(name.encode())

    server = http.server.ThreadingHTTPServer((address, 7443), Handler)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("/pair.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def connect():
    return http.client.HTTPSConnection("127.0.0.1", 6443, timeout=20, context=ssl._create_unverified_context())


def ask(connection):
    connection.request("GET", "/")
    return connection.getresponse().read().decode()


def answering():
    return sorted({ask(connect()) for _ in range(40)})


def await_state(backend, up):
    while {name for name, is_up in (holder.backends(SOCKET) or {}).get(backend, {}).items() if is_up} != set(up):
        time.sleep(0.05)


def is_closed(connection):
    connection.sock.settimeout(30)
    with suppress(ConnectionError, ssl.SSLError):
        return connection.sock.recv(1) == b""
    return True


def rehearse():
    others = list(SERVERS)[1:]
    await_state("api_pulse", SERVERS)
    session = next(connection for connection in iter(connect, None) if ask(connection) == FIRST)

    slow.add(FIRST)
    await_state("api_pulse", others)
    yield "one is slow", [answering(), ask(session)]
    slow.update(SERVERS)
    await_state("api_pulse", [])
    yield "all are slow", answering()
    slow.clear()
    await_state("api_pulse", SERVERS)

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PASS_OVER.format(FIRST)], **pipes) as operator:
        operator.stdout.readline()
        yield "one is set aside", [answering(), ask(session)]
    yield "its operator is gone", answering()
    holder.ask(SOCKET, f"set server api_pulse/{FIRST} state maint")
    steering.reinstate_all(SOCKET)
    yield "a later run finds one set aside", answering()

    without_etcd.add(FIRST)
    await_state("api_thorough", others)
    yield "one is cut off from etcd", [answering(), ask(session)]
    slow.update(others)
    await_state("api_pulse", [FIRST])
    yield "and the others are slow", FIRST in answering()
    slow.clear()
    await_state("api_pulse", SERVERS)

    drop = f"table ip dead {{ chain in {{ type filter hook input priority 0; ip daddr {SERVERS[FIRST]} drop; }}; }}"
    subprocess.run(["nft", drop], check=True)
    yield "one is dead", [answering(), is_closed(session)]


if __name__ == "__main__":
    socket.setdefaulttimeout(60)
    for named in SERVERS.items():
        serve(*named)
    subprocess.Popen(["haproxy", "-db", "-f", "/haproxy.cfg"], stdout=sys.stderr)
    print(json.dumps(dict(rehearse())))
