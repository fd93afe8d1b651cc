"""A forecast in a few lines, the time that it takes, and what the secrets add to it."""

import json

import pytest

from k3mesh.cli.plan.markdown import markdown
from k3mesh.cli.plan.report import Report, summary
from k3mesh.cli.plan.text import show
from k3mesh.cli.stack_state import clusters_in
from k3mesh.forecast import duration
from k3mesh.forecast.deployed import against
from k3mesh.forecast.summary import summarise
from k3mesh.plan import plan_settings
from k3mesh.remote import fleet
from k3mesh.spec.problems import suggest
from tests.unit.layouts import HETZNER, REMOVED, SEGMENT, SINGLE, edited, hosts
from tests.unit.test_forecast import AGENTS, SERVERS, export_of, foresee, job_of
from tests.unit.test_stack_files import run_plan, stack_text

LABELLED = edited(SEGMENT, {"pools.agent.labels": {"tier": "web", "zone": "a"}})
CILIUM = SEGMENT | {"version": "v1.33.13+k3s1", "cni": "cilium", "cilium": {"version": "1.18.17"}}
CHANGES = {
    "a label": (SEGMENT, {f"{AGENTS}.agent-1.labels": {"tier": "web"}}, ["agent-1: label tier=web"]),
    "labels and a taint": (
        LABELLED,
        {"pools.agent.labels": {"tier": "db"}, f"{AGENTS}.agent-2.taints": "a=b:NoSchedule"},
        [
            "agent-1: label tier=db, label zone removed",
            "agent-2: label tier=db, label zone removed, taint a=b:NoSchedule",
        ],
    ),
    "an upgrade": (
        SEGMENT,
        {"version": "v1.36.3+k3s1"},
        [
            "server-1, server-2, server-3: restart in turn, v1.36.2 to v1.36.3",
            "agent-1, agent-2: restart 1 at a time, v1.36.2 to v1.36.3",
        ],
    ),
    "only k3s's own revision": (
        SINGLE,
        {"version": "v1.36.2+k3s2"},
        ["server-1: restart, v1.36.2+k3s1 to v1.36.2+k3s2"],
    ),
    "a flag": (
        SEGMENT,
        {"pools.agent.k3s.kubelet-arg": "max-pods=99"},
        ["agent-1, agent-2: restart 1 at a time, flag kubelet-arg max-pods"],
    ),
    "a name": (
        SEGMENT,
        {"endpoint.dnsNames": "k8s.example.com"},
        ["server-1, server-2, server-3: restart in turn, flag tls-san"],
    ),
    "Cilium": (
        CILIUM,
        {"cilium": {"version": "1.19.11", "values": {"hubble": {"tls": {"server": {"key": "hunter2"}}}}}},
        [
            "agent-1, agent-2, server-1, server-2, server-3: upgrade Cilium, 1.18.17 to 1.19.11, value hubble; "
            "agents that it affects restart 1 at a time"
        ],
    ),
    "a new VM": (
        HETZNER,
        {"pools.web.count": 3},
        [
            "web-3: new VM (cpx22 in fsn1), and joins the cluster",
            "reload, which keeps connections: firewall on lb-1, lb-2; wireguard on 7 hosts; haproxy on lb-1, lb-2",
        ],
    ),
    "a new type": (
        HETZNER,
        {"pools.web.type": "cpx32"},
        ["web-1, web-2: resize cpx22 to cpx32; drained and shut down, one at a time"],
    ),
}


@pytest.mark.parametrize(("written", "edit", "lines"), CHANGES.values(), ids=CHANGES)
def test_the_lines_of_an_edit_that_destroys_nothing(written, edit, lines):
    told = summarise(foresee(written, edit).steps)
    assert (told.changes, told.losses) == (lines, [])


CLEARED = "cleared of k3s and the mesh (volumes and snapshots are moved aside)"
LOSSES = {
    "a VM": (HETZNER, {"pools.web.count": 1}, "web-2: drained, and its VM and disk deleted"),
    "a balancer's": (HETZNER, {"pools.lb.count": 1}, "lb-2: stops balancing, and its VM and disk deleted"),
    "a server": (SEGMENT, {f"{SERVERS}.server-3": REMOVED}, f"server-3: drained, and {CLEARED}"),
    "an address": (edited(HETZNER, {"endpoint.ipv6": True}), {"endpoint": REMOVED}, "the floating IP (ipv6): deleted"),
}


@pytest.mark.parametrize(("written", "edit", "line"), LOSSES.values(), ids=LOSSES)
def test_what_is_destroyed_is_kept_apart(written, edit, line):
    told = summarise(foresee(written, edit).steps)
    assert told.losses == [line]
    assert not any(change.startswith(line.partition(":")[0]) for change in told.changes)


def test_an_outage_of_the_api_is_named():
    (outage,) = summarise(foresee(SINGLE, {"backups.retention": 9}).steps).outages
    assert outage.startswith("The API pauses during the restart of server-1")
    assert summarise(foresee(SEGMENT, {"backups.retention": 9}).steps).outages == []


def test_a_skipped_minor_of_cilium_is_refused_from_the_edit_alone():
    (problem,) = foresee(CILIUM, {"cilium.version": "1.20.5"}).problems
    assert (problem.path, problem.text.endswith("Go to 1.19.11 first.")) == ("cilium.version", True)


def with_secrets(written, edit=None, **secrets):
    (stored,) = clusters_in(export_of(written))
    tokens = job_of(written).tokens.model_copy(update=secrets)
    return against(plan_settings(edited(written, edit or {})), stored, tokens)[1]


@pytest.mark.parametrize(("field", "key"), [("server_password", "serverToken"), ("agent_password", "agentToken")])
def test_an_edited_token_is_refused_unless_a_rotation_has_replaced_it(field, key):
    (problem,) = with_secrets(SEGMENT, **{field: "hunter2"}).problems
    assert (problem.path, "hunter2" in problem.text) == (key, False)
    assert with_secrets(SEGMENT, **{field: "hunter2"}, client_ca_seed="rotated").problems == []


def test_a_changed_secret_is_named_and_not_shown():
    written = SEGMENT | {"backups": {"s3": {"bucket": "etcd", "endpoint": "s3.example.com"}}}
    assert with_secrets(written).steps == []
    found = with_secrets(written, s3_access_key="hunter2", s3_secret_key="hunter2")
    assert summarise(found.steps).changes == [
        "server-1, server-2, server-3: restart in turn, flag etcd-s3-access-key, flag etcd-s3-secret-key"
    ]


MANY = SEGMENT | {"network": {"podCidr": "10.40.0.0/15"}}
MANY = edited(
    MANY, {"pools.agent": hosts("agent", **{f"a_{n}": f"198.18.{n // 250}.{n % 250 + 1}" for n in range(495)})}
)


@pytest.mark.parametrize(
    ("at_once", "turns", "words"), [(1, 498, "4 h 9 min"), (20, 28, "14 min"), ("10%", 34, "17 min")]
)
def test_the_time_of_an_upgrade_follows_the_agents_pace(tmp_path, at_once, turns, words):
    """With 49 at a time, each of ten batches takes three turns of 24, and the last five agents one more."""
    written = MANY | {"maxUnavailable": at_once}
    offline = json.loads(run_plan(tmp_path, stack_text(written), "--json").stdout)
    found = foresee(written, {"version": "v1.36.3+k3s1"})
    assert offline["upgradeSeconds"] == found.seconds == turns * duration.RESTART_SECONDS
    assert found.pace == f"Taking the nodes in turn needs about {words}."
    assert len(summarise(found.steps).changes) == 2


def test_the_estimate_has_as_many_hosts_at_once_as_a_phase():
    assert duration.MOST_AT_ONCE == fleet._AT_ONCE


def test_plan_leads_with_the_steps_and_their_time(capsys):
    edit = {"pools.agent.labels": {"tier": "web"}, "pools.agent.k3s.kubelet-arg": "max-pods=99"}
    report = Report(plan_settings(edited(SEGMENT, edit)), foresee(SEGMENT, edit))
    show(report)
    for said in (capsys.readouterr().out, markdown(report)):
        steps = said.partition("Nodes")[0]
        assert ("flag kubelet-arg max-pods" in steps, "label tier=web" in steps) == (True, True)
        assert "needs about 1 min." in steps
    assert [step["seconds"] for step in summary(report)["steps"]] == [60, 0]


def test_a_longer_name_of_another_thing_is_no_suggestion():
    keys = ["port", "proxyProtocol"]
    assert suggest("protocol", keys) == "Use one of: port, proxyProtocol."
    assert suggest("proxyProtocl", keys) == suggest("ProxyProtocol", keys) == "Did you mean proxyProtocol?"
