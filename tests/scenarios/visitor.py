"""Clients of the floating address, run as the operator.

`visit ADDRESS HOST LOG` asks over HTTP and HTTPS in turn until it is killed, and logs each outcome.
`socket ADDRESS HOST` opens a websocket, says nothing until a line comes on stdin, and prints that line's echo.
`resolve ADDRESS PORT` fails unless the cluster's DNS answers there over UDP.
"""

import http.client
import socket
import ssl
import sys
import time
from itertools import takewhile

LONGEST_SECONDS = 1800


def visit(address, host, log):
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
    deadline = time.monotonic() + LONGEST_SECONDS
    with open(log, "a") as file:
        while time.monotonic() < deadline:
            plain = http.client.HTTPConnection(address, timeout=20)
            for connection in (plain, http.client.HTTPSConnection(address, timeout=20, context=unverified)):
                try:
                    connection.request("GET", "/", headers={"Host": host})
                    outcome = connection.getresponse().status
                except (OSError, http.client.HTTPException) as error:
                    outcome = repr(error)
                connection.close()
                print(time.strftime("%T"), connection.port, outcome, file=file, flush=True)
                time.sleep(0.05)


def silent_socket(address, host):
    with socket.create_connection((address, 80), timeout=20) as connection, connection.makefile("rw") as stream:
        stream.write(f"GET / HTTP/1.1\r\nHost: {host}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        stream.flush()
        status, *_ = takewhile(str.strip, stream)
        print(status, end="", flush=True)
        stream.write(input() + "\n")
        stream.flush()
        print(stream.readline(), end="")


def resolve(address, port):
    question = b"\12kubernetes\7default\3svc\7cluster\5local\0\0\1\0\1"
    # Several clients, so that each backend has its turn.
    for _ in range(12):
        with socket.socket(type=socket.SOCK_DGRAM) as client:
            client.settimeout(2)
            client.connect((address, int(port)))
            client.send(b"id\1\0\0\1" + bytes(6) + question)
            assert client.recv(512).endswith(socket.inet_aton("10.43.0.1"))


if __name__ == "__main__":
    {"visit": visit, "socket": silent_socket, "resolve": resolve}[sys.argv[1]](*sys.argv[2:])
