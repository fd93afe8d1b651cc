"""Packages, kernel modules and k3s's SELinux policy, with real dnf and rpm."""

import platform

import pytest

from k3mesh.node.host import dnf, facts, rhel, selinux, updates
from k3mesh.node.system import HostError
from tests.lab.systems import RHEL_LIKE
from tests.lab.toolchain import debian
from tests.lab.toolchain.rhel_like import KERNEL, NEW_KERNEL
from tests.node.chroot import chroot

pytestmark = [pytest.mark.daemons, pytest.mark.full]

RUNNING, NEXT = (f"{kernel}.{platform.machine()}" for kernel in (KERNEL, NEW_KERNEL))
DEAD = """printf '%s\\n' [dead] baseurl=file:///nowhere gpgkey=file:///nowhere/key skip_if_unavailable={} \
    > /etc/yum.repos.d/dead.repo"""
# The kernel is this machine's, so its name and one module of the extra package are made up.
MODULE = "from_the_extra_package"
MODPROBE = f"#!/bin/sh\n[ ! -e /etc/modprobe.d/forbid.conf ] && rpm -q kernel-modules-extra-{RUNNING}\n"


@pytest.fixture
def host(tmp_path, request):
    system, release = debian.system(RHEL_LIKE), getattr(request, "param", RUNNING)
    files = {
        "/usr/local/sbin/modprobe": (MODPROBE, 0o755),
        "/usr/local/sbin/python3": (
            '#!/bin/sh\nexec /usr/local/bin/python3 -I -B -c "$(cat /uname.py)$4" "$5"\n',
            0o755,
        ),
        "/uname.py": f"import platform; platform.release = lambda: {release!r}",
    }
    with chroot(tmp_path, system / "root", system / "repo", files) as host:
        yield host


def for_pods(host):
    return host.call(rhel.adapt, packages=[], modules=[MODULE], inner_links=["cni0"])


def test_only_what_is_missing_is_installed_despite_a_dead_repository(host):
    host.sh(DEAD.format(0))
    assert host.call(dnf.ensure, packages=["socat", "system-release(releasever)"]) == ["socat"]
    assert host.call(dnf.ensure, packages=["socat", "nftables"]) == ["nftables"]
    host.sh("socat -V; nft --version")
    with pytest.raises(HostError, match=r"(?s)`dnf install haproxy nfs-common` failed.*nfs-common"):
        host.call(dnf.ensure, packages=["haproxy", "nfs-common"])


def test_upgrades_are_listed_and_applied_and_a_dead_repository_hides_none(host):
    host.sh(f"dnf -qy install haproxy kernel-core-{RUNNING}; sed -i s/enabled=0/enabled=1/ /etc/yum.repos.d/lab.repo")
    assert host.call(updates.pending)["packages"] == ["haproxy", "kernel-core"]
    assert host.call(updates.upgrade)["packages"] == ["haproxy", "kernel-core"]
    assert host.call(updates.pending)["packages"] == []
    host.sh(DEAD.format(1))
    with pytest.raises(HostError, match=r"(?s)`dnf check-update` failed.*dead"):
        host.call(updates.pending)


@pytest.mark.parametrize("kernels", [[RUNNING], [RUNNING, NEXT]], ids=["one kernel", "another waits for a reboot"])
def test_the_modules_are_those_of_the_running_kernel_and_of_the_next(host, kernels):
    def gathered():
        found = host.call(facts.gather, paths=[], modules=[MODULE], program_folders=[])
        return found["missing_modules"], found["offers_modules"]

    host.sh("; sleep 1; ".join(f"dnf -qy install kernel-core-{kernel}" for kernel in kernels))
    assert gathered() == ([MODULE], True)
    assert host.call(rhel.adapt, packages=[], modules=[], inner_links=[]) == []
    wanted = [f"kernel-modules-extra-{kernel}" for kernel in kernels]
    assert for_pods(host) == wanted
    assert sorted(host.sh("rpm -q kernel-modules-extra").split()) == wanted
    assert (gathered(), for_pods(host)) == (([], False), [])

    host.sh("mkdir -p /etc/modprobe.d; touch /etc/modprobe.d/forbid.conf")
    with pytest.raises(HostError, match=f"cannot load {MODULE}"):
        for_pods(host)


@pytest.mark.parametrize("host", [f"6.12.0-1.el10.{platform.machine()}"], indirect=True)
def test_a_kernel_that_has_left_the_repositories_is_to_be_upgraded(host):
    with pytest.raises(HostError, match="dnf -y upgrade kernel && reboot"):
        for_pods(host)


def test_the_policy_comes_from_the_hosts_own_repository_and_its_folder_returns_after_a_cleanup(host):
    host.call(selinux.install_k3s_policy)
    assert host.sh("rpm -q --quiet k3s-selinux container-selinux; ls /etc/yum.repos.d") == "lab.repo"
    host.sh("rm -r /var/lib/rancher/k3s/agent")
    host.call(selinux.install_k3s_policy)
    assert host.sh("cat /var/lib/lab-selinux/labelled").count("overlayfs/snapshots") == 1


def test_ranchers_repository_is_tried_next_and_not_left_behind_when_it_is_out_of_reach(host):
    host.sh("sed -i '/^name=base/a exclude=k3s-selinux' /etc/yum.repos.d/lab.repo; echo retries=1 >> /etc/dnf/dnf.conf")
    with pytest.raises(HostError, match=r"If it cannot reach rpm\.rancher\.io, install k3s-selinux there"):
        host.call(selinux.install_k3s_policy)
    assert "https://rpm.rancher.io/k3s/stable/" in host.sh("cat /var/log/dnf.log")
    assert host.sh("ls /etc/yum.repos.d") == "lab.repo"


@pytest.mark.parametrize("before", ["on", "off"])
def test_haproxys_boolean_outlasts_a_reboot_and_is_put_back(host, before):
    host.sh(f"setsebool haproxy_connect_any {before}")
    for _ in range(2):
        host.call(rhel.adapt, packages=["haproxy"], modules=[], inner_links=[])
    assert host.sh("rm /run/lab-selinux-*; getsebool haproxy_connect_any").endswith("on")
    host.call(selinux.undo)
    assert host.sh("getsebool haproxy_connect_any").endswith(before)
