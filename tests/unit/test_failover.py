"""A balancer's own decisions: reconciling the floating IPs against the API double, and judging its health."""

import http.client
import http.server
import threading
from types import SimpleNamespace

import pytest

from k3mesh.node import balancer_watch, floating_ip
from k3mesh.node.balancer_watch import Health, worth_yielding
from k3mesh.node.holder import can_serve
from tests.lab.hetzner import serve_on_loopback
from tests.lab.hetzner.testing import client_of, create_server, finish


@pytest.fixture(scope="module")
def project():
    with serve_on_loopback() as api:
        api.set_action_delay(0)
        client = client_of(api.url, api.token)
        yield SimpleNamespace(api=api, client=client, servers=[create_server(client, name) for name in ("a", "b")])


@pytest.fixture
def api(project):
    project.api.set_assignment_delay(0)
    return project.api


@pytest.fixture
def pair(project, api):
    """`pair("ipv4")` makes new floating IPs, and returns the reconcilers of a and b and a view of who holds them."""

    def make(*families):
        home = project.servers[0].location
        ips = [project.client.floating_ips.create(family, home_location=home).floating_ip for family in families]
        ids = [str(ip.id) for ip in ips]
        reconcilers = [floating_ip.Reconciler(api.url, api.token, server.id, ids) for server in project.servers]
        return *reconcilers, lambda: {api.holder(ip.name) for ip in ips}

    yield make
    api.clear_faults()
    for ip in project.client.floating_ips.get_all():
        finish(ip.unassign())
        ip.delete()


def settle(reconciler, can_serve=True):
    """Step without pausing until it rests. Returns the pause and the error after each step before that."""
    steps = []
    while (pause := reconciler.step(can_serve)) < floating_ip.REST_SECONDS:
        steps.append((pause, reconciler.error))
        assert len(steps) < 500, steps[-1]
    assert reconciler.error is None
    return steps


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize(
    ("fault", "words"),
    [("locked", "locked"), (409, "conflict"), (429, "rate_limit"), (500, "server_error"), (503, "unavailable")],
)
def test_errors_are_retried_and_shown(api, pair, method, fault, words):
    a, _, holders = pair("ipv4")
    api.inject(fault, method=method, times=12)
    steps = settle(a)[:12]
    assert holders() == {"a"}
    assert all(words in error for _, error in steps)
    pauses = [pause for pause, _ in steps]
    assert pauses == sorted(pauses)
    assert (pauses[0], pauses[-1]) == (2 if fault == 429 else 0.25, 8)


@pytest.mark.parametrize(("fault", "words"), [("action_fails", "the assignment failed"), ("hang", "no answer")])
def test_only_a_read_confirms(api, pair, fault, words):
    a, _, holders = pair("ipv4")
    api.inject(fault, method="POST", times=2, seconds=0)
    assert any(words in (error or "") for _, error in settle(a))
    assert (holders(), api.pending_faults()) == ({"a"}, 0)


def test_a_slow_assignment_is_asked_for_once(api, pair):
    a, _, holders = pair("ipv4")
    api.set_assignment_delay(0.1)
    before = api.count("POST")
    settle(a)
    assert (holders(), api.count("POST") - before) == ({"a"}, 1)


def test_after_a_split_the_holder_takes_the_addresses_back(pair):
    a, b, holders = pair("ipv4", "ipv6")
    settle(a)
    settle(b)
    assert holders() == {"b"}
    settle(a)
    assert holders() == {"a"}


def test_without_backends_only_an_unassigned_address_is_taken(pair):
    a, b, holders = pair("ipv4")
    settle(a, can_serve=False)
    assert settle(b, can_serve=False) == []
    assert holders() == {"a"}


@pytest.mark.parametrize("families", [["ipv4"], ["ipv4", "ipv6"]])
def test_at_rest_it_uses_under_a_tenth_of_the_rate_limit(api, pair, families):
    a, _, _ = pair(*families)
    settle(a)
    before = api.count()
    pause = a.step(can_serve=True)
    assert 0 < (api.count() - before) * 3600 / pause < 360


UP, DOWN, SILENT = True, False, None


@pytest.mark.parametrize(
    ("ready", "with_etcd", "as_a_balancer", "as_a_server"),
    [(0, 0, False, False), (1, 0, True, False), (1, 1, True, True), (2, 0, True, True)],
)
def test_a_server_that_reaches_only_itself_cannot_serve(ready, with_etcd, as_a_balancer, as_a_server):
    counts = {"api_ready": ready, "api_thorough": with_etcd}
    found = {backend: {f"s{n}": n < count for n in range(3)} for backend, count in counts.items()}
    assert [can_serve(found, "api", is_a_server) for is_a_server in (False, True)] == [as_a_balancer, as_a_server]


def test_haproxy_may_miss_one_check_but_not_two():
    health = Health()
    assert [health.unfit_after(seen) for seen in (UP, SILENT, UP, SILENT, SILENT, UP)] == [0, 0, 0, 0, 1, 0]
    assert health.can_serve


def test_without_backends_it_steps_aside_now_and_then():
    health = Health()
    assert [check for check in range(1, 38) if health.unfit_after(DOWN)] == [17, 18, 19, 37]
    assert not health.can_serve
    assert not health.unfit_after(UP)


@pytest.mark.parametrize(
    ("apps_answer", "rival_says", "yields"), [(False, 503, True), (True, 503, False), (True, 200, True)]
)
def test_with_the_api_down_everywhere_apps_keep_their_connections(apps_answer, rival_says, yields):
    class Rival(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(rival_says)
            self.end_headers()

    found = {"api_ready": {"server-1": False}, "api_any": {"server-1": True}, "http_ready": {"web-1": apps_answer}}
    with http.server.HTTPServer(("127.0.0.1", 0), Rival) as rival:
        threading.Thread(target=rival.handle_request, daemon=True).start()
        assert worth_yielding(found, [f"http://127.0.0.1:{rival.server_port}/serving"], {}) == yields


@pytest.mark.parametrize(
    ("error", "is_alive", "yields"),
    [(TimeoutError(), True, True), (TimeoutError(), False, False), (ConnectionRefusedError(), True, False)],
)
def test_a_server_yields_to_one_that_it_hears_only_on_the_segment(monkeypatch, error, is_alive, yields):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(http.client.HTTPConnection, "connect", fail)
    monkeypatch.setattr(balancer_watch, "_answers_arp", {"neighbour": is_alive}.get)
    url = "http://127.0.0.1:1/serving"
    assert worth_yielding({"api_ready": {"self": True}}, [url], {url: "neighbour"}) == yields
