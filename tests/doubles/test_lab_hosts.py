"""The lab's network and hosts behave as docs/lab.md says."""

import hashlib
import re

import pytest

from tests.lab import Lab, LabError
from tests.lab.mirror import BINARY, CHECKSUMS
from tests.lab.segments import MIRROR_URL
from tests.lab.wait import until

pytestmark = pytest.mark.lab

HOSTS = [
    ("dual", ["192.0.2.11", "2001:db8:1::11"]),
    ("six", ["2001:db8:5::20"]),
    ("mapped", ["198.51.100.130"]),
    ("inside", ["192.168.1.20"], "ops", 2222),
]


@pytest.fixture(scope="module")
def lab():
    with Lab.start() as lab:
        lab.choose_systems({"six": "debian-13", "inside": "debian-13"})
        lab.add_hosts(HOSTS)
        yield lab


def pings(lab, source, target, options=""):
    return lab.sh(source, f"ping -c 1 -W 1 {options} {target}", check=False).returncode == 0


def seen_from(lab, source, target):
    """The address that a connection from `source` appears to come from."""
    lab.sh(source, "umask 077; cat >/run/key", input=(lab.operator.home / ".ssh/id_ed25519").read_text())
    ssh = "ssh -n -i /run/key -oStrictHostKeyChecking=no -oConnectTimeout=5"
    return lab.sh(source, f"{ssh} {lab.host(target).addresses[0]} 'echo $SSH_CLIENT'").stdout.split()[0]


def login(lab, user, address, *arguments):
    options = ["-oBatchMode=yes", "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-oConnectTimeout=2"]
    return lab.run("ssh", *options, f"{user}@{address}", *arguments, check=False)


def test_the_router_has_no_way_out(lab):
    assert lab.router_sh("ip -4 route show default; ip -6 route show default").stdout == ""
    # A lookup in its table, so nothing is sent.
    assert "unreachable" in lab.router_sh("ip route get 203.0.113.99", check=False).stderr


def test_each_host_boots_the_system_chosen_for_it(lab):
    for host, release in (("dual", "12"), ("six", "13")):
        said = lab.sh(host, ". /etc/os-release; echo $VERSION_ID; systemctl is-system-running --wait").stdout
        assert said.split() == [release, "running"]
    with pytest.raises(LabError, match="no system is named 'debian-9'"):
        lab.choose_systems("debian-9")


def test_a_host_has_only_its_own_families(lab):
    assert pings(lab, "dual", "2001:db8:5::20")
    assert lab.sh("six", "ip -4 route").stdout == ""
    assert lab.sh("mapped", "ip -6 address show dev eth0").stdout == ""


def test_a_mapped_host_is_known_only_by_an_address_that_it_lacks(lab):
    assert "198.51.100.130" not in lab.sh("mapped", "ip address").stdout
    assert pings(lab, "dual", "198.51.100.130")
    assert not pings(lab, "dual", "172.20.0.130")
    assert seen_from(lab, "mapped", "dual") == "198.51.100.130"


def test_a_site_dials_out_and_only_the_operator_dials_in(lab):
    assert not pings(lab, "dual", "192.168.1.20")
    assert login(lab, "ops", "192.168.1.20", "-p", "2222", "sudo id -un").stdout == "root\n"
    assert "Permission denied" in login(lab, "root", "192.168.1.20", "-p", "2222", "true").stderr
    before = lab.network.sites()["site1"]
    assert seen_from(lab, "inside", "mapped") == before

    after = lab.faults.renumber_site("inside")
    assert after != before
    until(lambda: seen_from(lab, "inside", "mapped") == after, 20, "the new outside address")
    assert login(lab, "ops", "192.168.1.20", "-p", "2222", "true").returncode == 0


def test_a_low_mtu_is_a_silent_black_hole(lab):
    lab.faults.limit_mtu("dual", 1400)
    for source, target, headers in (("mapped", "192.0.2.11", 28), ("dual", "2001:db8:5::20", 48)):
        assert pings(lab, source, target, f"-M do -s {1400 - headers}")
        assert not pings(lab, source, target, f"-M do -s {1401 - headers}")
        assert "mtu" not in lab.sh(source, f"ip route get {target}").stdout
    lab.faults.limit_mtu("dual", None)
    assert pings(lab, "mapped", "192.0.2.11", "-M do -s 1472")


def test_a_link_can_be_delayed(lab):
    def fastest_round_trip():
        return float(re.search(r"mdev = ([\d.]+)", lab.sh("dual", "ping -c 3 -i 0.1 198.51.100.130").stdout)[1])

    lab.faults.delay("mapped", 40)
    assert until(fastest_round_trip, 20, "a ping over the delay line") >= 75
    lab.faults.delay("mapped", None)
    until(lambda: fastest_round_trip() < 40, 20, "the delay to end")


@pytest.mark.parametrize("host", ["mapped", "six"])
def test_packages_install_offline(lab, host):
    assert lab.sh(host, "command -v wg nft haproxy keepalived iptables", check=False).stdout == ""
    lab.sh(host, "apt-get update && apt-get install --yes --no-install-recommends wireguard-tools && wg genkey")
    lab.sh(host, "apt-get install --simulate --no-install-recommends needrestart")


def test_power(lab):
    def identity():
        return lab.sh("dual", "cat /etc/machine-id /etc/ssh/ssh_host_ed25519_key.pub").stdout.splitlines()

    first = identity()
    lab.sh("dual", "touch /var/lib/rancher/kept /root/kept /tmp/lost /run/lost; ip address add 192.0.2.99/24 dev eth0")
    lab.freeze("dual")
    assert pings(lab, "mapped", "192.0.2.11")
    assert "banner exchange" in login(lab, "root", "192.0.2.11", "true").stderr
    lab.thaw("dual")
    until(lambda: login(lab, "root", "192.0.2.11", "true").returncode == 0, 20, "a login after the thaw")

    lab.reboot("dual")
    assert lab.sh("dual", "find /tmp /run -name lost; ip -oneline address show to 192.0.2.99").stdout == ""
    lab.sh("dual", "touch /run/lost; systemctl poweroff", check=False)
    until(lambda: not lab.host("dual").pid() or lab.sh("dual", "test -e /run/nologin"), 20, "the shutdown", 0.01)
    lab.boot("dual")
    assert lab.sh("dual", "find /run -name lost").stdout == ""
    lab.kill("dual")
    assert not pings(lab, "mapped", "192.0.2.11")
    with pytest.raises(LabError, match="dual is not running"):
        lab.sh("dual", "true")
    lab.boot("dual")
    until(lambda: pings(lab, "mapped", "192.0.2.11"), 20, "the host to answer")
    assert identity() == first
    assert len(lab.sh("dual", "find /root /var/lib/rancher -name kept").stdout.split()) == 2

    lab.freeze("dual")
    lab.wipe("dual")
    assert set(identity()).isdisjoint(first)
    assert lab.sh("dual", "find /root /var/lib/rancher -name kept").stdout == ""


def test_the_operator_has_nothing_of_the_caller(lab, monkeypatch):
    for name in ("SSH_AUTH_SOCK", "HCLOUD_TOKEN", "KUBECONFIG", "PULUMI_ACCESS_TOKEN", "https_proxy"):
        monkeypatch.setenv(name, "from-outside")
    assert "from-outside" not in lab.run("env").stdout
    assert f"userknownhostsfile {lab.operator.home}/.ssh/known_hosts" in lab.run("ssh", "-G", "192.0.2.11").stdout
    assert (lab.operator.home / ".ssh/known_hosts").read_text() == ""


def test_the_mirror_can_serve_a_binary_that_fails_its_checksum(lab):
    def matches():
        release = f"{MIRROR_URL}/v1.35.9%2Bk3s2"
        lab.run("curl", "--fail", "--output", "download", f"{release}/{BINARY}")
        digest = hashlib.sha256((lab.project / "download").read_bytes()).hexdigest()
        return f"{digest}  {BINARY}" in lab.run("curl", "--fail", f"{release}/{CHECKSUMS}").stdout.splitlines()

    assert matches()
    lab.mirror.corrupt("v1.35.9+k3s2")
    assert not matches()
    lab.mirror.restore("v1.35.9+k3s2")
    assert matches()
    assert "404" in lab.run("curl", "--fail", f"{MIRROR_URL}/latest/{BINARY}", check=False).stderr
