"""k3mesh.testing, as its users meet it."""

import subprocess
import sys

import pulumi
import pulumi_hcloud as hcloud
import pulumi_kubernetes as k8s
import pytest
import yaml
from pulumi_command import local

from k3mesh import Cluster
from k3mesh.phases.jobs import Job
from k3mesh.phases.outcomes import Outcome
from k3mesh.resources import phase
from k3mesh.testing import HCLOUD_TOKEN
from tests.unit.layouts import SEGMENT

PROJECT = {
    "Pulumi.yaml": "name: shop\nmain: program/\nstackConfigDir: stacks\nconfig:\n  size: {default: 2}\n  zone: a\n",
    "stacks/Pulumi.prod.yaml": "config:\n  shop:zone: no\n  shop:password: {secure: v1:abc}\n  tags: {a: [1]}\n",
    "program/__main__.py": "import shop_parts",
    "program/shop_parts.py": """
import pulumi
config = pulumi.Config()
pulumi.export("settings", [config.require_int("size"), config.require("zone"), config.get_object("tags")])
pulumi.export("sealed", pulumi.runtime.is_config_secret("shop:password") and len(config.require("password")))
""",
}


def test_a_project_is_read_as_pulumi_reads_it_and_can_be_run_twice(mock_up, tmp_path):
    for name, text in PROJECT.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert mock_up(tmp_path, stack="prod").outputs == {"settings": [2, "no", {"a": [1]}], "sealed": 64}
    again = mock_up(tmp_path / "program/__main__.py", config={"size": 3})
    assert again.outputs == {"settings": [3, "a", None], "sealed": False}
    with pytest.raises(FileNotFoundError, match=r"has no Pulumi\.prd\.yaml\. Did you mean prod"):
        mock_up(tmp_path, stack="prd")


def test_the_checkouts_own_program_renders_every_kind_of_file(mock_up):
    registries = {"configs": {"ghcr.io": {"auth": {"username": "deploy"}}}}
    stack = mock_up(stack="hetzner", secrets={"hcloud:token": HCLOUD_TOKEN})
    assert stack.node("web-1").k3s["server"] == stack.outputs["joinAddress"]
    assert stack.node("server-3").k3s["tls-san"] == stack.outputs["sans"]
    assert "interface k3mesh" in stack.node("lb-2").files["/etc/k3mesh/keepalived.conf"]
    assert "ExecStart=/usr/local/bin/k3s agent" in stack.node("web-1").files["/etc/systemd/system/k3s-agent.service"]
    with pytest.raises(LookupError, match="lb-1 is a balancer, and runs no k3s"):
        _ = stack.node("lb-1").k3s
    with pytest.raises(LookupError, match=r"No online host is named server3. Did you mean server-3"):
        stack.node("server3")

    secrets = {"registryPasswords": {"ghcr.io": "hunter2"}}
    stack = mock_up(config={"cluster": SEGMENT | {"registries": registries}}, secrets=secrets)
    written = yaml.safe_load(stack.node("agent-1").files["/etc/rancher/k3s/registries.yaml"])
    assert written["configs"]["ghcr.io"]["auth"] == {"username": "deploy", "password": "hunter2"}


@pytest.mark.parametrize("over_ssh", [False, True])
def test_kubernetes_objects_are_found_whichever_way_they_are_sent(mock_up, over_ssh):
    def program():
        cluster = Cluster("prod", SEGMENT | {"applyOverSsh": over_ssh})
        namespace = k8s.core.v1.Namespace("shop", opts=cluster.resource_options)
        metadata = {"name": "login", "namespace": namespace.metadata.name}
        k8s.core.v1.Secret("login", metadata=metadata, string_data={"a": "b"}, opts=cluster.resource_options)

    stack = mock_up(program)
    assert stack.kubernetes_object("Deployment", "coredns")["spec"] == {"replicas": 2}
    assert "hostPort: 443" in stack.kubernetes_object("HelmChartConfig", "traefik")["spec"]["valuesContent"]
    assert stack.kubernetes_object("Secret", "login")["metadata"]["namespace"] == "shop"
    assert stack.resource("login").visible_inputs["stringData"] == "[secret]"


def test_other_providers_answer_as_the_test_says(mock_up):
    def program():
        image = hcloud.get_image(name="debian-12")
        vms = [hcloud.Volume(name, size=10, labels={"image": image.description}) for name in ("one", "two")]
        return {"devices": [vm.linux_device for vm in vms], "id": vms[1].id}

    outputs = {
        "hcloud:index/getImage:getImage": lambda asked: {"description": asked["name"].title()},
        "hcloud:index/volume:Volume": {"linux_device": "/dev/any"},
        "two": {"linuxDevice": "/dev/two", "id": 7},
    }
    stack = mock_up(program, outputs=outputs)
    assert stack.outputs == {"devices": ["/dev/any", "/dev/two"], "id": "7"}
    assert stack.resource("one").inputs == {"size": 10, "labels": {"image": "Debian-12"}}
    with pytest.raises(LookupError, match="neither makes nor calls: three"):
        mock_up(program, outputs=outputs | {"three": {}})
    with pytest.raises(Exception, match=r"Give its answer: outputs={'hcloud:index/getImage:getImage'"):
        mock_up(program)


def test_a_name_may_recur_under_another_type_or_parent_only(mock_up):
    def program(parent):
        local.Command("x")
        local.Command("x", opts=pulumi.ResourceOptions(parent=parent and pulumi.ComponentResource(parent, "x")))

    assert mock_up(lambda: program("my:index:Part")).resource("x", "my:index:Part").inputs == {}
    with pytest.raises(Exception, match="Duplicate resource URN"):
        mock_up(lambda: program(None))


def test_an_unknown_phase_has_a_plain_outcome(mock_up):
    def program():
        parent = pulumi.ComponentResource("my:index:Part", "part")
        return {
            "said": phase.repeating(parent, "part", "novel", pulumi.Output.from_input(Job()), Outcome).outcome.notes
        }

    assert mock_up(program).outputs == {"said": ()}


def test_the_package_needs_no_pytest_and_the_plugin_loads_no_pulumi():
    for module, absent in (("k3mesh.testing", "pytest"), ("k3mesh.pytest_plugin", "pulumi")):
        subprocess.run(
            [sys.executable, "-c", f"import sys, {module}; assert {absent!r} not in sys.modules"], check=True
        )
