"""stacks/Pulumi.hetzner-three.yaml on the double: from one VM to three, and on to balancers of their own."""

import time

import pytest

from tests.lab.wait import until
from tests.scenarios import web

pytestmark = [pytest.mark.lab, pytest.mark.full]

STACK = "hetzner-three"
JUMP = "198.51.100.20"
NODES = ("server-1", "server-2", "server-3")


def set_count(site, count):
    with site.edit() as cluster:
        cluster["pools"]["server"]["count"] = count


def test_one_vm_is_a_cluster(site, hetzner):
    set_count(site, 1)
    assert "the Hetzner token is on machines that run pods" in site.up()
    web.run_mirror(site, "server-1", probed=False)
    assert web.client_seen(site, site.outputs()["floatingIp"]) == {web.OPERATOR}
    assert not site.is_open(None, site.outputs()["nodes"]["server-1"]["address"], 80)


def test_it_grows_to_three_at_the_same_address_with_no_restart(site, hetzner):
    address, k3s = site.outputs()["floatingIp"], "systemctl show -p InvocationID k3s"
    before = site.out("server-1", k3s)
    with site.writing(), web.visited(site, address):
        set_count(site, 3)
        site.up()
    assert (site.ready_nodes(), site.outputs()["floatingIp"], site.out("server-1", k3s)) == (
        set(NODES),
        address,
        before,
    )
    site.pulumi("pulumi", "preview", "--refresh", "--expect-no-changes")
    site.wait_until_healthy()


def test_the_floating_ip_leaves_a_server_that_stops_balancing(site, hetzner):
    address = site.outputs()["floatingIp"]
    first = hetzner.holder(address)
    site.lab.sh(first, "systemctl stop k3mesh-haproxy")
    until(lambda: hetzner.holder(address) != first, 30, "the address to move")
    assert web.client_seen(site, address) == {web.OPERATOR}
    site.lab.sh(first, "systemctl start k3mesh-haproxy")


def test_a_new_type_resizes_each_vm_with_its_disk(site, hetzner):
    def vms():
        listed = hetzner.state()["servers"].values()
        return {vm["id"]: (vm["server_type"]["name"], vm["primary_disk_size"]) for vm in listed}

    before, asked = vms(), time.time()
    site.kubectl("delete", "pod", "mirror")
    with site.writing():
        with site.edit() as cluster:
            cluster["pools"]["server"]["type"] = "cpx32"
        site.interrupted_up(["starting as cpx32"])
        site.up()
    assert vms() == dict.fromkeys(before, ("cpx32", 80))
    assert (hetzner.count("POST", "poweroff", since=asked), hetzner.count("POST", "change_type", since=asked)) == (0, 3)
    assert not any(node["spec"].get("unschedulable") for node in site.get("nodes")["items"])
    web.run_mirror(site, "server-1", probed=False)


def test_a_balancer_takes_the_address_and_the_token_off_the_servers(site, hetzner):
    address = site.outputs()["floatingIp"]
    site.pulumi("pulumi", "refresh", "--yes", "--skip-preview")
    with site.writing(), web.visited(site, address):
        with site.edit() as cluster:
            cluster["pools"]["lb"] = cluster["pools"]["server"] | {"role": "balancer", "count": 1}
        site.up()
    assert hetzner.holder(address) == "three-lb-1"
    assert "three-endpoint" not in hetzner.state()["firewalls"]
    for node in NODES:
        site.lab.sh(node, f"! test -e /etc/k3mesh/balancer-watch.json && ! ip address | grep -F ' {address}/'")
    site.wait_until_healthy()


def test_ssh_goes_through_a_jump_host_that_alone_is_admitted(site, hetzner):
    site.lab.add_host("jump-1", JUMP)
    with site.edit() as cluster:
        cluster["sshCidrs"] = [JUMP]
        for pool in cluster["pools"].values():
            pool["jump"] = f"root@{JUMP}"
    site.up()
    assert not site.is_open(None, site.outputs()["nodes"]["server-1"]["address"], 22)
    assert site.lab.run("k3mesh", "ssh", "server-1", "echo $SSH_CLIENT").stdout.split()[0] == JUMP
    assert site.ready_nodes() == set(NODES)


def test_destroy_leaves_nothing(site, hetzner):
    site.destroy()
    assert not any(found for kind, found in hetzner.state().items() if kind != "actions")
