"""No flag of Pulumi's, and no VM's state, gets a disk deleted that was not given up."""

import json

import pytest

from tests.scenarios.deployment import cluster_of
from tests.unit.layouts import vms

pytestmark = [pytest.mark.lab, pytest.mark.full]

STACK = cluster_of("guarded", lb=vms("balancer", 1), server=vms("server", 1), web=vms("agent", 2))


def vm_ids(hetzner):
    return {name.removeprefix("guarded-"): vm["id"] for name, vm in hetzner.state()["servers"].items()}


def urn(site, ending):
    resources = json.loads(site.lab.run("pulumi", "stack", "export").stdout)["deployment"]["resources"]
    return next(resource["urn"] for resource in resources if resource["urn"].endswith(ending))


def attempt(site, *flags):
    run = site.lab.run("pulumi", "up", "--yes", "--skip-preview", *flags, check=False)
    said = run.stdout + run.stderr
    site.remember(said)
    assert "panic" not in said, said
    assert "Traceback" not in said, said
    return said


@pytest.mark.parametrize("over_ssh", [False, True])
def test_continue_on_error_keeps_the_servers_whose_successors_are_sold_out(site, hetzner, over_ssh):
    site.set(pools=STACK["pools"], applyOverSsh=over_ssh)
    site.up()
    machines = vm_ids(hetzner)
    with site.edit() as cluster:
        cluster["pools"]["new"] = cluster["pools"].pop("server") | {"type": "cpx32", "count": 3}
    # Either the look at the catalogue finds that, or the order does.
    hetzner.sell_out("cpx32", "fsn1", after=int(over_ssh))

    assert "Hetzner has no cpx32" in attempt(site, "--continue-on-error")

    hetzner.restock("cpx32", "fsn1")
    assert vm_ids(hetzner).items() >= machines.items()
    site.set(pools=STACK["pools"])
    site.up()
    assert vm_ids(hetzner) == machines


def test_a_vm_cannot_be_replaced_by_hand(site, hetzner):
    machines = vm_ids(hetzner)
    assert "it is your node, so keep it" in attempt(site, "--replace", urn(site, "vm-server-1"))
    assert vm_ids(hetzner) == machines
    site.up()


def test_a_run_that_leaves_out_the_retirement_deletes_no_vm(site, hetzner):
    machines = vm_ids(hetzner)
    with site.edit() as cluster:
        cluster["pools"]["web"]["count"] = 1
    refusal = "web-2: it has not been retired"
    assert refusal in attempt(site, "--target", urn(site, "vm-web-2"), "--target", urn(site, "web-2-guard"))
    attempt(site, "--target", urn(site, "vm-web-2"), "--target-dependents")
    assert vm_ids(hetzner) == machines
    assert refusal in attempt(site, "--exclude", urn(site, "-retire"))
    assert vm_ids(hetzner) == machines


def test_a_vm_that_is_off_keeps_its_retained_volume_until_that_is_given_up(site, hetzner):
    here = {"matchExpressions": [{"key": "openebs.io/nodename", "operator": "In", "values": ["web-2"]}]}
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "local": {"path": "/srv"}}
    spec |= {"nodeAffinity": {"required": {"nodeSelectorTerms": [here]}}, "persistentVolumeReclaimPolicy": "Retain"}
    site.apply({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "data"}, "spec": spec})
    site.lab.kill("web-2")

    assert "discardVolumes: [web-2]" in attempt(site, "--continue-on-error")

    assert "web-2" in vm_ids(hetzner)
    assert "unschedulable" not in site.get("node", "web-2")["spec"]
    site.set(discardVolumes=["web-2"])
    site.up()
    assert set(vm_ids(hetzner)) == {"lb-1", *site.node_names()} == {"lb-1", "server-1", "web-1"}


def test_destroy_needs_no_retirement(site, hetzner):
    site.destroy()
    assert not vm_ids(hetzner)
