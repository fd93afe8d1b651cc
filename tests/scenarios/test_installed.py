"""From an installed package to a running cluster by the commands that `k3mesh init` prints, and then its forecasts."""

import json
import re
import shlex
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.lab.hetzner import service
from tests.lab.shell import CHECKOUT
from tests.scenarios import installing
from tests.scenarios.deployment import UP

pytestmark = [pytest.mark.lab, pytest.mark.full]
OWN_HOSTS = {"lb-1": "192.0.2.11", "server-1": "192.0.2.21"}
AGENT = "      agent: {role: agent, hosts: {agent-1: 192.0.2.31}}\n"


@dataclass
class Project:
    folder: Path
    stack: str
    printed: list

    def edit(self, old, new):
        file = self.folder / f"stacks/Pulumi.{self.stack}.yaml"
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))

    def follow(self, site, typed=None):
        """Run what init printed, answering its questions."""
        site.lab.operator.offer_pulumi()
        for words in (shlex.split(line) for line in self.printed if line != "pulumi install"):
            site.pulumi(*(UP if words == ["pulumi", "up"] else words), cwd=self.folder, input=typed)

    def up(self, site, succeeds=True):
        return site.pulumi(*UP, cwd=self.folder, succeeds=succeeds)

    def forecast(self, site, status=0):
        plan = (".venv/bin/k3mesh", "plan", "--deployed", "--json")
        done = site.lab.run(*plan, cwd=self.folder, check=False)
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)


# Of the session, so that they are installed before the lab starts.


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    return installing.built_wheel(installing.stamped_copy(tmp_path_factory.mktemp("source"), "From the wheel."))


@pytest.fixture(scope="session")
def from_wheel(wheel, tmp_path_factory):
    """Installed into the project's own .venv."""
    machine, folder = installing.Machine(tmp_path_factory.mktemp("machine")), tmp_path_factory.mktemp("project")
    machine.install(wheel, folder / ".venv")
    hosts = (f"--balancer={OWN_HOSTS['lb-1']}", f"--server={OWN_HOSTS['server-1']}", "--vip=192.0.2.100/24")
    yield Project(folder, "own", machine.init(folder / ".venv", folder, "--kind=onprem", "--name=own", *hosts))
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def from_git(tmp_path_factory):
    """Installed as a tool, which is gone by the time that Pulumi makes the project's .venv."""
    home, folder = tmp_path_factory.mktemp("machine"), tmp_path_factory.mktemp("project")
    machine = installing.Machine(home)
    machine.install(installing.git_url(installing.stamped_copy(home / "source", "From git.")), home / "tool")
    printed = machine.init(home / "tool", folder, "--kind=hetzner", "--name=cloud")
    shutil.rmtree(home / "tool")
    assert printed[0] == "pulumi install"
    machine.pulumi_install(folder)
    yield Project(folder, "cloud", printed)
    shutil.rmtree(folder)


def test_the_wheel_holds_the_whole_package_and_each_project_names_its_origin(wheel, from_wheel, from_git):
    files = (path for path in (CHECKOUT / "components").rglob("*") if path.is_file() and path.suffix != ".pyc")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == {str(path.relative_to(CHECKOUT / "components")) for path in files} >= {"k3mesh/py.typed"}
    assert (from_wheel.folder / "requirements.txt").read_text() == f"k3mesh @ {wheel.as_uri()}\n"
    assert re.fullmatch(r"k3mesh @ git\+file:///\S+@[0-9a-f]{40}\n", (from_git.folder / "requirements.txt").read_text())


def test_a_wheel_builds_a_cluster_on_own_hosts(site, from_wheel):
    site.lab.add_hosts([(name, [address]) for name, address in OWN_HOSTS.items()])
    assert "pulumi install" not in from_wheel.printed
    from_wheel.follow(site)
    assert site.ready_nodes() == {"server-1"}
    assert site.out("server-1", "cat /etc/rancher/k3s/config.yaml").startswith("# From the wheel.")
    assert (from_wheel.folder / "stacks/Pulumi.own.yaml").read_text().startswith("# yaml-language-server: $schema=")
    assert from_wheel.forecast(site)["steps"] == []


def foreseen(steps, *actions):
    return {(node, step["subject"]) for step in steps if step["action"] in actions for node in step["nodes"]}


def up_as_foreseen(site, project):
    """Returns the forecast's steps, once the reloads that `up` reports and the hosts' restarts have matched them."""

    def starts():
        units = {"k3s": "k3s", "haproxy": "k3mesh-haproxy", "keepalived": "k3mesh-keepalived"}
        units |= {"wireguard": "wg-quick@k3mesh", "balancer-watch": "k3mesh-balancer-watch"}
        script = "systemctl show --value -p InvocationID {}"
        return {(host, name): site.out(host, script.format(unit)) for host in OWN_HOSTS for name, unit in units.items()}

    steps, before = project.forecast(site)["steps"], starts()
    said = project.up(site)
    reloaded = set(re.findall(r"([\w-]+): reload k3mesh-([\w-]+)\.service", said))
    for host, parts in re.findall(r"([\w-]+): updated the ([\w, ]+)", said):
        reloaded |= {(host, part.strip().replace("tunnel", "wireguard")) for part in parts.split(",")}
    assert {one for one in reloaded if one[0] in OWN_HOSTS} == foreseen(steps, "reload"), said
    assert {one for one, _ in starts().items() - before.items()} == foreseen(steps, "restart"), said
    assert project.forecast(site)["steps"] == []
    return steps


def test_it_foresees_a_join_and_a_restart(site, from_wheel):
    site.lab.add_hosts([("agent-1", ["192.0.2.31"])])
    from_wheel.edit("    pools:\n", "    backups: {retention: 7}\n    pools:\n" + AGENT)
    steps = up_as_foreseen(site, from_wheel)
    assert foreseen(steps, "join", "restart") == {("agent-1", "k3s"), ("server-1", "k3s")}
    assert site.ready_nodes() == {"server-1", "agent-1"}


def test_it_foresees_a_removal_that_restarts_nothing(site, from_wheel):
    from_wheel.edit(AGENT, "")
    steps = up_as_foreseen(site, from_wheel)
    assert foreseen(steps, "drain", "remove", "restart") == {("agent-1", "pods"), ("agent-1", "k3s")}
    assert site.node_names() == {"server-1"}


def test_it_foresees_a_refusal(site, from_wheel):
    from_wheel.edit("    pools:\n", "    network: {podCidr: 10.50.0.0/16}\n    pools:\n")
    assert [problem["path"] for problem in from_wheel.forecast(site, status=2)["problems"]] == ["network.podCidr"]
    assert "network.podCidr is fixed at bootstrap" in from_wheel.up(site, succeeds=False)


def test_a_git_url_builds_a_cluster_at_hetzner(site, from_git):
    for name in site.lab.host_names():
        site.lab.host(name).remove()
    for old, new in (("balancer, count: 2", 1), ("server, count: 3", 1), ("agent, count: 2", 0)):
        from_git.edit(old, f"{old[:-1]}{new}")
    from_git.edit("pools: [web]", "pools: [server]")
    from_git.follow(site, typed=service.start(site.lab))
    assert site.kubectl("--context=cloud", "get", "nodes").count(" Ready ") == 1
    assert site.out("cloud-server-1", "cat /etc/rancher/k3s/config.yaml").startswith("# From git.")


def test_at_hetzner_it_knows_the_addresses_the_cost_and_what_is_frozen(site, from_git):
    made = service.control(site.lab).state()
    found = from_git.forecast(site)
    assert found["steps"] == []
    assert found["joinAddress"] == f"https://{made['floating_ips']['cloud-ipv4']['ip']}:6443"
    assert found["nodes"]["server-1"]["addresses"][0] == made["servers"]["cloud-server-1"]["public_net"]["ipv4"]["ip"]
    assert found["cost"]["net"] == "34.98"

    from_git.edit("server, count: 1, type: cpx22", "server, count: 1, type: cax21")
    (problem,) = from_git.forecast(site, status=2)["problems"]
    assert f"{problem['path']}: {problem['message']}" in from_git.up(site, succeeds=False)
