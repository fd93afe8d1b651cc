"""Today's code opens each state that a release left, and would keep its cluster. The lab has no hosts here."""

import json

import pytest

from tests.lab import Lab
from tests.release import hetzner_project, state
from tests.release.pins import PINS
from tests.scenarios.deployment import Deployment

pytestmark = pytest.mark.engine

COMMAND = "command:local:Command"
# An update would run these again.
RUN_ONCE = ("k3mesh-secrets", "k3mesh-servers-found")
# Replacing it would wipe the hosts.
CLEANUP = "k3mesh-mesh-cleanup"


@pytest.fixture(scope="module")
def lab():
    with Lab.start() as lab:
        yield lab


@pytest.fixture(scope="module", params=PINS, ids=str)
def pin(request, lab):
    state.restore(request.param, lab)
    yield request.param
    lab.run("pulumi", "stack", "rm", "--yes", "--force")


def stored_outputs(pin):
    return next(one for one in state.resources(pin) if one["type"] == "pulumi:pulumi:Stack")["outputs"]


def mesh_addresses(nodes):
    return {name: node["meshAddress"] for name, node in nodes.items()}


def harmless_steps(resource):
    name = resource["urn"].rpartition("::")[2]
    if name in RUN_ONCE or resource["type"] == "hcloud:index/floatingIp:FloatingIp":
        return {"same"}
    if resource["type"] == COMMAND and name != CLEANUP:
        return {"same", "update", "replace", "create-replacement", "delete-replaced"}
    return {"same", "update"}


def test_the_preview_keeps_every_resource_and_only_runs_phases_that_repeat(pin, lab):
    preview = json.loads(lab.run("pulumi", "preview", "--json", "--show-sames").stdout)
    steps = preview["steps"]
    said = "".join(one["message"] for one in preview["diagnostics"] if one.get("urn", "").endswith("Cluster::k3mesh"))
    assert "This k3mesh writes other files than the last for " in said
    assert "DESTROYS" not in said

    # The engine lists no step for the providers that it makes itself.
    stored = {one["urn"]: one for one in state.resources(pin) if "::default" not in one["urn"]}
    allowed = {urn: harmless_steps(one) for urn, one in stored.items()}
    assert [(step["op"], step["urn"]) for step in steps if step["op"] not in allowed.get(step["urn"], step["op"])] == []
    assert stored.keys() - {step["urn"] for step in steps} == set()
    at_hetzner = [step for step in steps if "$hcloud:" in step["urn"] and "Firewall::" not in step["urn"]]
    assert [step["urn"] for step in at_hetzner if step["op"] == "create"] == []
    assert {name for step in at_hetzner for name in step.get("diffReasons") or ()} <= {"ignoreRemoteFirewallIds"}


def test_plan_reads_it_and_keeps_every_address(pin, lab):
    plan = json.loads(lab.run("k3mesh", "plan", "--stack", pin.stack, "--json").stdout)

    outputs = stored_outputs(pin)
    assert mesh_addresses(plan["nodes"]) == mesh_addresses(outputs["nodes"])
    assert (plan["joinAddress"], plan["sans"]) == (outputs["joinAddress"], outputs["sans"])
    assert plan["problems"] == []
    # IPv6-only nodes get a taint, and the VMs' addresses move to a firewall of their own.
    assert {step["subject"] for step in plan["steps"]} <= {"labels, taints", "Hetzner's firewall"}


def test_kubeconfig_and_doctor_read_it(pin, lab):
    file, outputs = lab.operator.home / f"{pin}.kubeconfig", stored_outputs(pin)
    lab.run("k3mesh", "kubeconfig", "--file", file)
    assert f"server: {outputs['joinAddress']}\n" in file.read_text()

    doctor = lab.run("k3mesh", "doctor", "--json", "--timeout=2", check=False)
    assert (doctor.returncode, doctor.stderr) == (1, "")
    hosts = json.loads(doctor.stdout)["hosts"]
    assert mesh_addresses(hosts) == mesh_addresses(outputs["nodes"])
    assert {host["state"] for host in hosts.values()} == {"silent"}


def test_destroy_runs_the_stored_cleanup_and_leaves_nothing(pin, lab):
    project = pin.deployed / state.PROJECT
    if pin.at_hetzner:
        stored = {one["id"] for one in state.resources(pin) if one["type"].startswith("hcloud:")}
        assert hetzner_project.ids_held(lab, project) == stored

    said = Deployment(lab).destroy()

    for name, node in stored_outputs(pin)["nodes"].items():
        if "hosts" in lab.cluster["pools"][node["pool"]]:
            assert f"{name} at {node['address']} could not be cleaned" in said
    assert not json.loads(lab.run("pulumi", "stack", "export").stdout)["deployment"].get("resources")
    if pin.at_hetzner:
        assert hetzner_project.ids_held(lab, project) == set()
