"""Which server gets a connection, and how long the balancer waits for one."""

import json
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from k3mesh.lifecycle.k3s import servers
from k3mesh.lifecycle.k3s.membership import Action, Step
from k3mesh.render.haproxy import haproxy
from k3mesh.render.node_program import node_sources
from tests.unit.layouts import HETZNER, SEGMENT, deployed, edited

ELSEWHERE = {"pools.agent.hosts.far-1": "198.51.100.20"}
MAKE_PAIR = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=any -keyout /pair.pem -out /pair.pem"


@pytest.mark.parametrize(
    ("written", "api", "ingress"),
    [
        (SEGMENT, 250, 250),
        (edited(SEGMENT, ELSEWHERE), 250, 800),
        (edited(SEGMENT, ELSEWHERE | {"pools.agent.site": "hall", "pools.lb.site": "hall"}), 250, 250),
        (edited(SEGMENT, {"pools.server.hosts.server-3": "198.51.100.20"}), 800, 250),
        (edited(HETZNER, {"pools.web.location": "hel1"}), 250, 250),
        (edited(HETZNER, {"pools.web.location": "sin"}), 250, 800),
    ],
)
def test_the_wait_for_a_backend_follows_from_the_layout(written, api, ingress):
    plan = deployed(written).balancers
    config = haproxy(plan, {}).files[0].content
    for name, milliseconds in (("api", api), ("http", ingress), ("https", ingress)):
        assert f"\nbackend {name}_prompt\n    timeout connect {milliseconds}ms\n" in config


def test_many_ingress_nodes_are_checked_less_often_but_within_traefiks_grace():
    def interval(count):
        plan = deployed(edited(HETZNER, {"pools.web.count": count})).balancers
        return (
            haproxy(plan, {}).files[0].content.partition("\nbackend http_prompt")[2].partition(" inter ")[2].split()[0]
        )

    assert [interval(count) for count in (2, 100, 200)] == ["500ms", "1000ms", "2000ms"]


def test_a_server_is_set_aside_for_as_long_as_it_restarts():
    events = []

    @contextmanager
    def deprioritised(_, name):
        events.append(f"{name} aside")
        yield
        events.append(f"{name} back")

    installer = SimpleNamespace(roll=lambda name, _: events.append(f"{name} restarts"))
    control_plane = SimpleNamespace(installer=installer, deprioritised=deprioritised, kube=lambda *_, avoiding: None)
    servers._take(control_plane, None, Step(Action.UPDATE, "one"))
    assert events == ["one aside", "one restarts", "one back"]


@pytest.mark.daemons
def test_haproxy_passes_a_troubled_server_over_and_ends_only_a_dead_ones_sessions(daemon_check):
    plan = deployed(SEGMENT).balancers
    api = plan.frontends[0].model_copy(update={"backend_port": 7443})
    files = {f"/node/{name}.py": source for name, source in node_sources().items()} | {
        "/haproxy.cfg": haproxy(plan.model_copy(update={"frontends": (api,)}), {}).files[0].content,
        "/rehearse.py": Path(__file__).with_name("balancer_rehearsal.py").read_text(),
    }
    script = f'mkdir -p /run/k3mesh && {MAKE_PAIR} && exec python3 /rehearse.py "$0"'
    links = {"k3mesh": [f"{address}/32" for address in api.backends.values()]}

    done = daemon_check(["sh", "-c", script, json.dumps(api.backends)], files, interfaces=links)

    everyone = ["server-1", "server-2", "server-3"]
    assert json.loads(done.stdout or "{}") == {
        "one is slow": [everyone[1:], "server-1"],
        "all are slow": everyone,
        "one is set aside": [everyone[1:], "server-1"],
        "its operator is gone": everyone,
        "a later run finds one set aside": everyone,
        "one is cut off from etcd": [everyone[1:], "server-1"],
        "and the others are slow": False,
        "one is dead": [everyone[1:], True],
    }, done.stderr[-3000:]
