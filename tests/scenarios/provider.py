"""A provider's API for one floating address, run on the router: `provider.py ADDRESS TOKEN`.

A POST with the token routes the address to the caller. The first one fails, as when the address is locked.
"""

import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count

GATEWAY, PORT = "192.0.2.1", 8099
CALLS = count()


class Api(BaseHTTPRequestHandler):
    def do_POST(self):
        address, token = sys.argv[1:]
        if self.path != f"/{address}" or self.headers["Authorization"] != token:
            return self.send_error(401)
        if not next(CALLS):
            return self.send_error(423)
        subprocess.run(["ip", "route", "replace", address, "via", self.client_address[0]], check=True)
        self.send_response(204)
        return self.end_headers()


if __name__ == "__main__":
    HTTPServer((GATEWAY, PORT), Api).serve_forever()
