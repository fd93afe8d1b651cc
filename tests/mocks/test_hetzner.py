"""What is asked of Hetzner."""

import pulumi
import pytest

from tests.mocks.engine import SERVER, name_in, up
from tests.unit.layouts import HETZNER, edited

FLOATING_IP = "hcloud:index/floatingIp:FloatingIp"
ANYWHERE = ["0.0.0.0/0", "::/0"]


def admitted(done, kind):
    rules = done.registered[f"k3mesh-hetzner-firewall-{kind}"].inputs["rules"]
    return {(rule["protocol"], rule.get("port")): rule["sourceIps"] for rule in rules}


def test_pulumi_never_assigns_the_floating_ip_and_no_balancer_takes_it_along(hetzner):
    (floating,) = hetzner.of_type(FLOATING_IP).values()
    assert "serverId" not in floating.inputs
    assert not hetzner.waits_for(floating) & set(hetzner.of_type(SERVER))
    assert floating.request.name in hetzner.waits_for(hetzner.registered["k3mesh-hetzner-vm-lb-1"])
    assert hetzner.outputs["floatingIp"] == "203.0.113.200"
    assert hetzner.outputs["joinAddress"] == "https://203.0.113.200:6443"


def test_no_edit_replaces_or_powers_off_a_vm(hetzner):
    for server in hetzner.of_type(SERVER).values():
        harmless = {"name", "labels", "firewallIds", "ignoreRemoteFirewallIds", "deleteProtection", "rebuildProtection"}
        assert set(server.inputs) - harmless <= set(server.request.ignoreChanges)
        assert not harmless & set(server.request.ignoreChanges)
        assert not server.request.protect


@pytest.mark.parametrize(
    ("name", "outputs", "words"),
    [
        ("vm-web-2", {"serverType": "cax21"}, "pools.web.type: web-2 exists with type cax21.*add a pool under a new"),
        ("vm-lb-1", {"location": "hel1"}, "pools.lb.location: lb-1 exists with location hel1.*Restore hel1"),
        ("floating-ipv4", {"homeLocation": "ash"}, "floating IP lives in ash"),
    ],
)
def test_a_change_that_cannot_be_made_in_place_is_refused(name, outputs, words):
    with pytest.raises(pulumi.RunError, match=words):
        up(HETZNER, outputs={f"k3mesh-hetzner-{name}": outputs})


def test_firewalls_are_closed_and_come_before_any_ssh(hetzner):
    common = {("tcp", "22"): ["198.51.100.7/32"], ("udp", "51820"): ANYWHERE, ("icmp", None): ANYWHERE}
    assert admitted(hetzner, "nodes") == common
    balancers = admitted(hetzner, "balancers")
    nodes = {f"{node['address']}/32" for node in hetzner.outputs["nodes"].values() if node["role"] != "balancer"}
    assert balancers.pop(("tcp", "6443")) == ["198.51.100.7/32"]
    assert {port: set(sources) for port, sources in admitted(hetzner, "joining").items()} == {("tcp", "6443"): nodes}
    assert "k3mesh-hetzner-firewall-joining" in hetzner.waits_for(hetzner.phases["preflight"])
    assert balancers == common | {("tcp", "80"): ANYWHERE, ("tcp", "443"): ANYWHERE}
    for name, server in hetzner.of_type(SERVER).items():
        firewall = "k3mesh-hetzner-firewall-" + ("balancers" if "-lb-" in name else "nodes")
        assert firewall in map(name_in, server.request.propertyDependencies["firewallIds"].urns)
        assert {name, firewall} <= hetzner.waits_for(hetzner.phases["preflight"])


def test_a_floating_ipv6_and_delete_protection():
    done = up(edited(HETZNER, {"endpoint.ipv6": True, "hetzner.deleteProtection": True}))
    assert done.outputs["sans"][:2] == ["203.0.113.200", "2001:db8:ff::1"]
    protected = {name: resource for name, resource in done.registered.items() if resource.request.protect}
    assert protected == done.of_type(SERVER) | done.of_type(FLOATING_IP)
    assert [resource.inputs["deleteProtection"] for resource in protected.values()] == [True] * 9
