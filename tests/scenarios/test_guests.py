"""stacks/Pulumi.guests.yaml, in which a balancer and the agent have kernels of their own."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab.shell import CHECKOUT, call
from tests.lab.wait import until
from tests.scenarios import web

pytestmark = [pytest.mark.lab, pytest.mark.guests]

VIP = "192.0.2.100"
CONTAINER, GUEST = BALANCERS = ("lb-1", "lb-2")
GUESTS = (GUEST, "agent-1")
NODES = {"server-1", "server-2", "server-3", "agent-1"}
SECONDS = 600


def lab_script(site, *arguments):
    return call(CHECKOUT / "scripts/lab", *arguments, env=os.environ | {"K3MESH_LAB": site.lab.name}).stdout


def wait_until_served_by(site, balancer):
    until(lambda: site.holder(VIP, *BALANCERS) == balancer, SECONDS, f"{balancer} to hold the address")
    wait_for_the_app(site)
    until(lambda: site.ready_nodes() == NODES, SECONDS, "every node to be ready", 2)


def wait_for_the_app(site):
    def answers():
        return all(web.OPERATOR in web.fetch(site, f"{scheme}://{VIP}", web.MIRROR) for scheme in ("http", "https"))

    until(answers, SECONDS, "the app to answer", 2)


def fail_over(site, away_from, onto):
    until(lambda: site.wait_until_standing_by(onto) is None, SECONDS, f"{onto} to stand by")
    lab_script(site, "kill", away_from)
    wait_until_served_by(site, onto)
    lab_script(site, "boot", away_from)


def test_up_builds_the_cluster(site):
    assert "Things to try" in lab_script(site, "up", "guests")
    until(lambda: site.ready_nodes() == NODES, SECONDS, "every node to be ready", 2)


def test_the_guests_have_debians_kernel_with_cgroup_v2_and_wireguard(site):
    for guest in GUESTS:
        assert "deb13" in site.out(guest, "uname -r")
        assert site.out(guest, "stat --file-system --format=%T /sys/fs/cgroup") == "cgroup2fs"
        # wireguard-go's device is of the type tun.
        assert " k3mesh: " in site.out(guest, "ip link show type wireguard")
        assert site.out(guest, "pgrep wireguard-go || true") == ""


def test_an_app_on_the_guest_answers_at_the_floating_address_and_pods_talk(site):
    web.run_mirror(site, "agent-1")
    wait_for_the_app(site)
    assert site.out("agent-1", "cat /proc/$(pgrep -ox nc)/cgroup").startswith("0::/kubepods/")
    site.run_web_pods("server-1")
    blob = f"http://{site.pod_addresses()['server-1']}:8080/blob"
    fetched = site.lab.run("kubectl", "exec", "mirror", "--", "sh", "-c", f"wget -qO- {blob} | wc -c")
    assert int(fetched.stdout) == 10 * 2**20


def test_the_address_fails_over_onto_the_guest_and_back(site):
    if site.holder(VIP, *BALANCERS) == GUEST:
        fail_over(site, GUEST, CONTAINER)
    fail_over(site, CONTAINER, GUEST)
    fail_over(site, GUEST, CONTAINER)


def test_the_cluster_survives_the_guests_reboot(site):
    with ThreadPoolExecutor() as pool:
        list(pool.map(site.lab.reboot, GUESTS))
    wait_for_the_app(site)
    until(lambda: site.lab.run("k3mesh", "doctor", "--timeout=60"), SECONDS, "doctor to find nothing", 2)
    site.assert_no_changes()
