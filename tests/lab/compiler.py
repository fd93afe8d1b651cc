"""Runs clang for the guests. Emulated, it needs minutes for one of Cilium's programs, and a pod waits 90 s for that.

Only the compiler runs outside: a guest sends its arguments and headers, and loads the object file that it gets back.
"""

import base64
import shlex
import socketserver
import subprocess
import sys
import tempfile

from tests.lab import registry
from tests.lab.toolchain import machine
from tests.lab.wait import until

CLANG = "clang-19"
ADDRESS = registry.ADDRESS[0], 5001
STATE, LIBRARY = "/var/run/cilium/state", "/var/lib/cilium/bpf"
CLIENT = f"""\
#!/bin/bash
set -e
exec 3<>/dev/tcp/{ADDRESS[0]}/{ADDRESS[1]}
{{ echo "${{@@Q}}"; cd {STATE}; find . -name '*.h' | tar -cT- | base64 -w0; echo; }} >&3
read -r status <&3
cat <&3 >&$((status ? 2 : 1))
exit "$status"
"""


def start(lab, library):
    machine.require(CLANG)
    lab.spawn("compiler", sys.executable, "-m", "tests.lab.compiler", library)
    until(lambda: "listening" in lab.log("compiler").read_text(), 30, "the compiler")


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        arguments, headers = shlex.split(self.rfile.readline().decode()), base64.b64decode(self.rfile.readline())
        with tempfile.TemporaryDirectory() as state:
            subprocess.run(["tar", "-xC", state], input=headers, check=True)
            here = [argument.replace(STATE, state).replace(LIBRARY, sys.argv[1]) for argument in arguments]
            ended = subprocess.run([CLANG, *here], capture_output=True)
        self.wfile.write(b"%d\n%b" % (ended.returncode, ended.stderr if ended.returncode else ended.stdout))


if __name__ == "__main__":
    server = socketserver.ThreadingTCPServer(ADDRESS, Handler)
    print("listening", flush=True)
    server.serve_forever()
