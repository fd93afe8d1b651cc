"""The node program and its daemons, on the Python 3.9 of RHEL 9."""

import pytest

from k3mesh.node import checkup, services
from k3mesh.node.host import facts, setup
from k3mesh.node.network import probe
from k3mesh.node.system import HostError
from k3mesh.plan.roster import assumed_roster
from k3mesh.plan.setup import HostFile, HostSetup
from k3mesh.render.desired import DesiredState
from k3mesh.render.firewall import RULES
from k3mesh.render.node_program import node_sources
from k3mesh.render.service import PROGRAM_FOLDER
from k3mesh.render.setup import for_host
from tests.lab.systems import DEFAULT
from tests.lab.toolchain import debian
from tests.node.chroot import chroot
from tests.unit.layouts import SEGMENT, deployed

pytestmark = pytest.mark.daemons

PLAN = deployed(SEGMENT | {"forward": {"dns": {"port": 53, "protocol": "udp", "targetPort": 30053}}})
SERVICES = list(DesiredState(assumed_roster(PLAN.mesh, link="eth0"), PLAN.mesh, PLAN.balancers).services("lb-1"))
FILES = {file.path: file.content for service in SERVICES for file in service.files}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    programs = {path: text for path, text in FILES.items() if path.startswith(PROGRAM_FOLDER)}
    root, repo = debian.with_daemons(DEFAULT), debian.system() / "repo"
    with chroot(tmp_path_factory.mktemp("host"), root, repo, programs) as host:
        assert host.sh("readlink /proc/$PPID/exe").endswith("/python3.9")
        yield host


def test_every_module_loads(host):
    for module in (path.replace("/", ".") for path in node_sources() if not path.endswith("__init__")):
        assert "__name__" in host.call(f"{module}.__dir__")


@pytest.mark.parametrize("daemon", ["tunnel_watch", "balancer_watch", "udp_proxy"])
def test_each_daemon_loads_from_the_files_that_a_host_gets(host, daemon):
    program = f"import sys, node.{daemon}; print(*sys.version_info[:2])"
    assert host.sh(f"PYTHONPATH={PROGRAM_FOLDER} python3 -B -c '{program}'") == "3 9"


def test_it_gathers_facts(host):
    found = host.call(facts.gather, paths=["/etc/passwd", "/nowhere"], modules=[], program_folders=["/usr/local/bin"])
    assert (found["os"], found["os_version"], found["existing_paths"]) == ("debian", "12", ["/etc/passwd"])
    assert found["links"]["eth0"] == ["192.0.2.11/24"]
    assert list(host.call(probe.echo, addresses=["127.0.0.1"], size=64, seconds=5)) == ["127.0.0.1"]


def test_it_has_files_checked_and_applies_a_setup(host):
    checked = [service.for_host() for service in SERVICES if any(file.check for file in service.files)]
    for service in checked:
        host.call(services.check, service=service)
    checked[0]["files"][0]["content"] += "nonsense\n"
    with pytest.raises(HostError, match="nft refused the new"):
        host.call(services.check, service=checked[0])

    wanted = HostSetup(files={"/etc/motd": HostFile(mode=0o640, content="ours")}, scripts=("echo ! >> /etc/motd",))
    host.call(setup.apply, setup=for_host(wanted, {}, "salt"))
    assert host.sh("cat /etc/motd; stat -c %a /etc/motd").split() == ["ours!", "640"]


def test_it_answers_doctor(host):
    asked = {"owners": [], "link": "k3mesh", "mtu": 1280, "peers": ["127.0.0.1"], "offline": [], "placeholder": ""}
    found = host.call(checkup.gather, seconds=10, asked={"host": asked | {"rules": RULES}})
    assert found["gaps"] == {}
    assert (found["paths"]["127.0.0.1"]["mtu"], found["firewall"], found["selinux"]) == (1280, "missing", False)
