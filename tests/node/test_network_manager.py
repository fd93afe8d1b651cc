"""Which links real NetworkManager leaves alone."""

import pytest

from k3mesh.node.host import rhel
from tests.lab.systems import RHEL_LIKE
from tests.lab.toolchain import debian
from tests.node.chroot import chroot

pytestmark = [pytest.mark.daemons, pytest.mark.full]

# With /sys read-only it knows that there is no udev to wait for.
START = """
mount -t sysfs -o ro sysfs /sys
mkdir -p /run/dbus && dbus-uuidgen --ensure && dbus-daemon --system
NetworkManager
timeout 60 sh -c 'until nm-online --quiet --wait-for-startup; do sleep 0.2; done'
nmcli connection add type bridge ifname br-owners ipv4.method disabled ipv6.method disabled bridge.stp no
"""
LINKS = """
nmcli general reload
for link in br-pods k3mesh other; do ip link add $link up type veth peer name to-$link; ip link set to-$link up; done
nmcli connection down bridge-br-owners && nmcli connection up bridge-br-owners
"""


def test_it_keeps_off_our_links_but_not_off_one_that_the_owner_has_a_profile_for(tmp_path):
    system = debian.system(RHEL_LIKE)
    with chroot(tmp_path, system / "root", system / "repo") as host:
        host.sh(START)
        host.call(rhel.adapt, packages=[], modules=[], inner_links=["br-*"])
        host.sh(LINKS)
        states = dict(line.split(":") for line in host.sh("nmcli --get-values DEVICE,STATE device").splitlines())
    assert {link for link in ("br-owners", "br-pods", "k3mesh", "other") if states[link] == "unmanaged"} == {
        *("br-pods", "k3mesh")
    }
