"""One value yields the ingress's ports, HAProxy's backends and the firewall's rules."""

import re

import pytest
import yaml
from hypothesis import given, strategies as st

from k3mesh.plan import plan_settings
from k3mesh.plan.roster import Entry, Roster
from k3mesh.render.firewall import firewall
from k3mesh.render.haproxy import haproxy
from k3mesh.render.packaged import revision, traefik_config, traefik_values
from tests.unit.layouts import HETZNER, REMOVED, SEGMENT, deployed, edited, hosts, problems_of, seeded

VERSION = SEGMENT["version"]
AGENTS, SERVERS = ("agent-1", "agent-2"), ("server-1", "server-2", "server-3")


def planned(changes):
    return plan_settings(edited(SEGMENT, changes))


def backends(plan, frontend):
    section = haproxy(plan.balancers, {}).files[0].content.partition(f"\nbackend {frontend}_ready\n")[2]
    return dict(re.findall(r"server (\S+) (10\.44\S+)", section.partition("\n\n")[0]))


def rules(plan, name):
    member = plan.mesh.members[name]
    return firewall(plan.mesh, plan.mesh.profiles[member.role], 22, member.serves.values()).files[0].content


def disabled(plan):
    return plan.k3s.nodes["server-1"].flags.get("disable")


@seeded(25)
@given(st.lists(st.integers(7000, 9999), min_size=2, max_size=2, unique=True), st.sampled_from(["agent", "server"]))
def test_the_chart_the_balancers_and_the_firewalls_agree(ports, pool):
    plan = planned({"ingress": {"httpPort": ports[0], "httpsPort": ports[1], "pools": pool}})
    chart = traefik_values(plan.ingress, VERSION)["ports"]
    inside, outside = (AGENTS, SERVERS) if pool == "agent" else (SERVERS, AGENTS)
    for frontend, entry_point, port in zip(("http", "https"), ("web", "websecure"), ports, strict=True):
        assert chart[entry_point]["hostPort"] == port
        assert backends(plan, frontend) == {name: f"{plan.mesh.members[name].mesh_address}:{port}" for name in inside}
        assert f"tcp dport {port} drop" in rules(plan, inside[0])
        assert f"tcp dport {port} drop" not in rules(plan, outside[0])
    assert {name for name, node in plan.k3s.nodes.items() if node.in_ingress} == set(inside)
    assert f"default-server port {chart['traefik']['hostPort']}" in haproxy(plan.balancers, {}).files[0].content


def test_the_values_for_the_chart_that_the_pinned_k3s_ships():
    plan = planned({})
    values = yaml.safe_load(traefik_config(plan.ingress, VERSION, plan.addons)["spec"]["valuesContent"])
    web = values["ports"]["web"]
    assert values["deployment"]["kind"] == "DaemonSet"
    assert values["updateStrategy"]["rollingUpdate"] == {"maxUnavailable": 1, "maxSurge": 0}
    assert values["service"] == {"spec": {"type": "ClusterIP"}}
    assert values["providers"]["kubernetesIngress"] == {
        "ingressEndpoint": {"ip": "192.0.2.100"},
        "publishedService": {"enabled": False},
    }
    assert web["proxyProtocol"] == {"trustedIPs": ["10.44.31.166/32", "10.44.31.167/32"]}
    assert web["transport"]["respondingTimeouts"] == {"readTimeout": "3600s", "idleTimeout": "3600s"}
    assert values["ports"]["websecure"] == web | {"hostPort": 443}


@pytest.mark.parametrize(("version", "is_40"), [("v1.32.9", False), ("v1.36.1", False), ("v1.37.0", True)])
def test_an_older_chart_gets_its_own_keys(version, is_40):
    ingress = planned({"ingress.values.additionalArguments": ["--log.level=INFO"]}).ingress
    values = traefik_values(ingress, version)
    assert values["service"] == ({"spec": {"type": "ClusterIP"}} if is_40 else {"type": "ClusterIP"})
    ours = [] if is_40 else ["--providers.kubernetesingress.ingressendpoint.ip=192.0.2.100"]
    assert values["additionalArguments"] == [*ours, "--log.level=INFO"]


def test_no_change_of_nodes_restarts_traefik_and_an_offline_one_stalls_no_rollout():
    before = planned({}).ingress
    after = planned({"pools.more": hosts("agent", more_1="192.0.2.41"), "offline": "agent-1"}).ingress
    assert revision(before, VERSION) == revision(after, VERSION)
    assert traefik_values(after, VERSION)["updateStrategy"]["rollingUpdate"]["maxUnavailable"] == 2
    assert revision(planned({"ingress.values.resources.limits.cpu": 1}).ingress, VERSION) != revision(before, VERSION)


@pytest.mark.parametrize(
    ("changes", "controller", "off"),
    [
        ({}, "traefik", ["servicelb"]),
        ({"ingress": "True"}, "traefik", ["servicelb"]),
        ({"serviceLb": True}, "traefik", None),
        ({"k3s.disable": "servicelb"}, "traefik", ["servicelb"]),
        ({"ingress": "Own"}, "own", ["servicelb", "traefik"]),
        ({"ingress": "own", "k3s.disable": "traefik"}, "own", ["traefik", "servicelb"]),
        ({"ingress": "unmanaged", "endpoint.port": 443}, None, None),
        ({"ingress": False}, None, ["servicelb", "traefik"]),
        ({"ingress": "off", "serviceLb": "yes"}, None, ["traefik"]),
    ],
)
def test_what_is_turned_off(changes, controller, off):
    plan = planned(changes)
    assert (plan.ingress and plan.ingress.controller, disabled(plan)) == (controller, off)
    assert plan.warnings == []


@pytest.mark.parametrize(
    ("changes", "off", "why"),
    [
        ({"k3s.disable": "traefik"}, ["traefik"], "k3s.disable lists traefik"),
        ({"k3s.disable-helm-controller": True}, None, "k3s.disable-helm-controller"),
        ({"endpoint.port": 443}, None, "port 443 is taken by the API"),
        ({"pools.lb.port": 443}, None, "port 443 is taken by SSH on lb-"),
        ({"pools.server.taints": "a:NoSchedule", "pools.agent.taints": "a:NoExecute"}, None, "every node has a taint"),
    ],
)
def test_a_stack_that_rules_the_default_out_keeps_k3s_as_it_is_unless_it_asks(changes, off, why):
    plan = planned(changes)
    assert (plan.ingress, disabled(plan)) == (None, off)
    assert why in plan.warnings[0]
    assert why in problems_of(edited(SEGMENT, changes | {"ingress": True}))["ingress"]


def test_the_servers_take_it_when_there_is_no_agent():
    assert planned({"pools.agent": REMOVED}).ingress.nodes == SERVERS


def test_a_further_port_and_who_may_use_it():
    forward = {"db": {"port": 5432, "pools": "server", "targetPort": 30432, "allowCidrs": "203.0.113.0/24"}, "mail": 25}
    plan = planned({"forward": forward})
    assert backends(plan, "tcp-db") == {name: f"{plan.mesh.members[name].mesh_address}:30432" for name in SERVERS}
    assert list(backends(plan, "tcp-mail")) == list(AGENTS)
    assert re.search(
        r"tcp dport 5432 ip saddr .*203\.0\.113\.0/24.* accept\n +tcp dport 5432 drop", rules(plan, "lb-1")
    )
    assert "dport 25 " not in rules(plan, "lb-1")
    at_hetzner = deployed(HETZNER | {"forward": forward}).hetzner
    assert {rule.port for rule in at_hetzner.balancer_rules(())} >= {"80", "443", "5432", "25"}
    assert {rule.port for rule in at_hetzner.node_rules()} == {"22", "51820", None}


@pytest.mark.parametrize(
    ("changes", "path", "words"),
    [
        ({"ingress": "nginx"}, "ingress.controller", "Did you mean own?"),
        ({"ingress": ["agent"]}, "ingress", "must be a mapping with keys from: controller"),
        ({"ingress.pools": "agnet"}, "ingress.pools", "Did you mean agent?"),
        ({"ingress.pools": "lb"}, "ingress.pools", "not a pool of servers or agents"),
        ({"ingress.pools": "agent", "pools.agent.hosts": {}}, "ingress.pools", "has no node"),
        ({"ingress.httpPort": 30080}, "ingress.httpPort", "controller: own"),
        ({"ingress.httpPort": 10250}, "ingress.httpPort", "in use on nodes"),
        ({"ingress.httpPort": 443}, "ingress.httpsPort", "equals httpPort"),
        ({"ingress.proxyProtocol": False}, "ingress.proxyProtocol", "cannot be off"),
        ({"ingress.values.ports.web.hostPort": 81}, "ingress.values.ports.web.hostPort", "ingress.httpPort"),
        ({"ingress.values.ports.web": None}, "ingress.values.ports.web", "owned by the plan"),
        ({"ingress.values": {"log.level": "INFO"}}, "ingress.values.log.level", "Nest it"),
        ({"ingress.values": "a: b\n"}, "ingress.values", "must be a mapping"),
        ({"ingress": {"controller": "own", "values": {"a": 1}}}, "ingress.values", "no effect"),
        ({"ingress": {"controller": "none", "pools": "agent"}}, "ingress.pools", "no effect"),
        ({"serviceLb": True, "k3s.disable": "servicelb"}, "serviceLb", "Remove one"),
        ({"forward.a": 443}, "forward.a.port", "taken by ingress"),
        ({"forward.a": 22}, "forward.a.port", "taken by SSH"),
        ({"forward": {"a": 25, "b": 25}}, "forward.b.port", "taken by forward.a"),
        ({"forward.a.pools": "agent"}, "forward.a.port", "is missing. Add it, like port: 5432"),
        ({"forward.a": {"port": 25, "pool": "agent"}}, "forward.a.pool", "Did you mean pools?"),
        ({"forward": {f"p{port}": port for port in range(1000, 1021)}}, "forward", "limit of 20"),
        ({"cni": "calico"}, "cni", "Did you mean none?"),
    ],
)
def test_refusals(changes, path, words):
    problems = problems_of(edited(SEGMENT, changes))
    assert list(problems) == [path]
    assert words in problems[path]


def test_a_node_that_leaves_the_ingress_stays_a_backend_until_its_traffic_is_moved():
    before, after = planned({"pools.agent": REMOVED}), planned({})
    entries = {
        name: Entry(member=member, public_key=name, ssh_port=22, lingering=getattr(was, "serves", {}))
        for name, member in after.mesh.members.items()
        for was in [before.mesh.members.get(name)]
    }
    roster = Roster(entries=entries)
    assert set(after.balancers.backends_on(roster)["https"]) == {*AGENTS, *SERVERS}
    moved = after.balancers.backends_on(roster.settled(after.mesh))
    assert (set(moved["https"]), set(moved["server"])) == (set(AGENTS), set(SERVERS))


@pytest.mark.parametrize(
    ("changes", "replicas", "over_ssh"),
    [
        ({}, 2, False),
        ({"k3s.disable": "coredns", "adminCidrs": REMOVED}, 0, True),
        ({"pools.server.taints": "a:NoSchedule", "pools.agent.hosts.agent-2": REMOVED}, 0, False),
        ({"pools.server.taints": "CriticalAddonsOnly:NoExecute", "pools.agent.hosts.agent-2": REMOVED}, 2, False),
        ({"pools.lb.jump": "gate"}, 2, True),
        ({"pools.lb.jump": "gate", "rancher": "rancher.example.com"}, 2, False),
        ({"pools.lb.jump": "gate", "applyOverSsh": False}, 2, False),
    ],
)
def test_dns_and_the_way_into_the_cluster(changes, replicas, over_ssh):
    addons = planned(changes).addons
    assert (addons.dns_replicas, addons.over_ssh) == (replicas, over_ssh)


def test_your_own_cni_is_fixed_at_bootstrapping_and_passes_the_firewall():
    plan = planned({"cni": "none"})
    flags = plan.k3s.nodes["server-1"].flags
    assert (flags["flannel-backend"], flags["disable-network-policy"], plan.mesh.fixed["cni"]) == ("none", True, "none")
    assert 'iifname "lxc*" accept' in rules(plan, "agent-1")
    assert "cni" not in planned({}).mesh.fixed
