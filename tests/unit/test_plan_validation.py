"""Allow-lists, placement, backup targets and Traefik's values that cannot work, or might not."""

import re

import pytest

from k3mesh.plan import plan_settings
from k3mesh.plan.network.dialling import dialling
from k3mesh.plan.standalone import plan_standalone
from k3mesh.render.wireguard import tunnel
from k3mesh.spec.mesh import read_mesh_spec
from tests.unit.layouts import HETZNER, SEGMENT, deployed, edited, hosts, problems_of, vms

LAN = SEGMENT | {
    "adminCidrs": ["192.168.1.0/24"],
    "endpoint": {"vip": "192.168.1.100/24"},
    "pools": {
        "lb": hosts("balancer", lb_1="192.168.1.11", lb_2="192.168.1.12"),
        "server": hosts("server", server_1="192.168.1.21", server_2="192.168.1.22", server_3="192.168.1.23"),
    },
}
BACKED_UP = edited(HETZNER, {"backups.s3.bucket": "snapshots"})
OLDER = HETZNER | {"version": "v1.34.8+k3s1"}
HOME = {"pools.home": hosts("agent", nuc_1="10.0.0.5", nuc_2="10.0.0.6")}
VALUES = "ingress.values"
RESOLVERS = f"{VALUES}.certificatesResolvers"
MESH = {
    "hosts": {"lb-1": "192.0.2.11", "lb-2": "192.0.2.12", "db-1": "192.0.2.21"},
    "balancers": ["lb-1", "lb-2"],
    "endpoint": {"vip": "192.0.2.100/24"},
    "ports": {"sql": {"port": 5432, "backends": ["db-1"], "allowCidrs": "203.0.113.0/24"}},
}

# The cluster, the key, its value, and words of the answer at that key.
REFUSED = [
    *(
        (HETZNER, "adminCidrs", cidrs, "holds no public IPv4 range")
        for cidrs in ("2001:db8::/32", "::/0", "192.168.1.0/24", "100.64.0.7, 2001:db8::1", "127.0.0.1", "0.0.0.0")
    ),
    (BACKED_UP, "backups.s3.endpoint", "https://s3.example.com/snapshots", "holds a path"),
    (BACKED_UP, "backups.s3.endpoint", "s3.example.com:9000/snapshots/", "holds a path"),
    (BACKED_UP, "backups.s3.endpoint", "s3://snapshots", "a bucket's URL"),
    (BACKED_UP, "backups.s3.endpoint", "file:///var/backups", "a bucket's URL or a path"),
    (BACKED_UP, "backups.s3.endpoint", "https://key:hunter2@s3.example.com", "s3SecretKey"),
    (BACKED_UP, "backups.s3.endpoint", "s3.example.com:90000", "not a host"),
    (BACKED_UP, "backups.s3.endpoint", "s3.example.com?region=eu", "not a host"),
    (BACKED_UP, "backups.s3.endpoint", "", "not a host"),
    (BACKED_UP, "backups.s3.bucket", "s3://snapshots", "bare name"),
    (BACKED_UP, "backups.s3.bucket", "snapshots/prod", "a path in folder"),
    (BACKED_UP, "backups.s3.bucket", "arn:aws:s3:::snapshots", "bare name"),
    (BACKED_UP, "backups.s3.region", "https://s3.example.com", "not a region"),
    (HETZNER, RESOLVERS, {"ca": {"acme": {"httpChallenge": {"entryPoint": "web"}}}}, "Use cert-manager"),
    (HETZNER, f"{VALUES}.certResolvers", {"ca": {"email": "a@example.com"}}, "Use cert-manager"),
    (OLDER, f"{VALUES}.additionalArguments", ["--certificatesresolvers.ca.acme.email=a"], "Use cert-manager"),
    (HETZNER, f"{VALUES}.additionalArguments", ["--ping=false"], "health check"),
    (HETZNER, f"{VALUES}.additionalArguments", "--log.level=INFO", "must be a list"),
    (HETZNER, f"{VALUES}.image.tag", "latest", "Pin a version"),
    (HETZNER, f"{VALUES}.namespaceOverride", "traefik", "hides Traefik's pods"),
    (HETZNER, f"{VALUES}.autoscaling", {"enabled": True}, "cannot scale a DaemonSet"),
    (OLDER, f"{VALUES}.ports.web.redirectTo", {"port": "websecure"}, "Set redirections.entryPoint"),
    (HETZNER, f"{VALUES}.ports.web.redirections", {"entryPoint": {}}, "under ports.web.http"),
    (HETZNER, f"{VALUES}.ports.websecure.protocol", "UDP", "must be TCP"),
    (HETZNER, f"{VALUES}.ports.web.hostIP", "127.0.0.1", "shuts out the balancers"),
    (HETZNER, f"{VALUES}.ports.metrics.hostPort", 443, "taken by the entry point websecure"),
]

# The cluster, the edits, and the start and further words of the one warning.
DOUBTED = [
    (SEGMENT, {"adminCidrs": "2001:db8::/32"}, "adminCidrs: holds no IPv4 range", "only the cluster's own hosts"),
    (SEGMENT, {"endpoint.vip": "2001:db8::100/64"}, "adminCidrs: holds no IPv6 range", "Add one."),
    (SEGMENT, {"adminCidrs": "0.0.0.0"}, "adminCidrs: 0.0.0.0/32 admits nobody", "write 0.0.0.0/0"),
    (LAN, {"adminCidrs": "198.51.100.7"}, "adminCidrs: holds only public ranges", "192.168.1.100 is private"),
    (HETZNER, {"ingress.allowCidrs": "2001:db8::/32"}, "ingress.allowCidrs: holds no IPv4", "endpoint.ipv6: true"),
    (HETZNER, {"ingress.allowCidrs": "10.0.0.0/8"}, "ingress.allowCidrs: holds only private", "admins and nodes"),
    (HETZNER, {"forward.db": {"port": 5432, "allowCidrs": "127.0.0.1"}}, "forward.db.allowCidrs", "admits nobody"),
    (HETZNER, {"pools.server.count": 2, "pools.us": vms("server", 1, "ash")}, "pools: ", "network zones"),
    (HETZNER, {"pools.server.count": 2, "pools.fi": vms("server", 1, "hel1")}, "pools: ", "1,000 km apart: fsn1, hel1"),
    (HETZNER, {"pools.server.count": 2, "pools.own": hosts("server", a="192.0.2.9")}, "pools: ", "existing hosts"),
    (SEGMENT, {"pools.server.site": "a", "pools.server.hosts.server-3.site": "b"}, "pools: ", "different sites"),
    (HETZNER, HOME, "pools.home.hosts: Hetzner's VMs cannot dial", "nuc-1 (10.0.0.5), nuc-2 (10.0.0.6)"),
    (SEGMENT, HOME, "pools.home.hosts: hosts with public addresses", "nat: true"),
    (LAN, {"pools.server.taints": "a=b:NoSchedule", "ingress": False}, "pools: ", "no node can run CoreDNS"),
    (
        LAN,
        {"pools.server.taints": "node-role.kubernetes.io/control-plane:NoExecute", "ingress": "own"},
        "pools: ",
        "no node can run CoreDNS",
    ),
    (SEGMENT, {"network.port": 443}, "network.port: 443 is under 1024", "next boot"),
    *(
        (BACKED_UP, {"backups.s3.bucket": name}, "backups.s3.bucket", "not a bucket's name")
        for name in ("ab", "my backups", "a..b", "192.0.2.9", "backups-", "n" * 64)
    ),
    (BACKED_UP, {"backups.s3.endpoint": "s3://s3.example.com"}, "backups.s3.endpoint", "will use HTTPS"),
    (BACKED_UP, {"backups.s3.endpoint": "http://localhost:9000"}, "backups.s3.endpoint", "each server itself"),
    (BACKED_UP, {"backups.s3.endpoint": "snapshots.s3.example.com"}, "backups.s3.endpoint", "the bucket's name"),
    (BACKED_UP, {"backups.s3.folder": "s3://snapshots/prod"}, "backups.s3.folder", "Give a prefix"),
    (HETZNER, {f"{RESOLVERS}.ca.acme.dnsChallenge.provider": "hetzner"}, RESOLVERS, "rate limit"),
    (HETZNER, {f"{RESOLVERS}.ca.acme.tlsChallenge": True, "pools.web.count": 1}, RESOLVERS, "rate limit"),
    (OLDER, {f"{VALUES}.resource": {}}, f"{VALUES}.resource", "Did you mean resources?"),
    (HETZNER, {f"{VALUES}.deployment.replicas": 3}, f"{VALUES}.deployment.replicas", "no effect"),
    (HETZNER, {f"{VALUES}.persistence.enabled": True}, f"{VALUES}.persistence", "only one node can mount"),
    (HETZNER, {f"{VALUES}.additionalArguments": ["--entryPoints.web.address=:81"]}, VALUES, "balancers depend on"),
]

FINE = [
    (LAN, {}),
    (LAN, {"pools.server.taints": "CriticalAddonsOnly=true:NoExecute", "ingress": False}),
    (LAN, {"pools.server.taints": "a=b:NoSchedule", "ingress": False, "k3s.disable": "coredns"}),
    (HETZNER, {"adminCidrs": ["10.0.0.0/8", "2001:db8::/32", "198.51.100.7"]}),
    (HETZNER, {"ingress.allowCidrs": "2001:db8::/32", "endpoint.ipv6": True}),
    (SEGMENT, {"adminCidrs": "10.0.0.0/8", "ingress.allowCidrs": "192.168.0.0/16"}),
    (HETZNER, {"pools.server.count": 2, "pools.b": vms("server", 1, "nbg1"), "pools.web.location": "sin"}),
    (HETZNER, HOME | {"pools.home.nat": True, "pools.home.site": "home", "ingress.pools": "web"}),
    (SEGMENT, HOME | {f"pools.{pool}.site": "campus" for pool in ("lb", "server", "agent", "home")}),
    (SEGMENT, {"network.port": 1024}),
    *(
        (BACKED_UP, {"backups.s3.endpoint": endpoint})
        for endpoint in ("s3.example.com", "https://s3.example.com/", "http://[2001:db8::9]:9000", "minio:9000")
    ),
    (BACKED_UP, {"backups.s3": {"bucket": "Old_Style.backups", "region": "auto", "folder": "k3s/prod"}}),
    (OLDER, {f"{VALUES}.ports.web.redirections.entryPoint.to": "websecure", f"{VALUES}.globalArguments": []}),
    (HETZNER, {f"{VALUES}.ports.quic": {"port": 8444, "hostPort": 443, "protocol": "UDP"}}),
    (HETZNER, {f"{RESOLVERS}.ts.tailscale": {}, f"{VALUES}.logs.access.enabled": True}),
]


@pytest.mark.parametrize(("base", "path", "value", "words"), REFUSED, ids=[case[1] for case in REFUSED])
def test_what_can_never_work_is_the_only_problem(base, path, value, words):
    problems = problems_of(edited(base, {path: value}))
    assert list(problems) == [path]
    assert words in problems[path]
    assert "hunter2" not in problems[path]


@pytest.mark.parametrize(("base", "edits", "start", "words"), DOUBTED, ids=[case[3] for case in DOUBTED])
def test_what_might_work_gets_one_warning(base, edits, start, words):
    (warning,) = plan_settings(edited(base, edits)).warnings
    assert warning.startswith(start)
    assert words in warning


@pytest.mark.parametrize(("base", "edits"), FINE)
def test_what_works_gets_no_warning(base, edits):
    assert plan_settings(edited(base, edits)).warnings == []


def test_an_unreadable_range_is_not_also_reported_as_lacking():
    assert list(problems_of(HETZNER | {"adminCidrs": ["198.51.100.777", "2001:db8::/32"]})) == ["adminCidrs[0]"]


def test_a_private_host_keeps_its_paths_to_vms_open():
    plan = deployed(edited(HETZNER, HOME))

    def peers(name):
        members = plan.mesh.members
        text = tunnel(name, plan.mesh, members, plan.paths, dict.fromkeys(members, "key")).files[0].content
        return dict(re.findall(r"^# (\S+)\n\[Peer\]\n(.*?)(?:\n\n|\Z)", text, re.S | re.M))

    assert {peer for peer, text in peers("nuc-1").items() if "PersistentKeepalive" in text} == set(plan.hetzner.vms)
    assert "Endpoint = 10.0.0.6:51820" in peers("nuc-1")["nuc-2"]
    assert {peer for peer, text in peers("server-1").items() if "Endpoint" not in text} == {"nuc-1", "nuc-2"}
    assert [group.awaits for group in dialling(plan)] == [["nuc-1", "nuc-2"], []]


@pytest.mark.parametrize(
    ("edits", "start"),
    [
        ({"ports.sql.allowCidrs": []}, "ports.sql.allowCidrs: is empty"),
        ({"ports.sql.allowCidrs": "::/0"}, "ports.sql.allowCidrs: holds no IPv4 range"),
        ({"ports.sql.allowCidrs": "0.0.0.0"}, "ports.sql.allowCidrs: 0.0.0.0/32 admits nobody"),
        ({"network.port": 53}, "network.port: 53 is under 1024"),
        ({"hosts.db-1": "10.0.0.5"}, "hosts: hosts with public addresses may be unable to dial"),
    ],
)
def test_a_mesh_of_its_own_gets_the_same_warnings(edits, start):
    assert list(plan_standalone(read_mesh_spec(MESH)).warnings()) == []
    (warning,) = plan_standalone(read_mesh_spec(edited(MESH, edits))).warnings()
    assert warning.startswith(start)
