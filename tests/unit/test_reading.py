"""Values work however they are spelt, and junk anywhere is refused without a traceback or follow-on noise."""

import copy
import random

import pytest
from hypothesis import example, given, strategies as st

from k3mesh.plan import plan_settings
from k3mesh.spec import ClusterSpec, Host, Pool, Refusal
from tests.unit.layouts import HETZNER, REMOVED, SEGMENT, edited, hosts, problems_of, seeded, vms

AGENT = "pools.agent.hosts.agent-1"
# The key, a clean value, and other ways to write it.
SPELLINGS = [
    ("name", "prod", ["Prod", " prod "]),
    ("version", "v1.36.2+k3s1", ["1.36.2+k3s1", "V1.36.2+K3S1", "v1.36.2", "v1.36.2-k3s1", "v1.36.2%2Bk3s1"]),
    ("adminCidrs", ["203.0.113.7/32"], ["203.0.113.7", ["203.0.113.7"], ["203.0.113.7/32", None]]),
    ("adminCidrs", ["203.0.113.7/32", "2001:db8::/32"], ["203.0.113.7, 2001:DB8:0::/32"]),
    ("endpoint.dnsNames", ["k8s.example.com"], ["K8s.Example.com."]),
    ("endpoint.virtualMac", False, ["false", "False", "no", 0, None]),
    ("endpoint.virtualMac", True, ["true", "TRUE", "yes", 1]),
    ("endpoint.port", 443, ["443", " 443", 443.0]),
    ("pools.agent.role", "agent", ["Agent"]),
    ("pools.agent.labels", {"edge": "true", "rack": "7"}, [{"edge": True, "rack": 7}, ["edge=true", "rack=7"]]),
    ("pools.agent.taints", ["a=b:NoSchedule"], ["a=b:noschedule", {"key": "a", "value": "b", "effect": "NoSchedule"}]),
    (AGENT, {"address": "192.0.2.31"}, ["192.0.2.31", {"Address": ["192.0.2.31/32"]}]),
    (f"{AGENT}.address", ["192.0.2.31", "2001:db8::1"], ["192.0.2.31 [2001:DB8:0::1]"]),
    (f"{AGENT}.generation", 2, ["2"]),
    ("network", {"podCidr": "10.48.0.0/14"}, [{"pod_cidr": "10.48.0.0/14"}, {"POD-CIDR": "10.48.0.0/255.252.0.0"}]),
    ("k3s", {"disable": ["traefik", "servicelb"]}, [{"--disable": "Traefik,servicelb"}]),
    ("k3s", {"kubelet-arg": ["max-pods=200"], "debug": False}, [{"kubeletArg": "max-pods=200", "debug": "false"}]),
]

# Valid only because of its optional keys, so that losing any of them would cause other problems.
RICH = edited(
    SEGMENT,
    {
        "endpoint": {"vip": "192.0.2.100/24", "dnsNames": ["a.example.com"], "port": 22, "routerId": 7},
        "network": {"meshCidr": "10.42.0.0/16", "podCidr": "10.43.0.0/16", "serviceCidr": "10.44.0.0/16", "mtu": 1380},
        "backups": {"schedule": "@daily", "retention": 3, "s3": {"bucket": "b", "region": "eu"}},
        "k3s": {"disable": ["traefik"], "debug": True},
        "offline": ["web-1", "twin-1"],
        "pools.web": vms("agent", 1) | {"meshBlock": 9, "labels": {"a": "b"}, "taints": ["a:NoSchedule"]},
        "pools.lb.port": 2222,
        "pools.server.site": "office",
        "pools.server.hosts.server-1.nat": True,
        "pools.agent": hosts(
            "agent",
            twin_1={"address": "192.168.1.5", "siteAddress": "192.168.9.1", "meshAddress": "10.42.0.9"},
            twin_2={"address": "192.168.1.5", "jump": "gate", "user": "ops", "generation": 1},
        )
        | {"nat": True, "site": "office"},
    },
)
JUNK = [None, True, -1, 10**30, float("nan"), "", " ", "\0", "\ud800", "\u0663", "[key]", "a" * 5000, "http://[", b"x"]
JUNK += [[], [[]], [None], [{}], {}, {None: None}, {1: 1}, {True: []}, {1.5: {}}, {"[key]": 1}, {"\ud800": 1}, {"": ""}]


def places(value, path=()):
    for key, item in value.items() if isinstance(value, dict) else ():
        yield (*path, key)
        yield from places(item, (*path, key))


PATHS = [".".join(path) for path in places(RICH)]


def plans_or_refuses(written):
    untouched = repr(written)
    try:
        plan_settings(written).k3s.to_json()
    except Refusal as refusal:
        assert refusal.problems
        assert all(problem.path and problem.text for problem in refusal.problems)
    assert repr(written) == untouched


@pytest.mark.parametrize(("path", "clean", "others"), SPELLINGS)
def test_other_spellings_give_the_same_plan(path, clean, others):
    expected = plan_settings(edited(SEGMENT, {path: clean}))
    for other in others:
        plan = plan_settings(edited(SEGMENT, {path: other}))
        assert (plan.mesh, plan.balancers, plan.k3s) == (expected.mesh, expected.balancers, expected.k3s), other


def test_python_arguments_give_the_same_spec():
    pools = {name: Pool(**pool) for name, pool in HETZNER["pools"].items()}
    pools["own"] = Pool(role="agent", hosts={"a": Host(address="192.0.2.9", mesh_address="10.44.0.9")})
    written = edited(HETZNER, {"pools.own": hosts("agent", a={"address": "192.0.2.9", "meshAddress": "10.44.0.9"})})
    spec = ClusterSpec(name="prod", version="1.36.2", admin_cidrs="198.51.100.7", pools=pools)
    assert spec == plan_settings(written).spec


def test_one_unreadable_value_is_blamed_alone():
    plan_settings(RICH)
    blamed = {path: set(problems_of(edited(RICH, {path: [["x"], ["y"]]}))) for path in PATHS}
    noise = {path: found for path, found in blamed.items() if not all(other.startswith(path) for other in found)}
    assert noise == {}


@pytest.mark.parametrize("address", ["192.0.2.300", ["192.0.2.31", "2001:zz::1"], "ops@192.0.2.31"])
def test_a_bad_address_is_not_also_missing(address):
    (text,) = problems_of(edited(SEGMENT, {f"{AGENT}.address": address})).values()
    assert "neither an IP address nor a host name" in text


def test_an_ssh_alias_may_have_an_underscore_and_keeps_its_case():
    plan = plan_settings(edited(SEGMENT, {f"{AGENT}.address": "Rack_2.lab"}))
    assert plan.mesh.members["agent-1"].login.address == "Rack_2.lab"
    assert set(problems_of(edited(SEGMENT, {"endpoint.dnsNames": "k8s_1.example.com"}))) == {"endpoint.dnsNames[0]"}


def test_an_unknown_key_is_refused_at_every_level():
    parents = {path.rpartition(".")[0] for path in PATHS} - {"pools.web.labels"}
    for path in (f"{parent}.zzz".lstrip(".") for parent in parents):
        assert any(found.startswith(path) for found in problems_of(edited(RICH, {path: None}))), path


def test_junk_at_every_key():
    dice = random.Random(0)
    for path in PATHS:
        for junk in (REMOVED, *dice.sample(JUNK, 2)):
            plans_or_refuses(edited(RICH, {path: junk}))


@pytest.mark.parametrize("key", [None, True, 1.5, 7, (1,), "", "[key]", "\ud800", "name (again)", "NAME", "Pools"])
def test_junk_as_a_key(key):
    for path in ((), ("pools",), ("pools", "agent"), ("pools", "agent", "hosts"), ("pools", "web", "labels"), ("k3s",)):
        written = place = copy.deepcopy(RICH)
        for step in path:
            place = place[step]
        place[key] = [[]]
        assert problems_of(written)


keys = st.sampled_from(sorted({path.rpartition(".")[2] for path in PATHS} | {"Role", "HOSTS", "adress", "[key]"}))
trees = st.recursive(st.sampled_from(JUNK), lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=6)


@seeded(60)
@given(trees)
@example({"name": None, "Name": "a b"})
def test_junk_for_a_whole_cluster(written):
    plans_or_refuses(RICH | written if isinstance(written, dict) else written)
