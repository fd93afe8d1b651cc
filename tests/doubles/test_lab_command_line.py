"""scripts/lab as a user meets it, and what `down` leaves."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab import Lab
from tests.lab.shell import CHECKOUT, call, write
from tests.lab.stack import Wanted, existing_hosts

EXPORTS_A_KUBECONFIG = """
import pulumi
cluster = pulumi.Config().require_object("cluster")
pulumi.export("kubeconfig", pulumi.Output.secret("current-context: " + cluster["name"]))
"""


def script(lab_name, *arguments, **options):
    return call(CHECKOUT / "scripts/lab", *arguments, env=os.environ | {"K3MESH_LAB": lab_name}, check=False, **options)


def traces(lab):
    """Whatever of a lab is left: files, cgroups, mounts and processes."""
    found = [path for path in (lab.folder, *lab.sandbox.cgroup.folders) if path.exists()]
    for path in [*Path("/proc").glob("[0-9]*/mountinfo"), *Path("/proc").glob("[0-9]*/cgroup")]:
        try:
            text = path.read_text()
        except OSError:
            continue
        if f"k3mesh-lab/{lab.name}" in text or (f"k3mesh-lab-{lab.name}" in text and "(deleted)" not in text):
            found.append(path)
    return found


def test_hosts_follow_from_the_stack_file():
    office = {"nuc": {"address": "192.168.1.20"}, "six": {"address": ["192.0.2.5", "2001:db8:1::5"], "port": "22"}}
    pools = {
        "cloud": {"count": 3},
        "office": {"user": "ops", "port": 2222, "jump": "gate@[2001:db8:5::9]:2200", "hosts": office},
        "lab": {"hosts": {"far": {"address": "192.0.2.6", "jump": "ops@192.0.2.5"}}},
    }
    assert existing_hosts({"pools": pools}) == [
        Wanted("nuc", ["192.168.1.20"], "ops", 2222),
        Wanted("six", ["192.0.2.5", "2001:db8:1::5"], "ops", 22),
        Wanted("far", ["192.0.2.6"], "root", 22),
        Wanted("jump-1", ["2001:db8:5::9"], "gate", 2200),
    ]


@pytest.mark.lab
def test_commands_on_a_running_lab():
    with Lab.start() as lab:
        write(lab.project / "__main__.py", EXPORTS_A_KUBECONFIG)
        lab.use_stack({"name": "tiny", "pools": {"all": {"hosts": {}}}})
        assert script(lab.name, "run", "pulumi", "up", "--yes", "--skip-preview").returncode == 0
        assert script(lab.name, "run", "kubectl", "config", "current-context").stdout == "tiny\n"
        echoed = script(lab.name, "run", "sh", "-c", "cat; echo err >&2; exit 7", input="in")
        assert (echoed.stdout, echoed.stderr, echoed.returncode) == ("in", "err\n", 7)

        lab.edit_stack(
            lambda cluster: cluster["pools"]["all"]["hosts"].update(new={"address": "192.0.2.9", "user": "ops"})
        )
        assert script(lab.name, "boot", "new").returncode == 0
        login = script(lab.name, "ssh", "new", "id -un; exit 5")
        assert (login.stdout, login.stderr, login.returncode) == ("ops\n", "", 5)

        for arguments, message in [
            (["kill", "old"], "no host is named 'old'; the lab has new"),
            (["up", "nonesuch"], "no stack is named 'nonesuch'"),
            (["up", "lab"], "is running the stack 'tiny'"),
            (["wipe"], "usage: scripts/lab wipe HOST"),
        ]:
            refusal = script(lab.name, *arguments)
            assert refusal.returncode != 0 and message in refusal.stderr and refusal.stderr.count("\n") == 1

        assert script(lab.name, "freeze", "new").returncode == 0
        assert traces(lab)
        assert script(lab.name, "down").returncode == 0
        assert traces(lab) == []
        assert "no lab is running" in script(lab.name, "run", "true").stderr


@pytest.mark.lab
def test_down_sweeps_up_after_a_crashed_test_run_and_spares_a_live_one():
    program = "from tests.lab import Lab; lab = Lab.start(); print(lab.name, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], cwd=CHECKOUT, **pipes) as run:
        lab = Lab.attach(run.stdout.readline().strip())
        unused = f"{lab.name}-unused"
        script(unused, "down")
        assert lab.running()
        run.kill()
    script(unused, "down")
    assert traces(lab) == []


@pytest.mark.daemons
@pytest.mark.parametrize(
    ("argv", "good"),
    [
        (["haproxy", "-c", "-f"], "listen api\n  bind :6443\n  mode tcp\n  server one 192.0.2.1:6443\n"),
        (
            ["keepalived", "-t", "-f"],
            "vrrp_instance a {\n interface eth0\n virtual_router_id 1\n virtual_ipaddress {\n 192.0.2.100/24\n }\n}\n",
        ),
        (["nft", "-c", "-f"], "table inet t {\n chain c {\n iif eth0 accept\n }\n}\n"),
    ],
    ids=["haproxy", "keepalived", "nft"],
)
def test_daemon_check_tells_good_from_bad(daemon_check, argv, good):
    def check(text):
        return daemon_check([*argv, "/etc/it.conf"], {"/etc/it.conf": text}, {"eth0": ["192.0.2.11/24"]})

    assert check(good).returncode == 0, check(good).stderr
    assert check(good + "nonsense here\n").returncode != 0
