"""The user's command for another provider's floating address, and the example of one."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from k3mesh.node import move_command
from k3mesh.node.floating_ip import LONGEST_RETRY_SECONDS, REST_SECONDS
from k3mesh.node.move_command import MoveCommand
from k3mesh.plan.network.failover import Assignment, MovedByCommand
from tests.unit.layouts import ROOT

FAILOVER = MovedByCommand(address="198.18.0.7", command="", election_token="10.44.0.1")


def mover(line):
    return MoveCommand(line, "198.18.0.7", "node-1")


def unconfirmed(command, serves=True):
    return FAILOVER.unconfirmed(Assignment(routed_to=command.routed_to, error=command.error), (), serves)


def test_it_is_tried_ever_more_slowly_until_it_succeeds_and_then_repeated(tmp_path):
    command = mover(f'echo "$K3MESH_NODE wants $K3MESH_ADDRESS" >&2; test -e {tmp_path}/free')
    pauses = [command.step(True) for _ in range(8)]
    assert pauses == sorted(pauses)
    assert pauses[0] < 1 < pauses[-1] == LONGEST_RETRY_SECONDS
    assert "exit status 1: node-1 wants 198.18.0.7" in unconfirmed(command)
    (tmp_path / "free").touch()
    assert (command.step(True), unconfirmed(command)) == (REST_SECONDS, None)


def test_a_balancer_without_backends_leaves_the_address_alone(tmp_path):
    command = mover(f"touch {tmp_path}/moved")
    command.step(False)
    assert (list(tmp_path.iterdir()), unconfirmed(command, serves=False)) == ([], None)
    assert "has not ended" in unconfirmed(command)


def test_one_that_hangs_is_stopped(monkeypatch):
    monkeypatch.setattr(move_command, "SECONDS", 0.05)
    command = mover("sleep 60")
    command.step(True)
    assert "it was stopped" in unconfirmed(command)


def test_the_examples_command_succeeds_only_once_the_address_has_moved(tmp_path):
    assigned = []

    class Api(BaseHTTPRequestHandler):
        def answer(self, path, body):
            self.send_response(200 if (self.path, self.headers["Authorization"]) == (path, "Bearer t") else 404)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self):
            self.answer("/reserved_ips/198.18.0.7", {"reserved_ip": {"droplet": assigned[-1] if assigned else None}})

        def do_POST(self):
            assigned.append({"id": json.loads(self.rfile.read(int(self.headers["Content-Length"])))["droplet_id"]})
            self.answer("/reserved_ips/198.18.0.7/actions", {})

    with HTTPServer(("127.0.0.1", 0), Api) as api:
        threading.Thread(target=api.serve_forever, args=(0.02,), daemon=True).start()
        settings = {"api": f"http://127.0.0.1:{api.server_port}", "token": "t", "droplets": {"node-1": "7"}}
        (tmp_path / "settings").write_text(json.dumps(settings))
        command = mover(f"no_proxy='*' {sys.executable} {ROOT}/examples/other-provider/take_ip.py {tmp_path}/settings")
        errors = [command.step(True) and command.error for _ in range(3)]
        api.shutdown()
    assert (errors, assigned) == (["exit status 1: The address is being assigned.", None, None], [{"id": 7}])
