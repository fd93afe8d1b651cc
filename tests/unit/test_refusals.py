"""Each mistake is refused at its key path with its fix, and nothing else is blamed."""

import pytest

from k3mesh.plan import plan_settings
from tests.unit.layouts import HETZNER, REMOVED, SEGMENT, edited, hosts, problems_of, vms

AGENT = "pools.agent.hosts.agent-1"
BEHIND_NAT = {f"{AGENT}.nat": True, "pools.server.hosts.server-2.nat": True}

# The key, its bad value, and words of the answer at that key.
BAD_VALUES = [
    ("name", REMOVED, "is missing. Add it, like name: prod"),
    ("name", "my cluster", "letters, digits and dashes"),
    ("version", 1.36, "like v1.36.4+k3s1"),
    ("version", "latest", "Pin one in full"),
    ("version", "v1.33.0+k3s1", "v1.33.1 or newer"),
    ("pools", ["lb"], "must be a mapping"),
    ("adminCirds", ["192.0.2.1"], "Did you mean adminCidrs?"),
    ("adminCidrs", ["192.0.2.1"] * 1001, "more than 1000 items"),
    ("vip", "192.0.2.100", "Move it under endpoint"),
    ("token", "hunter2", "pulumi config set --secret"),
    ("offline", ["agent-l"], "Did you mean agent-"),
    ("offline", ["lb-1", "lb-2"], "lists every balancer"),
    ("endpoint.vip", REMOVED, "is missing"),
    ("endpoint.vip", "192.0.2.21", "own address of server-1"),
    ("endpoint.vip", "192.0.2.255/24", "an end of the range"),
    ("endpoint.port", 22, "SSH port of lb-"),
    ("endpoint.ipv6", True, "for balancers at Hetzner"),
    ("endpoint.virtualMac", "maybe", "true or false"),
    ("endpoint.interface", "eth0\n}", "line break"),
    ("network.podCidr", "10.44.0.0/15", "overlaps network.meshCidr"),
    ("network.podCidr", "10.42.0.0/22", "holds 4 nodes, a /24 each, but there are 5. Use a /21"),
    ("network.podCidr", "10.42.0.1/16", "Write 10.42.0.0/16"),
    ("network.serviceCidr", "192.0.2.0/24", "overlaps the address of agent-1"),
    ("network.meshCidr", "fd00::/64", "IPv4 range"),
    ("network.port", 8472, "the pod network's port"),
    ("network.mtu", 1420.5, "whole number from 1000 to 8920"),
    ("backups.schedule", "nightly", "five cron fields"),
    ("releaseMirror", "https://me:secret@mirror.example.com", "no credentials"),
    ("pools.server.role", "master", "Did you mean server?"),
    ("pools.agent.count", 2, "this pool lists hosts"),
    ("pools.agent.labels", {"tier": "a", "tier ": "b"}, "duplicate"),
    ("pools.agent.hosts", {"a": "192.0.2.41", "A": "192.0.2.42"}, "duplicate"),
    ("pools.lb.labels", {"tier": "edge"}, "balancers do not run k3s"),
    ("pools.empty", {"role": "agent"}, "has no machines"),
    ("pools.agent.hosts.agent-2.address", "192.0.2.31", "duplicate: agent-1 has it too"),
    (f"{AGENT}.address", ["192.0.2.31", "192.0.2.41"], "two addresses of one family"),
    (f"{AGENT}.hostKey", "SHA256:abcd", "a fingerprint will not do"),
    (f"{AGENT}.user", "-oProxyCommand=x", "login name"),
    (f"{AGENT}.siteAddress", "192.168.1.5", "Name the site"),
    (f"{AGENT}.meshAddress", "10.44.0.1", "from 10.44.0.2 to 10.44.255.254"),
    ("k3s", {"debug": True, "debug ": False}, "duplicate"),
    ("k3s.tls-san", "k8s.example.com", "endpoint.extraSans"),
    ("k3s.disabel", "traefik", "Did you mean disable?"),
    ("k3s.kubelet-arg", ["--node-ip=192.0.2.100"], "node-ip is owned by the plan"),
    ("k3s.write-kubeconfig-mode", 420, "in quotes"),
    ("pools.agent.k3s.disable", "traefik", "would stop an agent"),
    ("pools.server.k3s.cluster-domain", "a.local", "same on every server"),
    *(
        (f"k3s.{flag}", "192.0.2.100", f"{flag} is owned by the plan")
        for flag in ("node-ip", "advertise-address", "server", "cluster-init", "disable-agent", "token")
    ),
]

# The cluster, the edits, and words of every problem by key path.
BAD_LAYOUTS = {
    "two spellings": (SEGMENT, {"admin_cidrs": []}, {"adminCidrs": "given twice"}),
    "one name in two pools": (
        SEGMENT,
        {"pools.agent.hosts.server-1": "192.0.2.41"},
        {"pools.agent.hosts.server-1": "pool server has it"},
    ),
    "misspelt required key": (
        SEGMENT,
        {f"{AGENT}.address": REMOVED, f"{AGENT}.adress": "192.0.2.31"},
        {f"{AGENT}.adress": "Did you mean address?"},
    ),
    "two bad items of one list": (
        SEGMENT,
        {"endpoint.dnsNames": ["https://a", "b:6443"]},
        {"endpoint.dnsNames[0]": "no scheme or port", "endpoint.dnsNames[1]": "no scheme or port"},
    ),
    "a bad label hides no missing role": (
        SEGMENT,
        {"pools.server": REMOVED, "pools.agent.labels.tier": "a b"},
        {"pools.agent.labels.tier": "label value", "pools": "there is no server"},
    ),
    "every stage at once": (
        SEGMENT,
        {"nmae": "x", f"{AGENT}.port": "ssh", "endpoint.vip": "192.0.2.11", "k3s.server": "x", "offline": "zz"},
        {
            "nmae": "Did you mean name?",
            f"{AGENT}.port": "whole number",
            "endpoint.vip": "own address of lb-1",
            "k3s.server": "owned by the plan",
            "offline": "zz is not a node",
        },
    ),
    "snapshots off, S3 on": (
        SEGMENT,
        {"backups.s3.bucket": "b", "k3s.etcd-disable-snapshots": True},
        {"k3s.etcd-disable-snapshots": "ignore backups.s3"},
    ),
    "no shared family": (
        SEGMENT,
        {f"{AGENT}.address": "2001:db8:5::20"},
        {AGENT: "to server-1, server-2, server-3, which it needs: agent-1 has only IPv6 and server-1 only IPv4"},
    ),
    "both behind NAT": (SEGMENT, BEHIND_NAT, {AGENT: "no direct path to server-2, which it needs: both are behind"}),
    "two zones": (HETZNER, {"pools.us": vms("balancer", 1, "ash")}, {"pools.us.location": "one network zone"}),
    "balancers in both worlds": (
        HETZNER,
        {"pools.own": hosts("balancer", own_1="192.0.2.11")},
        {"pools.own.hosts.own-1": "cannot move between the two"},
    ),
    "no adminCidrs at Hetzner": (HETZNER, {"adminCidrs": REMOVED}, {"adminCidrs": "shut out SSH"}),
    "a VIP at Hetzner": (HETZNER, {"endpoint.vip": "192.0.2.100"}, {"endpoint.vip": "floating IP is created"}),
    "SSH details on VMs": (HETZNER, {"pools.web.user": "ops"}, {"pools.web.user": "is for existing hosts"}),
    "half a pool": (HETZNER, {"pools.web.type": REMOVED}, {"pools.web.type": "like type: cpx22"}),
    "long VM name": (HETZNER, {"name": "n" * 55}, {"pools.server": "longer than 63"}),
    "501 nodes": (HETZNER, {"pools.web.count": 496}, {"pools": "501 nodes are more than the limit of 500"}),
    "a billion nodes": (HETZNER, {"pools.web.count": 10**9}, {"pools.web.count": "from 0 to 500"}),
    "5000 flags": (SEGMENT, {"k3s": dict.fromkeys(range(5000))}, {"cluster": "more than 1000 keys"}),
    "5000 hosts": (
        SEGMENT,
        {"pools.agent.hosts": {f"n{number}": None for number in range(5000)}},
        {"pools": "more than the limit of 500"},
    ),
}

WARNINGS = [
    (HETZNER, {"pools.server.count": 1}, "A single server: the API and the cluster's data will not survive its loss"),
    (HETZNER, {"pools.server.count": 4}, "will not survive the loss of 2, which is no better than with 3"),
    (HETZNER, {"pools.lb.count": 1}, "A single balancer: the API's address will not survive"),
    (HETZNER, {"adminCidrs": "0.0.0.0/0"}, "opens the API to everyone"),
    (HETZNER, {"hetzner.maxPlacementGroups": 0}, "leaves 2 agents without one"),
    (SEGMENT, {"adminCidrs": REMOVED}, "answers only the cluster's own hosts"),
    (SEGMENT, {"pools.agent.nat": True, "ingress.pools": "server"}, "cut off while it is down: agent-1 <-> agent-2"),
    (SEGMENT, {"offline": "agent-1"}, "Offline, so left as they are: agent-1"),
    (SEGMENT, {"hetzner.deleteProtection": True}, "have no effect"),
]


@pytest.mark.parametrize(("path", "value", "words"), BAD_VALUES, ids=[case[0] for case in BAD_VALUES])
def test_a_bad_value_is_the_only_problem(path, value, words):
    problems = problems_of(edited(SEGMENT, {path: value}))
    assert list(problems) == [path]
    assert words in problems[path]


@pytest.mark.parametrize(("base", "changes", "expected"), BAD_LAYOUTS.values(), ids=BAD_LAYOUTS)
def test_a_bad_layout_lists_exactly_its_problems(base, changes, expected):
    problems = problems_of(edited(base, changes))
    assert set(problems) == set(expected)
    for path, words in expected.items():
        assert words in problems[path]


def test_a_secret_in_the_wrong_place_is_not_echoed():
    written = edited(SEGMENT, {"token": "hunter2", "k3s.token": "hunter2", "releaseMirror": "http://a:hunter2@b"})
    assert "hunter2" not in str(problems_of(written))


@pytest.mark.parametrize(("base", "changes", "words"), WARNINGS)
def test_a_fragile_layout_gets_one_warning(base, changes, words):
    assert plan_settings(base).warnings == []
    (warning,) = plan_settings(edited(base, changes)).warnings
    assert words in warning
