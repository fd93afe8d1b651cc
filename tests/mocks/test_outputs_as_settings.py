"""Settings that are other resources' outputs, and the secrets of `setup`."""

import pulumi
import pytest

from k3mesh import Cluster, Credentials
from tests.mocks.engine import HCLOUD_TOKEN, run, up
from tests.unit.layouts import HETZNER, HETZNER_THREE, THEIRS, THREE, edited


def with_outputs(written, values, **credentials):
    def program():
        later = {
            path: value() if callable(value) else pulumi.Output.from_input(value) for path, value in values.items()
        }
        return Cluster("k3mesh", edited(written, later), credentials=Credentials(**credentials)).outputs()

    return run(program)


def test_a_vip_and_a_bucket():
    stack = with_outputs(
        THREE, {"endpoint.vip": "192.0.2.77/24", "backups.s3.bucket": "later"}, s3_access_key="a", s3_secret_key="b"
    )
    node = stack.node("server-1")
    assert (stack.outputs["floatingIp"], node.k3s["etcd-s3-bucket"], stack.warnings) == ("192.0.2.77", "later", [])
    assert not any("240.0.0" in text for text in node.files.values())


def test_a_balancers_name():
    stack = with_outputs(THEIRS, {"endpoint.address": "K8s.example.com"})
    values = stack.kubernetes_object("HelmChartConfig", "traefik")["spec"]["valuesContent"]
    assert stack.outputs["joinAddress"] == "https://k8s.example.com:6443"
    assert ("ingressendpoint.hostname=k8s.example.com" in values, "240.0.0" in values) == (True, False)


@pytest.mark.parametrize(
    "admins", [["203.0.113.9"], lambda: [pulumi.Output.from_input("203.0.113.9")]], ids=["list", "item"]
)
def test_admin_ranges_reach_hetzners_firewalls(admins):
    stack = with_outputs(HETZNER, {"adminCidrs": admins}, hcloud_token=HCLOUD_TOKEN)
    for firewall in ("nodes", "balancers"):
        rules = stack.resource(f"k3mesh-hetzner-firewall-{firewall}").inputs["rules"]
        assert [rule["sourceIps"] for rule in rules if rule["description"] == "SSH"] == [["203.0.113.9/32"]]


def test_an_output_is_checked_once_it_is_known():
    with pytest.raises(pulumi.RunError, match=r"endpoint.vip: .* is the own address of server-1"):
        with_outputs(THREE, {"endpoint.vip": "192.0.2.21"})


def test_servers_that_carry_the_endpoint_get_its_firewall_by_label():
    stack = up(HETZNER_THREE | {"forward": {"dns": {"port": 53, "protocol": "udp"}}})
    firewall = stack.resource("k3mesh-hetzner-firewall-endpoint").inputs
    assert firewall["applyTos"] == [{"labelSelector": "k3mesh.io/cluster=prod,k3mesh.io/role=server"}]
    assert [f"{rule['protocol']} {rule['port']}" for rule in firewall["rules"]] == [
        "tcp 80",
        "tcp 443",
        "udp 53",
        "tcp 6443",
    ]
    assert "k3mesh-hetzner-floating-ipv4" in stack.waits_for(stack.resource("k3mesh-hetzner-vm-server-1"))
    assert HCLOUD_TOKEN in stack.node("server-1").files["/etc/k3mesh/balancer-watch.json"]


def test_behind_another_balancer_vms_open_their_own_ports_and_get_no_token():
    stack = up(HETZNER_THREE | {"endpoint": {"address": "203.0.113.50", "port": 443}, "ingress": False})
    (api,) = (
        rule for rule in stack.resource("k3mesh-hetzner-firewall-nodes").inputs["rules"] if rule["description"] == "API"
    )
    assert (api["port"], api["sourceIps"]) == ("6443", ["198.51.100.7/32", "203.0.113.50/32"])
    assert stack.of_type("hcloud:index/floatingIp:FloatingIp") == {}
    assert not any(HCLOUD_TOKEN in text for text in stack.node("server-1").files.values())


@pytest.mark.parametrize(
    ("secrets", "words"),
    [
        (None, "lacks key. Set it with"),
        ({"key": "a", "kee": "b"}, "has kee, which is no file's"),
        ("text", "must hold a text"),
    ],
)
def test_the_secrets_of_setup_match_its_files(secrets, words):
    with pytest.raises(pulumi.RunError, match=f"setupSecrets: {words}"):
        up(THREE | {"setup": {"files": {"/etc/key": {"secret": "key"}}}}, {"setup_secrets": secrets})


@pytest.mark.parametrize(("stored", "written"), [("a", "a"), ("a\nb", "a\nb\n"), ("a\nb\n", "a\nb\n")])
def test_a_secret_of_several_lines_gets_back_the_line_break_that_pulumi_cuts(stored, written):
    stack = up(THREE | {"setup": {"files": {"/etc/key": {"secret": "key"}}}}, {"setup_secrets": {"key": stored}})
    assert stack.phases["connect"].job["setup_secrets"] == {"key": written}
