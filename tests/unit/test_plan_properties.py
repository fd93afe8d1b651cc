"""What holds for every layout that is accepted."""

import random
import re
from collections import Counter
from ipaddress import ip_address, ip_network
from itertools import permutations
from urllib.parse import urlsplit

import pytest
import yaml

from k3mesh.plan import plan_settings
from k3mesh.plan.flag_table import FLAGS
from k3mesh.render.k3s import k3s_service
from k3mesh.render.wireguard import tunnel
from k3mesh.spec import Refusal
from tests.unit.layouts import HETZNER, REMOVED, SEGMENT, deployed, edited, hosts, problems_of, vms


def random_host(dice, number, central):
    v4, v6 = dice.choice([f"192.0.2.{number}", f"192.168.1.{number}"]), f"2001:db8:1::{number}"
    addresses = [[v4, v6]] * (8 if central else 1) + [v4, v6, f"host-{number}.example.com"]
    host = {"address": dice.choice(addresses), "nat": dice.random() < (0.1 if central else 0.5)}
    if site := dice.choice([None, "north", "south"]):
        host |= {"site": site, "siteAddress": dice.choice([None, f"172.16.0.{number}"])}
    return host


def random_layout(dice):
    pools, numbers = {}, iter(range(1, 99))
    for name, role in {"lb": "balancer", "cp": "server", "web": "agent", "edge": "agent", "far": "agent"}.items():
        count = dice.randint(1, 3)
        listed = {f"{name}_{n}x": random_host(dice, next(numbers), role != "agent") for n in range(count)}
        pools[name] = vms(role, count) if dice.random() < 0.35 else hosts(role, **listed)
    endpoint = {"port": dice.choice([443, 6443]), "dnsNames": dice.choice([[], ["k8s.example.com"]])}
    if "hosts" in pools["lb"]:
        endpoint["vip"] = dice.choice(["192.0.2.100/24", "192.168.1.100", "2001:db8:1::100/64"])
    else:
        endpoint["ipv6"] = dice.random() < 0.5
    flags = dice.choice([{}, {"disable": "traefik", "kubelet-arg": "max-pods=200", "etcd-s3-timeout": "5m", "v": 2}])
    offline = dice.choice([[], ["lb-0x"], ["cp-1"]])
    return HETZNER | {"pools": pools, "endpoint": endpoint, "k3s": flags, "offline": offline}


@pytest.fixture(scope="module")
def accepted():
    dice, found = random.Random(1), []
    for _ in range(1000):
        try:
            found.append((written := random_layout(dice), deployed(written)))
        except Refusal:
            continue
        if len(found) == 60:
            return found
    pytest.fail(f"only {len(found)} layouts were accepted")


def config_of(plan, name):
    return yaml.load(k3s_service(plan.k3s, name, {}, {}).files[0].content, yaml.CSafeLoader)


def addresses_of(written):
    return {name: member.mesh_address for name, member in plan_settings(written).mesh.members.items()}


def test_every_url_is_in_every_servers_certificate(accepted):
    for _, plan in accepted:
        assert all(node.join_urls for node in plan.k3s.nodes.values())
        urls = {plan.endpoint.url, *(url for node in plan.k3s.nodes.values() for url in node.join_urls)}
        assert {urlsplit(url).port for url in urls} == {plan.balancers.frontends[0].port}
        for server in plan.k3s.named("server"):
            assert {urlsplit(url).hostname for url in urls} <= set(config_of(plan, server)["tls-san"])


def test_nodes_advertise_only_their_mesh_address_with_flags_of_their_role(accepted):
    for _, plan in accepted:
        for name, node in plan.k3s.nodes.items():
            config, own = config_of(plan, name), plan.mesh.members[name].mesh_address
            assert own not in plan.endpoint.addresses
            assert config["node-ip"] == [own]
            assert config.get("advertise-address") == (own if node.role == "server" else None)
            assert set(config) <= set(FLAGS[node.role]) - {"cluster-init", "node-external-ip"}


def test_a_node_joins_through_the_mesh_or_from_an_admitted_address_of_the_right_family(accepted):
    ways = set()
    for _, plan in accepted:
        admitted = [ip_network(cidr) for cidr in plan.mesh.profiles["balancer"].limited_tcp[plan.endpoint.port]]
        for node in (node for node in plan.nodes if node.role != "balancer"):
            for target in (ip_address(urlsplit(url).hostname) for url in plan.k3s.nodes[node.name].join_urls):
                ways.add(way := "mesh" if str(target) in plan.balancers.balancers.values() else target.version)
                own = [ip for ip in node.own_ips if ip.version == target.version]
                assert way == "mesh" or any(ip in network for ip in own for network in admitted)
    assert ways == {"mesh", 4, 6}


def test_paths_are_symmetric_and_never_relayed_to_a_server(accepted):
    relayed = 0
    for _, plan in accepted:
        paths, members = plan.paths, plan.mesh.members
        routes = {name: paths.routes(name) for name in members}
        for one, other in permutations(members, 2):
            hop = routes[one][other]
            assert (hop == other) == bool(paths.dial(one, other) or paths.dial(other, one))
            if hop != other:
                relayed += 1
                assert "server" not in (members[one].role, members[other].role)
                assert routes[other][one] == routes[one][hop] == routes[other][hop] == hop
                assert not members[hop].offline
    assert relayed > 100


def test_wireguard_carries_each_peer_exactly_once_by_its_next_hop(accepted):
    for _, plan in accepted:
        members = plan.mesh.members
        for name in members:
            text = tunnel(name, plan.mesh, members, plan.paths, {peer: peer for peer in members}).files[0].content
            peers = re.findall(r"PublicKey = (.*)\nAllowedIPs = (.*)", text)
            carried = [(cidr, key) for key, cidrs in peers for cidr in cidrs.split(", ")]
            routes = plan.paths.routes(name).items()
            assert sorted(carried) == sorted((f"{members[peer].mesh_address}/32", hop) for peer, hop in routes)
            assert text.count("Keepalive") == sum(not plan.paths.dial(key, name) for key, _ in peers)


def test_no_edit_moves_another_nodes_address(accepted):
    for written, plan in accepted[:25]:
        before = {name: member.mesh_address for name, member in plan.mesh.members.items()}
        backwards = {
            name: pool | ({"hosts": dict(reversed(pool["hosts"].items()))} if "hosts" in pool else {})
            for name, pool in reversed(written["pools"].items())
        }
        assert addresses_of(written | {"pools": backwards}) == before
        after = addresses_of(edited(written, {"pools.edge": REMOVED, "pools.aaa": vms("agent", 4)}))
        assert {name: ip for name, ip in after.items() if name in before} == {
            name: ip for name, ip in before.items() if not name.startswith("edge")
        }


def test_mesh_addresses_never_change_since_deployed_hosts_hold_them():
    others = {"pools.own": hosts("agent", nuc="192.0.2.9"), "pools.db": vms("agent", 1) | {"meshBlock": 7}}
    assert addresses_of(edited(HETZNER, others)) == {
        "db-1": "10.44.7.1",
        "lb-1": "10.44.31.166",
        "lb-2": "10.44.31.167",
        "nuc": "10.44.107.20",
        "server-1": "10.44.6.235",
        "server-2": "10.44.6.236",
        "server-3": "10.44.6.237",
        "web-1": "10.44.153.17",
        "web-2": "10.44.153.18",
    }


def test_following_the_cures_ends_every_collision():
    cured = Counter()
    for seed in range(25):
        dice = random.Random(seed)
        pools = {f"pools.p{dice.randrange(999)}": vms("agent", dice.randint(1, 6)) for _ in range(6)}
        pools["pools.own"] = hosts("agent", **{f"h{dice.randrange(999)}x": f"192.0.2.{n}" for n in range(40, 64)})
        written = edited(SEGMENT, pools | {"network.meshCidr": "10.44.0.0/25"})
        fixes = {}
        for path, text in problems_of(written).items():
            key, fixes[path] = re.search(r"Set (meshAddress|meshBlock): (\S+) here", text).groups()
            cured[key] += 1
        addresses = addresses_of(edited(written, fixes))
        assert len(set(addresses.values())) == len(addresses)
    assert min(cured["meshAddress"], cured["meshBlock"]) > 10


def test_a_collision_without_room_asks_for_a_wider_range():
    written = edited(HETZNER, {"network.meshCidr": "10.44.0.0/28", "pools.web.count": 8})
    assert "widen network.meshCidr" in str(problems_of(written))


@pytest.mark.parametrize(("agents", "admins", "open_api"), [(495, 200, True), (495, 1, True), (150, 101, False)])
def test_hetzners_limits_hold(agents, admins, open_api):
    cidrs = [f"198.19.{number}.1/32" for number in range(admins)]
    plan = deployed(
        edited(HETZNER, {"pools.web.count": agents, "adminCidrs": cidrs, "network.podCidr": "10.48.0.0/14"})
    )
    for rules in (plan.hetzner.node_rules(), plan.hetzner.balancer_rules(plan.api_sources)):
        assert len(rules) <= 50
        assert max(len(rule.sources) for rule in rules) <= 100
        assert sum(len(rule.sources) for rule in rules) <= 500
        assert [source for rule in rules if rule.port == "22" for source in rule.sources] == cidrs
    assert any("0.0.0.0/0" in rule.sources for rule in rules if rule.port == "6443") == open_api
    assert len(plan.mesh.profiles["balancer"].limited_tcp[6443]) == agents + 3 + admins
    groups = Counter(vm.placement_group for vm in plan.hetzner.vms.values())
    loose = groups.pop(None, 0)
    assert len(groups) <= 50
    assert max(groups.values()) == 10
    assert (groups["lb-1"], groups["server-1"], loose) == (2, 3, 15 if agents == 495 else 0)
