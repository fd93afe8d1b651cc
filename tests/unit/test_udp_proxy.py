"""The daemon that forwards UDP, between sockets on the loopback link."""

import socket
from contextlib import ExitStack

import pytest

from k3mesh.node import udp_proxy

BACKENDS = ["127.0.0.11", "127.0.0.12"]
FLOATING = "127.0.0.99"


class Rig:
    def __init__(self, closing):
        self._closing = closing
        first = self.socket(BACKENDS[0])
        backend_port = first.getsockname()[1]
        self.backends = {BACKENDS[0]: first, BACKENDS[1]: self.socket(BACKENDS[1], backend_port)}
        self.proxy = udp_proxy.Proxy(
            {"ipv6": False, "ports": [{"port": 0, "backends": BACKENDS, "backend_port": backend_port}]}
        )
        (listening,) = self.proxy._selector.get_map().values()
        self.port = listening.fileobj.getsockname()[1]

    def socket(self, address, port=0):
        made = self._closing.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        made.bind((address, port))
        made.setblocking(False)
        return made

    def client(self):
        """Connected, so it takes a reply only from the address that it sent to."""
        client = self.socket("127.0.0.1")
        client.connect((FLOATING, self.port))
        return client

    def ask(self, client, data=b"?"):
        """The backend that echoed it, if one did."""
        client.send(data)
        self.proxy.step(5)
        for name, backend in self.backends.items():
            try:
                backend.sendto(*backend.recvfrom(65535))
            except BlockingIOError:
                continue
            self.proxy.step(5)
            assert client.recv(65535) == data
            return name
        return self.proxy.step(0)


@pytest.fixture
def rig():
    with ExitStack() as closing:
        yield Rig(closing)


def test_clients_are_spread_and_each_keeps_its_backend(rig):
    chosen = [{rig.ask(client, data) for data in (b"", b"a", bytes(60_000))} for client in map(Rig.client, [rig] * 40)]
    assert {frozenset(one) for one in chosen} == {frozenset([backend]) for backend in BACKENDS}


def test_a_client_leaves_a_backend_that_answers_no_ping(rig):
    client = rig.client()
    rig.proxy.silent = {first := rig.ask(client)}
    assert rig.ask(client) in set(BACKENDS) - {first}


def test_a_backend_that_refuses_costs_one_datagram(rig):
    client = rig.client()
    rig.backends.pop(rig.ask(client)).close()
    assert [rig.ask(client), rig.ask(client), rig.ask(rig.client())] == [None, *[*rig.backends] * 2]


@pytest.mark.parametrize(("limit", "value", "left"), [("MOST_SESSIONS", 3, 3), ("IDLE_SECONDS", 0, 0)])
def test_sessions_are_bounded(rig, monkeypatch, limit, value, left):
    for _ in range(5):
        rig.ask(rig.client())
    monkeypatch.setattr(udp_proxy, limit, value)
    rig.proxy.step(0)
    assert len(rig.proxy._selector.get_map()) == 1 + left
