"""stacks/Pulumi.hetzner.yaml on the double: VMs lost and replaced, and every kind of access rotated."""

import pytest

from tests.lab.wait import until
from tests.scenarios.deployment import new_private_key

pytestmark = [pytest.mark.lab, pytest.mark.full]

STACK = "hetzner"
SERVERS = {"server-1", "server-2", "server-3"}


def vm_ids(hetzner):
    return {name.removeprefix("prod-"): vm["id"] for name, vm in hetzner.state()["servers"].items()}


def test_a_vm_that_was_created_but_not_recorded_is_named_with_the_fix(site, hetzner):
    site.set(endpoint={"ipv6": True})
    hetzner.set_action_delay(30)
    site.interrupted_up(["vm-server-1", "creating"], then=lambda: until(lambda: vm_ids(hetzner), 60, "a VM"))
    hetzner.set_action_delay(0)
    orphans = sorted(vm_ids(hetzner))

    said = site.failing_up()

    assert any(f"already has a VM named prod-{name} that is not in this stack's state" in said for name in orphans)
    assert "delete it in Hetzner's console" in said
    for name in orphans:
        hetzner.delete_server(f"prod-{name}")
    site.pulumi("pulumi", "refresh", "--yes", "--skip-preview", "--clear-pending-creates")


def test_a_pool_that_sells_out_half_built_is_finished_by_the_advised_edit(site, hetzner):
    with site.edit() as cluster:
        cluster["pools"]["web"]["type"] = "cpx32"
    hetzner.sell_out("cpx32", "fsn1", after=1)
    assert "lower its count instead, and add a pool of another type" in site.failing_up()
    with site.edit() as cluster:
        cluster["pools"]["web"]["count"] = int("web-1" in vm_ids(hetzner))
        cluster["pools"]["more"] = {"role": "agent", "count": 1, "type": "cpx22", "location": "fsn1"}
    site.up()
    assert set(vm_ids(hetzner)) == set(site.outputs()["nodes"]) == site.ready_nodes() | {"lb-1", "lb-2"}

    floating_ipv6 = site.outputs()["sans"][1]
    site.set(adminCidrs=["198.51.100.7", "2001:db8:5::7"])
    assert not site.is_open(None, floating_ipv6, 6443)


def test_the_ssh_key_the_token_and_the_admins_address_rotate_in_place(site, hetzner):
    machines, starts = vm_ids(hetzner), site.process_starts("server-1", "more-1")
    old_token = site.lab.run("pulumi", "config", "get", "hcloud:token").stdout.strip()
    with site.writing():
        site.set_secret("sshPrivateKey", new_private_key())
        site.set_secret("hcloud:token", hetzner.add_token())
        hetzner.revoke_token(old_token)
        site.lab.run("sh", "-c", "ip address del 198.51.100.7/25 dev eth0; ip address add 198.51.100.8/25 dev eth0")
        site.lab.run("ip", "route", "replace", "default", "via", "198.51.100.1")
        assert not site.is_open(None, site.outputs()["nodes"]["server-1"]["address"], 22)
        site.set(adminCidrs=["198.51.100.8", "2001:db8:5::7"])
        site.up()
    assert (vm_ids(hetzner), site.process_starts("server-1", "more-1")) == (machines, starts)
    assert site.out("server-1", "grep -c . /root/.ssh/authorized_keys") == "1"
    site.lab.sh("server-1", "grep installed-by-k3mesh /root/.ssh/authorized_keys")
    site.lab.sh("lb-1", f"! grep -r {old_token} /etc/k3mesh")
    site.kubectl(f"--server=https://[{site.outputs()['sans'][1]}]:6443", "get", "--raw", "/readyz")


def test_the_first_server_deleted_out_of_band_rejoins_after_a_refresh(site, hetzner):
    with site.writing():
        hetzner.delete_server("prod-server-1")
        site.reconcile()
        assert "add --refresh to pulumi up (and to pulumi destroy)" in site.failing_up()
        said = site.up("--refresh")
    assert "bootstrapping" not in said
    assert site.etcd_members("server-1") == SERVERS


def test_the_floating_ip_survives_the_replacement_of_both_balancers(site, hetzner):
    address = site.outputs()["floatingIp"]
    with site.writing():
        with site.edit() as cluster:
            cluster["pools"]["front"] = cluster["pools"].pop("lb") | {"location": "nbg1"}
        site.up()
    assert site.outputs()["floatingIp"] == address
    assert hetzner.holder(address).startswith("prod-front-")
    assert not {"lb-1", "lb-2"} & set(vm_ids(hetzner))


def test_a_vm_whose_disk_holds_a_claimed_volume_is_not_deleted(site, hetzner):
    here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["more-1"]}]}
    shape = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    volume = {
        "capacity": {"storage": "1Gi"},
        "local": {"path": "/srv"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}},
    }
    claim = {"resources": {"requests": {"storage": "1Gi"}}}
    for kind, spec in (("PersistentVolume", volume), ("PersistentVolumeClaim", claim)):
        site.apply({"apiVersion": "v1", "kind": kind, "metadata": {"name": "data"}, "spec": shape | spec})
    until(lambda: site.get("pv", "data")["status"]["phase"] == "Bound", 60, "the claim to be bound")
    with site.edit() as cluster:
        cluster["pools"]["more"]["count"] = 0
    assert "more-1: its disk holds the volumes of the claims default/data" in site.failing_up()
    assert "more-1" in vm_ids(hetzner)
    with site.edit() as cluster:
        cluster["pools"]["more"]["count"] = 1


def test_a_dead_server_is_removed_from_etcd_and_from_hetzner(site, hetzner):
    with site.writing():
        site.lab.kill("server-3")
        with site.edit() as cluster:
            cluster["pools"]["server"]["count"] = 2
        assert "An even number of servers (2): etcd will not survive the loss of 1" in site.up()
    assert site.etcd_members("server-1") == {"server-1", "server-2"}
    assert "server-3" not in {*site.node_names(), *vm_ids(hetzner)}


def test_delete_protection_stops_a_destroy_before_anything_is_lost(site, hetzner):
    site.set(hetzner={"deleteProtection": True})
    site.up()
    machines = vm_ids(hetzner)
    assert "unschedulable" not in site.get("node", "more-1")["spec"]
    assert all(vm["protection"]["delete"] for vm in hetzner.state()["servers"].values())
    assert "protected" in site.pulumi("pulumi", "destroy", "--yes", succeeds=False)
    assert vm_ids(hetzner) == machines
    site.set(hetzner=None)
    site.up()


def test_destroy_after_a_vm_was_deleted_out_of_band_needs_a_refresh_and_says_so(site, hetzner):
    hetzner.delete_server("prod-more-1")
    said = site.pulumi("pulumi", "destroy", "--yes", "--skip-preview", succeeds=False)
    assert "more-1: no answer. If a VM was deleted outside Pulumi, add --refresh" in said
    site.destroy("--refresh")
    assert {kind: found for kind, found in hetzner.state().items() if found and kind != "actions"} == {}
