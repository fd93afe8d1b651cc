"""scripts/acceptance on spare machines, as someone who tries k3mesh runs it."""

import pytest

from tests.lab.segments import MIRROR_URL
from tests.lab.shell import CHECKOUT
from tests.scenarios.deployment import IMAGE, OLDER_K3S

pytestmark = [pytest.mark.lab, pytest.mark.full]

HOSTS = [("one", "192.0.2.11", "ops", 2222), ("two", "192.0.2.12", "ops"), ("three", "192.0.2.21")]
COMMAND = [
    *(CHECKOUT / "scripts/acceptance", "198.51.100.7", "--vip=192.0.2.100/24", f"--mirror={MIRROR_URL}"),
    *("--balancer=ops@192.0.2.11:2222", "--balancer=ops@192.0.2.12", "--server=192.0.2.21", f"--image={IMAGE}"),
    f"--version={OLDER_K3S}",
]


def report(site):
    return (site.lab.project / "acceptance-report.md").read_text()


def boots(site):
    return {site.out(host, "cat /proc/sys/kernel/random/boot_id") for host, *_ in HOSTS}


def test_an_unfit_host_is_reported_and_none_is_changed(site):
    site.lab.operator.offer_pulumi()
    site.lab.choose_systems({"two": "debian-13", "three": "debian-13"})
    site.lab.add_hosts(HOSTS)
    site.lab.sh("three", "touch /usr/local/bin/k3s")

    assert "Failed." in site.pulumi(*COMMAND, succeeds=False)

    assert "| The hosts are fit | FAILED |" in report(site)
    assert "server-1: it has a k3s" in report(site)
    site.lab.sh("one", "test ! -e /var/lib/k3mesh")
    site.lab.sh("three", "rm /usr/local/bin/k3s")


def test_a_failed_build_is_reported_with_the_hosts_journals_and_destroyed(site):
    site.lab.mirror.corrupt("v1.34.8+k3s1")

    assert "Failed." in site.pulumi(*COMMAND, "--version=v1.34.8+k3s1", succeeds=False)

    assert "| pulumi up builds the cluster and an app | FAILED |" in report(site)
    assert "checksum" in report(site)
    assert "## The journal of lb-1" in report(site)
    assert "| pulumi destroy removes it all | passed |" in report(site)


def test_it_passes_reboots_one_balancer_and_leaves_nothing(site):
    before = boots(site)

    assert "Passed." in site.pulumi(*COMMAND)

    assert report(site).count("| passed |") == 8
    assert "- lb-1 (balancer): Debian GNU/Linux 12" in report(site)
    assert "- server-1 (server): Debian GNU/Linux 13" in report(site)
    assert len(boots(site) - before) == 1
    for host, *_ in HOSTS:
        site.lab.sh(host, "test ! -e /var/lib/k3mesh")
    assert list((site.lab.folder / "tmp").glob("k3mesh-acceptance-*")) == []
