"""The proof that NodePorts and host ports are closed outside the mesh."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from k3mesh.lifecycle.cni import exposure
from k3mesh.node.network import exposure as probe
from k3mesh.plan.ingress import PING
from k3mesh.remote.report import Failure
from tests.unit.layouts import SEGMENT
from tests.unit.made_up_facts import World

NODES = ["agent-1", "agent-2"]


@pytest.fixture
def verdict(monkeypatch):
    """`answers` has, by who asks, the addresses that answer."""
    world = World(SEGMENT | {"cni": "cilium"})
    monkeypatch.setattr(exposure, "read_roster", lambda _: world.roster)
    monkeypatch.setattr(exposure, "_SETTLE_SECONDS", 0)

    def judge(on_the_mesh=NODES, **answers):
        def call(name, verb, addresses, *_):
            served = [*map(world.address.get, on_the_mesh), *answers.get(name.replace("-", "_"), ())]
            return [address for address in addresses if address in served]

        monkeypatch.setattr(probe, "open_elsewhere", lambda addresses, *_: call("here", None, addresses))
        fleet = SimpleNamespace(call=call, each=lambda names, work: {name: work(name) for name in names})
        try:
            exposure.prove_closed(fleet, world.job, NODES, "Host ports", PING)
        except Failure as failure:
            return str(failure)
        return "closed"

    return judge


def test_an_open_port_is_found_from_this_machine_or_from_behind_a_providers_firewall(verdict):
    assert verdict() == "closed"
    assert "port 10280 of agent-2 answers this machine at 192.0.2.32" in verdict(here=["192.0.2.32"])
    assert "port 10280 of agent-1 answers lb-2 at 192.0.2.31" in verdict(lb_2=["192.0.2.31"])


def test_silence_counts_only_if_the_port_answers_on_the_mesh(verdict):
    assert "do not answer inside the mesh on agent-2" in verdict(on_the_mesh=["agent-1"])


@pytest.mark.parametrize(
    ("status", "page", "counts"), [(200, b"OK", True), (200, b"<html>Log in", False), (502, b"", False)]
)
def test_neither_a_proxys_page_nor_the_askers_own_address_counts(status, page, counts):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(page)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            assert probe.answering(["127.0.0.1"] * 2, server.server_port, "/ping") == ["127.0.0.1"] * counts
            assert probe.open_elsewhere(["127.0.0.1"], server.server_port, "/ping") == []
        finally:
            server.shutdown()


def test_a_node_port_is_found_though_only_what_leaves_the_node_gets_past_nftables(monkeypatch):
    """As seen on guests. Here only the last of the connections to an address goes to the other node."""
    world, made = World(SEGMENT | {"cni": "cilium"}), []

    def request(method, _, body=None, expect=()):
        made.extend([body["spec"]] if method == "POST" else [])
        return 201, {"spec": {"ports": [{"nodePort": 30001}]}}

    def from_outside(addresses, *_):
        leaves = made[0].get("externalTrafficPolicy") != "Local" and addresses.count("192.0.2.32") >= 10
        return ["192.0.2.32"] * leaves

    monkeypatch.setattr(exposure, "read_roster", lambda _: world.roster)
    monkeypatch.setattr(probe, "open_elsewhere", from_outside)
    fleet = SimpleNamespace(call=lambda name, verb, addresses, *_: addresses, each=lambda *_: {})
    with pytest.raises(Failure, match="NodePorts are open outside the mesh: port 30001 of agent-2"):
        exposure.prove_node_ports_closed(fleet, world.job, SimpleNamespace(request=request), NODES)


def test_a_policy_against_node_ports_is_a_note_and_no_dead_end():
    kube = SimpleNamespace(request=lambda *_, expect: (403, {"message": "exceeded quota"}))
    assert "exceeded quota" in exposure.prove_node_ports_closed(None, None, kube, NODES)
