"""scripts/lab treats a guest as docs/lab.md says."""

import os

import pytest

from tests.lab import Lab, LabError
from tests.lab.shell import CHECKOUT, call
from tests.lab.wait import until

pytestmark = [pytest.mark.lab, pytest.mark.guests]

ADDRESSES = ["192.0.2.9", "2001:db8:1::9"]


@pytest.fixture(scope="module")
def lab():
    with Lab.start() as lab:
        lab.add_host("guest", ADDRESSES, "ops", 2222, system="debian-13-guest")
        yield lab


def script(lab, *arguments):
    return call(CHECKOUT / "scripts/lab", *arguments, env=os.environ | {"K3MESH_LAB": lab.name}).stdout


def accepts(lab, address=ADDRESSES[0]):
    return lab.run("timeout", "5", "bash", "-c", f"</dev/tcp/{address}/2222", check=False).returncode == 0


def test_it_is_on_the_labs_network_and_has_a_shell_without_it(lab):
    assert all(accepts(lab, address) for address in ADDRESSES)
    assert script(lab, "ssh", "guest", "id -un; sudo id -un") == "ops\nroot\n"
    lab.faults.partition("guest", True)
    assert not accepts(lab)
    done = lab.sh("guest", "cat; echo err >&2; exit 7", input="in", check=False)
    assert (done.stdout, done.stderr, done.returncode) == ("in", "err\n", 7)
    lab.faults.partition("guest", False)


def test_a_frozen_guest_answers_nothing(lab):
    script(lab, "freeze", "guest")
    assert not accepts(lab)
    script(lab, "thaw", "guest")
    until(lambda: accepts(lab), 60, "the guest to answer")


def test_a_power_cut_keeps_its_disk_and_a_wipe_does_not(lab):
    def identity():
        return script(lab, "ssh", "guest", "cat /etc/machine-id /etc/ssh/ssh_host_ed25519_key.pub").splitlines()

    first = identity()
    lab.sh("guest", "touch /root/kept /run/lost; sync")
    script(lab, "kill", "guest")
    assert not accepts(lab)
    with pytest.raises(LabError, match="guest is not running"):
        lab.sh("guest", "true")
    script(lab, "boot", "guest")
    assert lab.sh("guest", "find /root /run -name kept -o -name lost").stdout == "/root/kept\n"
    assert identity() == first

    script(lab, "wipe", "guest")
    assert lab.sh("guest", "find /root -name kept").stdout == ""
    assert set(identity()).isdisjoint(first)


def test_down_ends_qemu(lab):
    (qemu,) = lab.host("guest").cgroup.pids()
    script(lab, "down")
    until(lambda: not os.path.exists(f"/proc/{qemu}/exe"), 20, "qemu to end")
    assert not lab.folder.exists()
