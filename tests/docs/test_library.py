"""The Python in the manual and in the docstrings runs, and passes a user's strict type check."""

import inspect
import re
import subprocess
import sys
import textwrap
from functools import cached_property
from types import SimpleNamespace

import pulumi
import pytest

import k3mesh
from k3mesh import testing
from k3mesh.spec import Problem
from k3mesh.testing import HCLOUD_TOKEN
from tests.docs import signatures
from tests.docs.test_examples import blocks
from tests.mocks.engine import SERVER, run
from tests.unit.layouts import HETZNER, ROOT, SEGMENT

CLUSTER, TWO_CLUSTERS, PARTS, ALONE = blocks("python", [ROOT / "docs/library.md"])
WITH_FIXTURE, WITH_FUNCTION = blocks("python", [ROOT / "docs/testing.md"])
SECRETS = {"hcloud:token": HCLOUD_TOKEN}
PUBLIC = {name: getattr(module, name) for module in (k3mesh, testing) for name in module.__all__}


def test_the_cluster_example():
    made = run(lambda: exec(CLUSTER, {}), secrets=SECRETS)
    assert len(made.of_type(SERVER)) == 5
    assert made.node("nuc-1").role == "agent"
    assert made.resource("shop").request.deletedWith == made.resource("edge").urn
    assert "edge-verify" in made.waits_for(made.resource("edge-kubernetes"))


def test_the_example_of_two_clusters():
    made = run(lambda: exec(TWO_CLUSTERS, {}), {"blue:cluster": SEGMENT, "green:cluster": HETZNER}, secrets=SECRETS)
    assert made.outputs == {"blue": "https://192.0.2.100:6443", "green": "https://203.0.113.200:6443"}


def test_the_components_one_by_one_make_what_a_cluster_does():
    spec = HETZNER | {"rancher": "rancher.example.com"}
    made = run(lambda: exec(PARTS, {}), {"k3mesh:cluster": spec}, secrets=SECRETS)
    whole = run(lambda: k3mesh.Cluster("prod", spec, credentials=k3mesh.Credentials(hcloud_token=HCLOUD_TOKEN)))
    assert {one.urn for one in made.resources if not one.name.startswith("motd")} == {
        one.urn for one in whole.resources
    }
    assert "motd-script" in made.waits_for(made.resource("prod-servers-found"))


def test_a_host_command_runs_on_a_clusters_node_once_the_mesh_is_up():
    def program():
        k3mesh.HostCommand("kernel", k3mesh.HostCommandArgs(k3mesh.Cluster("prod", SEGMENT).mesh, "agent-1", "uname"))

    script = (made := run(program)).resource("kernel-script")
    assert list(script.job["access"]["logins"]) == ["agent-1"]
    assert "prod-mesh-connect" in made.waits_for(script)


def test_the_standalone_example():
    made = run(lambda: exec(ALONE, {}))
    assert made.outputs == {"site": "192.0.2.100:80"}
    assert made.resource("web-2-listen-script").job["stdin"] == made.node("web-2").mesh_address


@pytest.mark.parametrize("example", [WITH_FIXTURE, WITH_FUNCTION], ids=["fixture", "function"])
def test_the_example_tests_pass(example, request):
    exec(example, module := {})
    tests = [test for name, test in module.items() if name.startswith("test_")]
    assert tests
    for test in tests:
        test(*map(request.getfixturevalue, inspect.signature(test).parameters))


class Given:
    """What the docstrings' examples take for granted, each made on first use."""

    token, spec = HCLOUD_TOKEN, HETZNER

    def __init__(self, standalone):
        self._standalone = standalone

    @cached_property
    def base(self):
        return k3mesh.ClusterBase("given", HETZNER, credentials=k3mesh.Credentials(hcloud_token=HCLOUD_TOKEN))

    @cached_property
    def vm(self):
        return SimpleNamespace(public_ip=pulumi.Output.from_input("192.0.2.7"), id=pulumi.Output.from_input("7"))

    @cached_property
    def mesh(self):
        if self._standalone:
            return k3mesh.Mesh("given-mesh", k3mesh.MeshArgs(hosts={"cp-1": "192.0.2.21"}))
        machines = k3mesh.HetznerMachines("given-vms", self.base.machines_args())
        return k3mesh.Mesh("given-mesh", self.base.mesh_args(machines))

    @cached_property
    def pair(self):
        return k3mesh.BalancerPair("given-pair", self.base.balancer_args(self.mesh))

    @cached_property
    def servers(self):
        return k3mesh.K3sServers("given-k3s", self.base.server_args(self.mesh, self.pair))

    @cached_property
    def cluster(self):
        return k3mesh.Cluster("prod", SEGMENT | {"rancher": "rancher.example.com"})


class Names(dict):
    def __init__(self, given):
        super().__init__(PUBLIC, pulumi=pulumi, Problem=Problem)
        self._given = given

    def __missing__(self, name):
        if not hasattr(self._given, name):
            raise KeyError(name)
        return getattr(self._given, name)


def example_of(name):
    _, found, example = inspect.getdoc(PUBLIC[name]).partition("Example:")
    return textwrap.dedent(example).strip().strip("`") if found else None


def test_every_public_class_and_function_has_an_example():
    assert {name for name in PUBLIC if callable(PUBLIC[name]) and not example_of(name)} == set()


@pytest.mark.parametrize("name", k3mesh.__all__)
def test_a_docstrings_example_runs(name):
    names = Names(Given(standalone=name.startswith("HostCommand")))
    run(lambda: exec(example_of(name), {}, names), {"k3mesh:cluster": SEGMENT}, secrets=SECRETS)


def test_the_examples_of_the_mocks_run(mock_up, monkeypatch):
    monkeypatch.chdir(ROOT)
    names = PUBLIC | {"stack": mock_up(stack="hetzner", secrets=SECRETS)}
    for name in ("mock_up", "MockStack", "MockNode", "MockResource"):
        assert eval(example_of(name), names), name


def test_the_constructors_that_type_checkers_see_are_what_the_models_say():
    assert signatures.STUB.read_text() == signatures.stub(), "run: python -m tests.docs.signatures"


def test_a_users_program_passes_strict_mypy_and_their_mistakes_do_not(tmp_path):
    mistakes = "from k3mesh import Clutser, Host\nHost(address='a', usr='b')\nHost(address='a', nat='b')\n"
    programs = {
        "cluster": CLUSTER,
        "two": TWO_CLUSTERS,
        "alone": ALONE,
        "parts": PARTS,
        "tests": WITH_FUNCTION,
        "mistakes": mistakes,
    }
    for name, program in programs.items():
        (tmp_path / f"{name}.py").write_text(program)
    # Reading these two SDKs would take most of the time.
    skipped = "[mypy-pulumi_kubernetes.*,pulumi_hcloud.*]\nfollow_imports = skip\n"
    (tmp_path / "mypy.ini").write_text(f"[mypy]\nstrict = true\ncache_dir = {ROOT / '.mypy_cache/user'}\n{skipped}")
    said = subprocess.run([sys.executable, "-m", "mypy", "."], cwd=tmp_path, capture_output=True, text=True).stdout
    assert re.findall(r"^(\S+): error", said, re.M) == ["mistakes.py:1", "mistakes.py:2", "mistakes.py:3"], said
