"""The API's HTTP server."""

import json
import time
import traceback
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qs, urlsplit

from .actions import Call
from .cloud import Cloud
from .errors import ApiError
from .gate import Gate
from .routes import dispatch


class ApiServer(ThreadingTCPServer):
    """Not an HTTPServer, which would look its own address up in DNS."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, address, machines):
        self.cloud = Cloud(machines)
        self.gate = Gate()
        super().__init__(address, _Handler)

    @property
    def url(self):
        return "http://{}:{}/v1".format(*self.server_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # Tests kill the hosts that call.
            super().handle()

    def log_message(self, *args):
        """Requests are logged in the gate, where tests can read them."""

    def do_GET(self):
        cloud, gate = self.server.cloud, self.server.gate
        url = urlsplit(self.path)
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = {
            "time": time.time(),
            "source": self.client_address[0],
            "method": self.command,
            "path": url.path,
            "query": url.query,
            "status": None,
            "fault": None,
        }
        with cloud.lock:
            gate.log.append(request)
            try:
                fault = gate.admit(request, self.headers.get("Authorization", ""))
                if request["fault"] != "hang":
                    call = Call(cloud, _parse(content), doomed=request["fault"] == "action_fails")
                    request["status"], body = dispatch(call, self.command, url.path, parse_qs(url.query))
            except ApiError as error:
                request["status"], body = error.status, error.body
            except Exception as error:  # As any server does: answer 500 and go on.
                traceback.print_exc()
                request["status"], body = 500, ApiError("server_error", f"the double failed: {error!r}").body
            headers = gate.headers()
            request["remaining"] = headers["RateLimit-Remaining"]

        if request["fault"] == "hang":
            cloud.closed.wait(fault.seconds)
            self.close_connection = True
            return
        if self.command == "PUT":  # New labels can bring a server under another firewall.
            cloud.update_network()
        self._answer(request["status"], headers, body)

    do_POST = do_PUT = do_DELETE = do_GET

    def _answer(self, status, headers, body):
        content = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Type": "application/json", "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)


def _parse(content):
    with suppress(ValueError):
        if isinstance(body := json.loads(content or "{}"), dict):
            return body
    raise ApiError("json_error", "the body is not a JSON object")
