"""What `k3mesh plan --deployed` says of an edit. The lab checks it against a real `up`."""

import json
import random

import pytest

from k3mesh.cli.plan.deployed import against_export
from k3mesh.cli.plan.report import Report
from k3mesh.cli.plan.text import show
from k3mesh.phases.jobs import ClusterJob
from k3mesh.plan import plan_settings
from k3mesh.plan.credentials import Tokens
from k3mesh.remote.access import Access, Keyring
from k3mesh.spec import Refusal
from tests.unit.layouts import HETZNER, REMOVED, SEGMENT, deployed, edited, hosts, vms
from tests.unit.test_plan_properties import random_layout

SERVERS, AGENTS = "pools.server.hosts", "pools.agent.hosts"


def job_of(written, resolved=None):
    plan = deployed(written)
    access = Access(keyring=Keyring(owner="o", seed="s", vm_key="k"), logins={}, resolved=resolved or {})
    tokens = Tokens(server_password="s", agent_password="a")
    return ClusterJob(access=access, mesh=plan.mesh, balancers=plan.balancers, k3s=plan.k3s, tokens=tokens)


def export_of(written, verified=None, resolved=None):
    """The parts of a state that are read. With `verified`, the settings before them, the last run has failed."""
    plan = deployed(written)
    machines = {"urn": "urn::c-hetzner", "type": "k3mesh:index:HetznerMachines", "parent": "urn::c"}
    resources = [{"urn": "urn::c", "type": "k3mesh:index:Cluster"}, machines]

    def add(name, kind, **fields):
        parent = machines["urn"] if name.startswith("hetzner-") else "urn::c"
        resources.append({"urn": f"urn::c-{name}", "type": kind, "parent": parent, **fields})

    def inputs(settings):
        return {"stdin": {"plaintext": json.dumps(job_of(settings, resolved).to_json())}}

    add("record", "command:local:Command", inputs=inputs(written))
    add("verify", "command:local:Command", inputs=inputs(verified or written), pendingReplacement=bool(verified))
    if cloud := plan.hetzner:
        for name, vm in cloud.vms.items():
            made = {"serverType": vm.type, "location": vm.location}
            add(f"hetzner-vm-{name}", "hcloud:index/server:Server", outputs=made, protect=cloud.delete_protection)
        for family in cloud.floating_ip_types:
            add(f"hetzner-floating-{family}", "hcloud:index/floatingIp:FloatingIp", outputs={"homeLocation": "fsn1"})
        known = plan_settings(written).api_sources
        of_balancers = {
            "balancers": cloud.balancer_rules(known),
            "joining": cloud.joining_rules(plan.api_sources, known),
        }
        for kind, rules in {"nodes": cloud.node_rules(), **of_balancers}.items():
            stored = [{"protocol": rule.protocol, "port": rule.port, "sourceIps": rule.sources} for rule in rules]
            add(f"hetzner-firewall-{kind}", "hcloud:index/firewall:Firewall", inputs={"rules": stored})
    return json.dumps({"deployment": {"resources": resources}})


def foresee(written, changes, **state):
    return against_export(plan_settings(edited(written, changes)), export_of(written, **state), None)[1]


def told(forecast, reloads=False):
    assert forecast.problems == []
    return [
        " ".join((step.action, step.subject, *step.nodes))
        + (f" {step.quorum.up}/{step.quorum.members}" if step.quorum else "")
        for step in forecast.steps
        if reloads or step.action != "reload"
    ]


@pytest.mark.parametrize("written", [SEGMENT, HETZNER])
@pytest.mark.parametrize("changes", [{}, {"drainTimeout": 9, "releaseMirror": "https://example.com"}])
def test_an_edit_that_no_file_shows_has_no_steps(written, changes):
    assert told(foresee(written, changes), reloads=True) == []


ALL_SERVERS = [f"restart k3s server-{number} 2/3" for number in (1, 2, 3)]
EDITS = {
    "upgrade": ({"version": "v1.37.0+k3s1"}, [*ALL_SERVERS, "restart k3s agent-1 agent-2"]),
    "a name in the certificate": ({"endpoint.dnsNames": "k8s.example.com"}, ALL_SERVERS),
    "an agent's flag": ({"pools.agent.k3s.kubelet-arg": "max-pods=9"}, ["restart k3s agent-1 agent-2"]),
    "a taint": ({f"{AGENTS}.agent-2.taints": "a=b:NoSchedule"}, ["label labels, taints agent-2"]),
    "another join URL": ({f"{AGENTS}.agent-2.nat": True}, []),
    "a virtual MAC": ({"endpoint.virtualMac": True}, ["restart keepalived lb-1 lb-2"]),
    "a server swapped": (
        {f"{SERVERS}.server-1": REMOVED, f"{SERVERS}.server-4": "192.0.2.24"},
        [
            "connect wireguard server-4",
            "join k3s server-4 4/4",
            "drain pods server-1",
            "remove k3s server-1 3/3",
            "clean host server-1",
        ],
    ),
    "a server reinstalled": (
        {f"{SERVERS}.server-2.generation": 1},
        ["connect wireguard server-2", "evict etcd member server-2 2/2", "rebuild k3s server-2 3/3"],
    ),
    "an agent left offline": (
        {"offline": "agent-1", "airgapImages": True},
        [*ALL_SERVERS, "restart k3s agent-2", "label labels, taints agent-1"],
    ),
}


@pytest.mark.parametrize(("changes", "steps"), EDITS.values(), ids=EDITS)
def test_the_steps_of_an_edit(changes, steps):
    assert told(foresee(SEGMENT, changes)) == steps


def test_only_those_whose_files_change_are_reloaded():
    found = foresee(SEGMENT, {"adminCidrs": "198.51.100.8"})
    assert told(found, reloads=True) == ["reload firewall lb-1 lb-2 server-1 server-2 server-3"]


def test_a_host_given_by_name_is_compared_by_what_it_resolved_to():
    named = edited(SEGMENT, {f"{AGENTS}.agent-1": "one.example.com"})
    for changes in ({"drainTimeout": 9}, {f"{AGENTS}.agent-1": "192.0.2.31"}):
        found = foresee(named, changes, resolved={"agent-1": ("192.0.2.31",)})
        assert not any(step.subject == "wireguard" for step in found.steps)


def test_a_dead_server_is_evicted_before_its_successor_joins_and_is_not_drained():
    changes = {"offline": [], f"{SERVERS}.server-1": REMOVED, f"{SERVERS}.server-4": "192.0.2.24"}
    steps = told(foresee(SEGMENT | {"offline": ["server-1"]}, changes))
    assert steps[1:4] == ["evict etcd member server-1 2/2", "join k3s server-4 3/3", "remove k3s server-1"]


def test_restarting_the_only_server_pauses_the_api(capsys):
    alone = edited(SEGMENT, {"pools.server": hosts("server", server_1="192.0.2.21")})
    show(Report(plan_settings(alone), foresee(alone, {"backups.retention": 9})))
    assert "restart server-1 k3s (flag etcd-snapshot-retention) LOST, so the API pauses: 0 of 1 up" in " ".join(
        capsys.readouterr().out.split()
    )


def test_a_first_up_creates_and_bootstraps():
    _, found = against_export(plan_settings(HETZNER), '{"deployment": {}}', None)
    assert told(found, reloads=True) == [
        "create floating IP",
        "create VM lb-1 lb-2 server-1 server-2 server-3",
        "create VM web-1 web-2",
        "connect wireguard lb-1 lb-2 server-1 server-2 server-3 web-1 web-2",
        "join haproxy, keepalived lb-1 lb-2",
        "found k3s server-1 1/1",
        "join k3s server-2 2/2",
        "join k3s server-3 3/3",
        "join k3s web-1 web-2",
    ]


def test_at_hetzner_new_vms_come_first_and_old_ones_go_last():
    written = edited(HETZNER, {"pools.web": REMOVED, "pools.big": vms("agent", 1, "nbg1")})
    plan, found = against_export(plan_settings(written), export_of(HETZNER), None)
    assert told(found) == [
        "create VM big-1",
        "update Hetzner's firewall lb-1 lb-2",
        "connect wireguard big-1",
        "join k3s big-1",
        "drain pods web-1 web-2",
        "remove k3s web-1 web-2",
        "delete VM web-1 web-2",
    ]
    assert plan.endpoint == deployed(HETZNER).endpoint
    assert (plan.mesh.members["big-1"].addresses, plan.mesh.members["lb-1"]) == (
        ("<pending>",),
        deployed(HETZNER).mesh.members["lb-1"],
    )


def test_a_floating_ipv6_goes_into_every_certificate():
    steps = told(foresee(HETZNER, {"endpoint.ipv6": True}))
    assert (steps[0], steps[-3:]) == ("create floating IP", ALL_SERVERS)


PROTECTED = edited(HETZNER, {"hetzner.deleteProtection": True})
REFUSALS = {
    "is fixed at bootstrap": (SEGMENT, {"network.serviceCidr": "10.50.0.0/16"}, "network.serviceCidr"),
    "when it was 10.44.0.0/16": (SEGMENT, {"network.meshCidr": "10.50.0.0/16"}, "network.meshCidr"),
    "skip a minor version": (SEGMENT, {"version": "v1.38.0+k3s1"}, "version"),
    "is a downgrade": (SEGMENT, {"version": "v1.35.0+k3s1"}, "version"),
    "cannot be renumbered": (SEGMENT, {f"{AGENTS}.agent-1.meshAddress": "10.44.0.9"}, f"{AGENTS}.agent-1"),
    "cannot become server": (
        SEGMENT,
        {f"{AGENTS}.agent-1": REMOVED, f"{SERVERS}.agent-1": "192.0.2.31"},
        f"{SERVERS}.agent-1",
    ),
    "would cost etcd its quorum": (SEGMENT, {"offline": "server-3", "backups.retention": 9}, "servers"),
    "cannot join while server-3 is down": (
        SEGMENT,
        {"offline": "server-3", f"{SERVERS}.server-4": "192.0.2.24"},
        "servers",
    ),
    "which is no quorum": (SEGMENT, {"offline": "server-3", f"{SERVERS}.server-2.generation": 1}, "servers"),
    "cannot join each other": (
        SEGMENT,
        {"serviceLb": True, "pools.server": hosts("server", new_1="192.0.2.24")},
        "serviceLb",
    ),
    "exists with type cpx22": (HETZNER, {"pools.web.type": "cax21"}, "pools.web.type"),
    "cannot follow the balancers": (HETZNER, {"pools.lb": REMOVED, "pools.us": vms("balancer", 2, "ash")}, "pools"),
    "keeps web-2 from being deleted": (PROTECTED, {"pools.web.count": 1}, "hetzner.deleteProtection"),
}


@pytest.mark.parametrize("words", REFUSALS)
def test_what_up_would_refuse(words):
    written, changes, path = REFUSALS[words]
    found = foresee(written, changes)
    assert [(problem.path, words in problem.text) for problem in found.problems] == [(path, True)]
    assert found.steps == []


def test_after_a_failed_up_its_version_may_be_taken_back():
    found = foresee(edited(SEGMENT, {"version": "v1.38.0+k3s1"}), {"version": SEGMENT["version"]}, verified=SEGMENT)
    assert found.problems == []
    assert any("left undone: verify" in note for note in found.notes)


def test_after_a_failed_up_the_same_file_has_the_steps_since_the_last_good_one():
    upgraded = SEGMENT | {"version": "v1.36.3+k3s1"}
    assert told(foresee(upgraded, {}, verified=SEGMENT)) == [*ALL_SERVERS, "restart k3s agent-1 agent-2"]


def test_between_any_two_layouts_each_host_comes_or_goes_once_and_no_removal_costs_the_quorum():
    dice, accepted = random.Random(3), 0
    while accepted < 15:
        old, other = random_layout(dice), random_layout(dice)
        pool = dice.choice(list(old["pools"]))
        changes = {f"pools.{pool}": other["pools"][pool], "offline": other["offline"], "k3s": other["k3s"]}
        try:
            before, after, found = plan_settings(old), plan_settings(edited(old, changes)), foresee(old, changes)
        except Refusal:
            continue
        if found.problems:
            continue
        accepted += 1

        def named(*actions, steps=found.steps):
            return sorted(node for step in steps if step.action in actions for node in step.nodes)

        assert named("join") == sorted(set(after.mesh.online) - set(before.mesh.members))
        assert named("remove") == sorted(set(before.mesh.members) - set(after.mesh.members))
        assert not set(named("restart", "reload")) & set(after.spec.offline)
        assert all(step.quorum.holds for step in found.steps if step.quorum and step.action != "restart")
