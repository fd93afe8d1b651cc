"""Further certificate names, Hetzner pools over several locations, and where the ingress runs."""

import json

import pytest
from typer.testing import CliRunner

from k3mesh.cli.main import app
from k3mesh.plan import plan_settings
from tests.unit.layouts import HETZNER, SEGMENT, edited, hosts, problems_of


def test_extra_sans_reach_the_servers_alone():
    written = edited(SEGMENT, {"endpoint.extraSans": "100.64.0.7, [2001:DB8:0::7] K8s.Example.com. 192.0.2.100"})
    before, after = plan_settings(SEGMENT), plan_settings(written)
    added = after.k3s.nodes["server-1"].flags["tls-san"][len(before.endpoint.sans) :]
    assert added == ["100.64.0.7", "2001:db8::7", "k8s.example.com"]
    assert after.endpoint.url == before.endpoint.url
    assert after.k3s.nodes["agent-1"] == before.k3s.nodes["agent-1"]


@pytest.mark.parametrize(
    ("change", "path", "words"),
    [
        ({"endpoint.extraSans": ["10.0.0.0/8"]}, "endpoint.extraSans[0]", "no scheme, prefix or port"),
        ({"endpoint.extraSans": ["10.0.0.256"]}, "endpoint.extraSans[0]", "neither an IP address nor"),
        ({"endpoint.dnsNames": ["203.0.113.9"]}, "endpoint.dnsNames[0]", "endpoint.extraSans"),
        ({"k3s.tls-san": ["203.0.113.9"]}, "k3s.tls-san", "endpoint.extraSans"),
        ({"k3s.data-dir": "/srv/k3s"}, "k3s.data-dir", "Mount the disk at /var/lib/rancher"),
        ({"pools.web.without": ["server-1"]}, "pools.web.without", "like web-2"),
        ({"pools.web.without": [2]}, "pools.web.without", "like web-2"),
        ({"pools.web.location": []}, "pools.web.location", "is empty"),
        ({"pools.web.location": ["fsn1", "nbg"]}, "pools.web.location", "Did you mean nbg1?"),
        ({"pools.lb.location": ["fsn1", "ash"]}, "pools.lb.location", "one network zone"),
        ({"pools.own": hosts("agent", nuc="192.0.2.9") | {"without": "nuc"}}, "pools.own.without", "for Hetzner VMs"),
    ],
)
def test_a_mistake_names_its_key_and_fix(change, path, words):
    ((found, text),) = problems_of(edited(HETZNER, change)).items()
    assert (found, words in text) == (path, True), text


def web(**settings):
    plan = plan_settings(edited(HETZNER, {f"pools.web.{key}": value for key, value in settings.items()}))
    vms = {name: vm for name, vm in plan.hetzner.vms.items() if vm.pool == "web"}
    return {name: (vm.location, vm.placement_group, plan.mesh.members[name].mesh_address) for name, vm in vms.items()}


def test_vms_take_the_locations_in_turn():
    assert [place for place, *_ in web(count=3, location="fsn1, NBG1").values()] == ["fsn1", "nbg1", "fsn1"]
    assert web(location=["fsn1"]) == web(location="fsn1")


def test_without_removes_one_vm_and_moves_no_other():
    all_twelve = web(count=12, location=["fsn1", "nbg1", "hel1"])
    del all_twelve["web-2"]
    assert web(count=11, location=["fsn1", "nbg1", "hel1"], without="web-2") == all_twelve


def test_with_the_same_count_another_vm_takes_its_place():
    assert list(web(count=2, without=["web-1"])) == ["web-2", "web-3"]


def test_servers_over_two_zones_are_warned_of():
    warnings = plan_settings(edited(HETZNER, {"pools.server.location": ["fsn1", "ash"]})).warnings
    assert any("too far apart for etcd: ash, fsn1" in warning for warning in warnings)


GPU = edited(HETZNER, {"pools.gpu": hosts("agent", box="192.168.1.9") | {"nat": True, "taints": "gpu:NoSchedule"}})


def test_a_box_in_an_office_serves_the_public_only_with_a_warning():
    (warning,) = plan_settings(GPU).warnings
    assert "box (tainted and behind NAT)" in warning
    assert warning.endswith("ingress: {pools: [web]}")
    assert plan_settings(GPU | {"ingress": {"pools": ["web"]}}).warnings == []
    assert plan_settings(GPU | {"ingress": {"pools": ["gpu"]}}).warnings == []


def planned(tmp_path, **stacks):
    for name, written in stacks.items():
        text = written if isinstance(written, str) else json.dumps({"config": {"k3mesh:cluster": written}})
        (tmp_path / f"Pulumi.{name}.yaml").write_text(text)
    return json.loads(CliRunner().invoke(app, ["plan", "--json", str(tmp_path / "Pulumi.prod.yaml")]).stdout)


def test_plan_shows_where_ingress_and_pods_run(tmp_path):
    runs = {name: node["runs"] for name, node in planned(tmp_path, prod=GPU)["nodes"].items()}
    assert [runs[name] for name in ("lb-1", "server-1", "web-1", "box")] == [
        [],
        ["pods"],
        ["ingress", "pods"],
        ["ingress"],
    ]


def test_plan_notices_another_stack_of_the_same_name_at_hetzner(tmp_path):
    assert planned(tmp_path, prod=HETZNER, own=SEGMENT, test=HETZNER | {"name": "test"}, broken="{")["warnings"] == []
    (warning,) = planned(tmp_path, copy=HETZNER | {"name": "Prod"})["warnings"]
    assert "prod is also the name in Pulumi.copy.yaml" in warning
