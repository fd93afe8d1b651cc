"""Clusters without a balancer pool: who carries the endpoint, and what follows from that."""

import json

import pytest

from k3mesh.plan import plan_settings
from k3mesh.plan.network.other_balancer import wanted_ports
from k3mesh.plan.network.stacking import listener
from k3mesh.plan.roster import assumed_roster
from k3mesh.render.desired import DesiredState
from tests.unit.layouts import (
    HETZNER_THREE,
    MOVED,
    REMOVED,
    SEGMENT,
    SINGLE,
    THEIRS,
    THREE,
    deployed,
    edited,
    hosts,
    problems_of,
    vms,
)
from tests.unit.test_forecast import foresee, told

SERVERS = ["server-1", "server-2", "server-3"]
UDP = {"port": 53, "protocol": "udp"}
DB = {"port": 5432, "allowCidrs": "203.0.113.77"}
PORT_RANGE = "net.ipv4.ip_local_port_range"


def files(written, name):
    plan = deployed(written)
    services = DesiredState(assumed_roster(plan.mesh), plan.mesh, plan.balancers).services(name)
    return {file.path.rpartition("/")[2]: file.content for service in services for file in service.files}


@pytest.mark.parametrize(
    ("written", "address", "balancers", "elects"),
    [
        (THREE, "192.0.2.100", SERVERS, True),
        (HETZNER_THREE, "203.0.113.200", SERVERS, True),
        (MOVED, "198.18.0.7", SERVERS, True),
        (SINGLE, "192.0.2.21", SERVERS[:1], False),
        (edited(HETZNER_THREE, {"pools.server.count": 1}), "203.0.113.200", SERVERS[:1], False),
        (THEIRS, "192.0.2.50", [], False),
    ],
)
def test_each_shape_has_one_address(written, address, balancers, elects):
    plan = deployed(written)
    assert (plan.endpoint.url, plan.k3s.nodes["server-1"].flags["tls-san"]) == (f"https://{address}:6443", [address])
    assert (plan.ingress.address, list(plan.balancers.balancers)) == (address, balancers)
    assert ("keepalived.conf" in files(written, "server-1")) == elects


@pytest.mark.parametrize(
    ("written", "changes", "path", "words"),
    [
        (
            THREE,
            {"endpoint": REMOVED},
            "endpoint",
            "Set vip to a free one on their segment, like 192.0.2.100/24; or add",
        ),
        (THREE, {"endpoint.address": "192.0.2.50"}, "endpoint.vip", "no effect beside endpoint.address"),
        (SEGMENT, {"endpoint": {"address": "192.0.2.50"}}, "endpoint.address", "the pool lb would do nothing"),
        (THEIRS, {"endpoint.address": "https://k8s.example.com"}, "endpoint.address", "no scheme"),
        (THEIRS, {"endpoint.address": "127.0.0.1"}, "endpoint.address", "cannot be reached"),
        (THREE, {"endpoint.balancerCidrs": "10.0.0.0/8"}, "endpoint.balancerCidrs", "without endpoint.address"),
        (MOVED, {"endpoint.vip": REMOVED}, "endpoint.vip", "the address that moveCommand moves"),
        (MOVED, {"endpoint.virtualMac": True}, "endpoint.virtualMac", "in place of VRRP"),
        (HETZNER_THREE, {"endpoint.moveCommand": "true"}, "endpoint.moveCommand", "floating IP is created"),
        (HETZNER_THREE, {"pools.server.location": "fsn1 ash"}, "pools.server.location", "one network zone"),
        (THREE, {"pools.more": vms("server", 2)}, "pools.server.hosts.server-1", "Add a pool with role: balancer"),
        (SINGLE, {"endpoint.interface": "eth0"}, "endpoint.interface", "without vip"),
        (SINGLE, {"pools.server.hosts.server-1": "my_box"}, "pools.server.hosts.server-1.address", "IP address"),
        (SINGLE, {"forward.git": 22}, "forward.git.port", "SSH on server-1"),
        (HETZNER_THREE, {"forward.git": 22}, "forward.git.port", "SSH on"),
        (THREE, {"forward.app": 80 + 4507}, "forward.app.port", "redirected to 61080, which port 80 needs"),
        (THREE, {"forward.app": {"port": 9, "targetPort": 61009}}, "forward.app.port", "another service needs"),
        (THREE, {"forward.dns": UDP | {"port": 51820}}, "forward.dns.port", "taken by WireGuard"),
        (THREE, {"forward.dns": UDP | {"targetPort": 8472}}, "forward.dns.targetPort", "the pod network"),
        (THREE, {"forward.dns": UDP | {"proxyProtocol": True}}, "forward.dns.proxyProtocol", "TCP only"),
        (THREE, {"forward": {"a": UDP, "b": UDP}}, "forward.b.port", "taken by forward.a"),
        (THREE, {"setup.sysctl": {PORT_RANGE: "1024 65535"}}, f"setup.sysctl.{PORT_RANGE}", "End it at 60999"),
        (THEIRS, {"endpoint.address": "localhost"}, "endpoint.address", "cannot be reached"),
        (THEIRS, {"endpoint.address": "10.43.0.5"}, "network.serviceCidr", "overlaps endpoint.address"),
        (THEIRS, {"forward.git": 22}, "forward.git.targetPort", "where SSH on server-3 has it"),
        (THEIRS, {"forward.etcd": 2379}, "forward.etcd.targetPort", "where k3s has it"),
        (THEIRS, {"forward": {"a": DB, "b": {"port": 9, "targetPort": 5432}}}, "forward.b.targetPort", "other allow"),
    ],
)
def test_a_mistake_names_its_key_and_fix(written, changes, path, words):
    ((found, text),) = problems_of(edited(written, changes)).items()
    assert (found, words in text) == (path, True), text


def test_one_port_may_be_forwarded_for_both_protocols():
    rendered = files(SEGMENT | {"forward": {"dns": 53, "dns-udp": UDP | {"allowCidrs": "203.0.113.0/24"}}}, "lb-1")
    assert "bind 0.0.0.0:53\n" in rendered["haproxy.cfg"]
    assert [port["port"] for port in json.loads(rendered["udp-proxy.json"])["ports"]] == [53]
    assert ("udp dport 53 drop" in rendered["firewall.nft"], "tcp dport 53" in rendered["firewall.nft"]) == (
        True,
        False,
    )


def test_haproxy_gets_the_endpoints_ports_and_no_outsider_gets_haproxys():
    rendered = files(THREE, "server-1")
    for port in (80, 443, 6443):
        assert f"bind 0.0.0.0:{listener(port)}\n" in rendered["haproxy.cfg"]
        assert f"ip daddr 192.0.2.100 tcp dport {port} dnat to :{listener(port)}\n" in rendered["firewall.nft"]
        assert f"tcp dport {listener(port)} drop" in rendered["firewall.nft"]


@pytest.mark.parametrize("endpoint", [{}, {"address": "198.51.100.50"}])
def test_a_vm_closes_the_ports_that_hetzner_opens_for_others(endpoint):
    forward = {"db": DB | {"pools": "db"}, "dns": UDP | {"pools": "db"}}
    written = edited(HETZNER_THREE, {"endpoint": endpoint, "pools.db": vms("agent", 1), "forward": forward})
    own_address = files(written, "server-1")["firewall.nft"].partition("chain to_this_host")[2].partition("chain")[0]
    assert ("tcp dport 5432 drop" in own_address, "udp dport 53 drop" in own_address) == (True, True)


def test_sshd_keeps_a_port_that_the_plan_does_not_know_of():
    assert files(SINGLE, "server-1")["firewall.nft"].count("tcp dport 22 return") == 2
    assert "tcp dport 22 return" not in files(THREE, "server-1")["firewall.nft"]


def test_a_node_that_cannot_use_the_endpoint_joins_at_a_server():
    plan = plan_settings(edited(THREE, {"pools.far": hosts("agent", far={"address": "192.168.1.2", "nat": True})}))
    assert plan.k3s.nodes["far"].join_urls == tuple(
        f"https://{plan.k3s.nodes[name].mesh_address}:6443" for name in SERVERS
    )


def test_the_token_on_servers_is_warned_of():
    (warning,) = plan_settings(HETZNER_THREE).warnings
    assert "token is on machines that run pods" in warning


def test_someone_elses_balancer_is_told_its_ports_and_admitted_to_them():
    written = edited(THEIRS, {"endpoint.balancerCidrs": "10.9.0.0/24", "endpoint.port": 443, "ingress": False})
    (api,) = wanted_ports(plan_settings(written))
    assert (api.port, api.backend_port, list(api.backends.values())) == (
        443,
        6443,
        [f"192.0.2.2{n}" for n in (1, 2, 3)],
    )
    assert "tcp dport 6443 ip saddr { 10.9.0.0/24, " in files(written, "server-1")["firewall.nft"]
    assert "haproxy.cfg" not in files(written, "server-1")


@pytest.mark.parametrize(("address", "trusted"), [("192.0.2.50", ["192.0.2.50/32"]), ("k8s.example.com", [])])
def test_its_proxy_header_is_asked_for_only_if_it_would_be_believed(address, trusted):
    plan = plan_settings(edited(THEIRS, {"endpoint.address": address}))
    assert plan.ingress.trusted_cidrs == trusted
    assert [port.proxy_protocol for port in wanted_ports(plan)] == [False, bool(trusted), bool(trusted)]


def test_a_further_server_restarts_no_k3s():
    steps = told(foresee(edited(HETZNER_THREE, {"pools.server.count": 1}), {"pools.server.count": 3}))
    assert [step for step in steps if " k3s " in step] == ["join k3s server-2 2/2", "join k3s server-3 3/3"]


def test_the_forecast_moves_the_balancers_off_the_servers_and_back():
    servers, pool = " ".join(SERVERS), SEGMENT["pools"]["lb"]
    there = told(foresee(THREE, {"pools.lb": pool}))
    back = told(foresee(edited(THREE, {"pools.lb": pool}), {"pools.lb": REMOVED}))
    assert there.index("join haproxy, keepalived lb-1 lb-2") < there.index(f"stop haproxy {servers}")
    assert back.index(f"start haproxy {servers}") < back.index("remove haproxy, keepalived lb-1 lb-2")
