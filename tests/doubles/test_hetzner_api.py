"""The API double's resources and limits, as the official client sees them."""

from contextlib import contextmanager

import pytest
from hcloud import APIException
from hcloud.firewalls import FirewallResource, FirewallResourceLabelSelector, FirewallRule
from hcloud.locations import Location
from hcloud.server_types import ServerType
from hcloud.servers import ServerCreatePublicNetwork

from tests.lab.hetzner import serve_on_loopback
from tests.lab.hetzner.testing import client_of, create_server, finish, key_pair, order_server

FSN1 = Location(name="fsn1")


@pytest.fixture
def api():
    with serve_on_loopback() as api:
        api.set_action_delay(0)
        yield api


@pytest.fixture
def client(api):
    return client_of(api.url, api.token)


@contextmanager
def refused(code):
    with pytest.raises(APIException) as caught:
        yield
    assert caught.value.code == code


def rule(sources=("0.0.0.0/0",), protocol="tcp", port="22"):
    return FirewallRule("in", protocol, list(sources), port)


def test_a_server_runs_at_addresses_that_its_successor_gets(client):
    first = create_server(client, "a", server_type="cax11", labels={"role": "lb"})
    assert (first.status, first.image.architecture, first.location.network_zone) == ("running", "arm", "eu-central")
    assert (first.public_net.ipv4.ip, first.public_net.ipv6.ip) == ("203.0.113.10", "2001:db8:100:10::/64")
    assert create_server(client, "six", public_net=ServerCreatePublicNetwork(enable_ipv4=False)).public_net.ipv4 is None
    finish(first.delete())
    with refused("not_found"):
        first.reload()
    assert create_server(client, "b").public_net.ipv4.ip == "203.0.113.10"


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"name": "taken"}, "uniqueness_error"),
        ({"name": "under_score"}, "invalid_input"),
        ({"server_type": "cx22"}, "invalid_input"),
        ({"server_type": "cpx11", "location": "fsn1"}, "invalid_input"),
        ({"user_data": "é" * (16 * 1024 + 1)}, "invalid_input"),
        ({"labels": {"a": "x" * 64}}, "invalid_input"),
        ({"labels": {"a": "b c"}}, "invalid_input"),
        ({"labels": {"hetzner.cloud/a": "b"}}, "invalid_input"),
        ({"networks": []}, "invalid_input"),
    ],
)
def test_a_bad_order_creates_nothing(api, client, options, code):
    create_server(client, "taken", user_data="x" * 32 * 1024, labels={"example.com/a": "", "b": "x" * 63})
    with refused(code):
        order_server(client, **{"name": "new", **options})
    assert list(api.state()["servers"]) == ["taken"]


def test_lists_are_filtered_and_paged(client):
    for n in range(60):
        order_server(client, f"s{n}", labels={"n": str(n)} | ({"even": ""} if n % 2 == 0 else {}))

    def selected(selector):
        return [server.name for server in client.servers.get_all(label_selector=selector)]

    assert len(client.servers.get_list(per_page=100).servers) == 50
    assert len(selected("n")) == 60
    assert selected("n in (1,2,3),!even") == ["s1", "s3"]
    assert selected("n==4,even") == ["s4"]
    assert len(selected("n!=4,n notin (5,6)")) == 57
    assert client.servers.get_by_name("s59").labels == {"n": "59"}


def test_a_type_changes_only_while_off_and_never_to_a_smaller_disk(client):
    server = create_server(client, "a")
    with refused("server_not_stopped"):
        server.change_type(ServerType(name="cpx32"), upgrade_disk=True)
    finish(server.power_off())
    finish(server.change_type(ServerType(name="cpx32"), upgrade_disk=True))
    server.reload()
    assert (server.status, server.server_type.name, server.primary_disk_size) == ("running", "cpx32", 160)
    finish(server.power_off())
    with refused("invalid_server_type"):
        server.change_type(ServerType(name="cpx22"), upgrade_disk=False)


def test_a_server_is_locked_by_its_actions_and_by_protection(api, client):
    server = create_server(client, "a")
    with refused("invalid_input"):
        server.change_protection(delete=True, rebuild=False)
    finish(server.change_protection(delete=True, rebuild=True))
    with refused("protected"):
        server.delete()
    api.set_action_delay(60)
    with refused("locked"):
        order_server(client, "b").server.delete()


def test_ssh_keys_are_unique_by_name_and_by_fingerprint(client):
    _, public = key_pair()
    client.ssh_keys.create("a", public)
    for name, key in [("a", key_pair()[1]), ("b", f"{public} another comment")]:
        with refused("uniqueness_error"):
            client.ssh_keys.create(name, key)
    with refused("invalid_input"):
        client.ssh_keys.create("c", "ssh-ed25519 nonsense")


def test_placement_group_limits(client):
    groups = [client.placement_groups.create(f"g{n}", "spread").placement_group for n in range(50)]
    with refused("resource_limit_exceeded"):
        client.placement_groups.create("one-more", "spread")
    for n in range(10):
        order_server(client, f"s{n}", placement_group=groups[0])
    with refused("placement_error"):
        order_server(client, "eleventh", placement_group=groups[0])
    with refused("server_not_stopped"):
        create_server(client, "running").add_to_placement_group(groups[1])


def test_firewall_rule_limits(client):
    addresses = [f"192.0.2.{n}/32" for n in range(101)]
    firewall = client.firewalls.create("f", [rule()] * 50).firewall
    finish(*firewall.set_rules([rule(addresses[:100])] * 5))
    for rules, code in [
        ([rule()] * 51, "invalid_input"),
        ([rule(addresses)], "invalid_input"),
        ([rule(addresses[:100])] * 6, "resource_limit_exceeded"),
        ([rule([])], "invalid_input"),
        ([rule(["192.0.2.1/24"])], "invalid_input"),
        ([rule(protocol="vrrp", port=None)], "invalid_input"),
        ([rule(protocol="icmp")], "invalid_input"),
        ([rule(port=None)], "invalid_input"),
    ]:
        with refused(code):
            firewall.set_rules(rules)
    assert len(client.firewalls.get_by_name("f").rules) == 5


def test_five_firewalls_a_server_and_selectors_count(client):
    selector = [FirewallResource("label_selector", label_selector=FirewallResourceLabelSelector("cluster=a"))]
    selecting = client.firewalls.create("selecting", resources=selector)
    finish(*selecting.actions)
    firewalls = [client.firewalls.create(f"f{n}").firewall for n in range(5)]
    with refused("resource_limit_exceeded"):
        order_server(client, "a", labels={"cluster": "a"}, firewalls=firewalls)
    server = create_server(client, "a", labels={"cluster": "a"}, firewalls=firewalls[:4])
    assert len(server.public_net.firewalls) == 5
    target = [FirewallResource("server", server=server)]
    with refused("resource_limit_exceeded"):
        firewalls[4].apply_to_resources(target)
    with refused("firewall_managed_by_label_selector"):
        selecting.firewall.remove_from_resources(target)
    with refused("resource_in_use"):
        firewalls[0].delete()
    finish(*firewalls[0].remove_from_resources(target))
    assert firewalls[0].delete()


@pytest.mark.parametrize(("family", "address"), [("ipv4", "203.0.113.240"), ("ipv6", "2001:db8:100:240::/64")])
def test_a_floating_ip_moves_within_its_zone(api, client, family, address):
    ip = client.floating_ips.create(family, home_location=FSN1).floating_ip
    assert ip.ip == address
    first, second = create_server(client, "a"), create_server(client, "b", location="hel1")
    finish(ip.assign(first))
    finish(ip.assign(second))
    assert api.holder(address) == "b"
    with refused("floating_ip_assigned"):
        ip.assign(second)
    with refused("invalid_input"):
        ip.assign(create_server(client, "far", location="sin"))
    with refused("must_be_unassigned"):
        ip.delete()
    finish(second.delete())
    assert api.holder(address) is None
    finish(ip.change_protection(delete=True))
    with refused("protected"):
        ip.delete()


def test_a_floating_ip_stays_put_and_locked_during_the_delay(api, client):
    first, second = create_server(client, "a"), create_server(client, "b")
    answer = client.floating_ips.create("ipv4", name="ip", server=first)
    finish(answer.action)
    api.set_assignment_delay(60)
    assert answer.floating_ip.assign(second).status == "running"
    with refused("locked"):
        answer.floating_ip.assign(second)
    assert api.holder("ip") == "a"


def test_a_type_sells_out_in_one_location(api, client):
    api.sell_out("cpx22", "fsn1", after=1)
    create_server(client, "last")
    with refused("resource_unavailable"):
        order_server(client, "late")
    stock = {entry.location.name: entry.available for entry in client.server_types.get_by_name("cpx22").locations}
    assert stock == {"fsn1": False, "nbg1": True, "hel1": True, "sin": True}
    api.restock("cpx22", "fsn1")
    assert create_server(client, "late").status == "running"
