"""Agents, balancers, dead hosts and drift, on a cluster with one server, under a client that keeps writing."""

import pytest

from tests.lab.wait import until
from tests.scenarios.deployment import cluster_of, hosts, new_private_key, pod

pytestmark = [pytest.mark.lab, pytest.mark.full]

VIP = "192.0.2.100"
CORE = ("lb-1", "lb-2", "server-1")
BUDGET = {
    "apiVersion": "policy/v1",
    "kind": "PodDisruptionBudget",
    "metadata": {"name": "keep-one"},
    "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "shop"}}},
}
# The stand-in's own key and CA, with 30 days left.
AGE_CERTIFICATE = """cd /var/lib/rancher/k3s/server/tls
openssl x509 -x509toreq -in client-admin.crt -key client-admin.key -copy_extensions copy -out old.csr
openssl x509 -req -in old.csr -copy_extensions copy -CA client-ca.crt -CAkey client-ca.key -days 30 -out old.crt
mv old.crt client-admin.crt"""


def shop():
    template = {part: pod("shop", nodeSelector={"shop": "here"})[part] for part in ("metadata", "spec")}
    spec = {"replicas": 1, "selector": {"matchLabels": {"app": "shop"}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "shop"}, "spec": spec}


def peers(site, host):
    return set(site.out(host, "wg show k3mesh peers").split())


def public_key(site, host):
    return site.out(host, "wg show k3mesh public-key")


def test_a_small_cluster_is_built_with_a_warning(site):
    pools = {
        "lb": hosts("balancer", ("lb-1", 11), ("lb-2", 12)),
        "server": hosts("server", ("server-1", 21)),
        "old": hosts("agent", ("old-1", 31), labels={"shop": "here"}),
    }
    site.lab.use_stack(cluster_of("agents", **pools) | {"drainTimeout": 8})
    assert "A single server: the API and the cluster's data will not survive its loss" in site.up()
    site.apply(shop(), BUDGET)
    site.patiently("rollout", "status", "deployment/shop")


def test_a_pool_swap_joins_first_and_a_blocked_drain_names_the_pod_and_its_budget(site):
    before, old_key = site.process_starts(*CORE), public_key(site, "old-1")
    site.lab.sh("old-1", "cp /etc/wireguard/k3mesh.conf /root/k3mesh.conf")
    with site.writing():
        with site.edit() as cluster:
            del cluster["pools"]["old"]
            cluster["pools"]["new"] = hosts("agent", ("new-1", 41), ("new-2", 42), labels={"shop": "here"})
        said = site.failing_up()
        assert "old-1: its drain did not finish in 8 s: the pod default/shop-" in said
        assert "The disruption budget keep-one" in said
        assert site.ready_nodes() == {"server-1", "old-1", "new-1", "new-2"}

        site.kubectl("scale", "deployment/shop", "--replicas=2")
        site.patiently("rollout", "status", "deployment/shop")
        site.up()

    assert site.node_names() == {"server-1", "new-1", "new-2"}
    assert site.process_starts(*CORE) == before
    assert all(old_key not in peers(site, host) for host in (*CORE, "new-1"))
    server = site.outputs()["nodes"]["server-1"]["meshAddress"]
    site.lab.sh("old-1", "test ! -e /usr/local/bin/k3s && wg-quick up /root/k3mesh.conf")
    assert not site.is_open("old-1", server, 6443)
    site.lab.sh("old-1", "wg-quick down /root/k3mesh.conf")
    site.kubectl("delete", "deployment/shop", "pdb/keep-one")


def test_labels_and_taints_follow_the_stack_file_without_a_restart(site):
    def node():
        found = site.get("node", "new-1")
        return found["metadata"]["labels"], {taint["key"] for taint in found["spec"].get("taints", [])}

    before = site.process_starts("new-1")
    site.kubectl("label", "node", "new-1", "mine=kept")
    site.kubectl("taint", "node", "new-1", "mine=kept:PreferNoSchedule")
    with site.writing():
        with site.edit() as cluster:
            cluster["pools"]["new"] |= {"labels": {"node-role.kubernetes.io/web": True}, "taints": "gpu=a:NoSchedule"}
        site.up()
        labels, taints = node()
        assert (labels["node-role.kubernetes.io/web"], "shop" in labels, taints) == ("true", False, {"gpu", "mine"})

        with site.edit() as cluster:
            cluster["pools"]["new"] |= {"labels": {}, "taints": []}
        site.up()
    labels, taints = node()
    assert ("node-role.kubernetes.io/web" in labels, labels["mine"], taints) == (False, "kept", {"mine"})
    assert site.process_starts("new-1") == before


def test_renaming_a_host_or_changing_a_fixed_range_is_refused_and_touches_nothing(site):
    before, original = site.process_starts(*CORE, "new-1"), site.lab.cluster
    renamed = hosts("agent", ("renamed", 41), ("new-2", 42))
    site.lab.edit_stack(lambda cluster: cluster["pools"].update(new=renamed))
    site.lab.edit_stack(lambda cluster: cluster.update(network={"podCidr": "10.50.0.0/16"}))
    said = site.failing_up()
    assert "renamed: this machine is already the node new-1" in said
    assert "server-1: network.podCidr is fixed at bootstrap, when it was 10.42.0.0/16" in said
    site.lab.edit_config(lambda config: config.update({"k3mesh:cluster": original}))
    assert site.process_starts(*CORE, "new-1") == before
    site.assert_no_changes()


def test_offline_lets_changes_through_and_a_dead_host_can_be_removed(site):
    site.lab.kill("new-2")
    with site.writing():
        with site.edit() as cluster:
            # A cleaned host joins as if it were blank.
            cluster["pools"]["again"] = hosts("agent", ("old-1", 31))
        assert "If it is down for now, set offline: [new-2]" in site.failing_up()
        site.set(offline="new-2")
        site.up()
        assert site.node_names() == {"server-1", "new-1", "new-2", "old-1"}

        with site.edit() as cluster:
            del cluster["pools"]["new"]["hosts"]["new-2"], cluster["offline"]
        assert "new-2 at 192.0.2.42 could not be cleaned" in site.up()
    assert site.node_names() == {"server-1", "new-1", "old-1"}
    assert len(peers(site, "new-1")) == 4


def test_both_balancers_are_replaced_in_one_run_and_a_wiped_agent_rejoins(site):
    site.lab.wipe("new-1")
    site.lab.kill("lb-2")
    with site.writing():
        with site.edit() as cluster:
            cluster["pools"]["lb"] = hosts("balancer", ("front-1", 13), ("front-2", 14))
        assert "new-1: the host key at 192.0.2.41 is not the expected one" in site.failing_up()
        with site.edit() as cluster:
            cluster["pools"]["new"]["hosts"]["new-1"]["generation"] = 1
        site.up()
    assert site.holder(VIP, "lb-1", "lb-2", "front-1", "front-2").startswith("front")
    assert site.outputs()["floatingIp"] == VIP
    assert site.ready_nodes() == {"server-1", "new-1", "old-1"}
    site.lab.sh("lb-1", "! pgrep haproxy")

    # The one that was off while it was removed comes back, and must leave the address alone.
    site.lab.boot("lb-2")
    until(lambda: site.out("lb-2", "cat /run/k3mesh/balancer-unfit") == "1", 30, "lb-2 to give up")
    assert site.holder(VIP, "lb-2", "front-1", "front-2").startswith("front")
    site.lab.kill("lb-2")


def test_the_ssh_key_is_rotated_in_place(site):
    def installed():
        return site.out("new-1", "grep installed-by-k3mesh /root/.ssh/authorized_keys").splitlines()

    before = site.process_starts("server-1", "new-1", "front-1")
    with site.writing():
        site.set_secret("sshPrivateKey", new_private_key())
        site.up()
        (first,) = installed()
        # From here on only the stack's keys open this host.
        site.lab.sh("new-1", "sed -i '/installed-by-k3mesh/!d' /root/.ssh/authorized_keys")
        site.set_secret("sshPrivateKey", new_private_key())
        site.up()
    (second,) = installed()
    assert second != first
    assert site.process_starts("server-1", "new-1", "front-1") == before


def test_reconcile_repairs_drift_and_renews_certificates(site):
    files = {"new-1": "/etc/rancher/k3s/config.yaml", "front-1": "/etc/k3mesh/haproxy.cfg"}
    original = {host: site.out(host, f"cat {path}") for host, path in files.items()}
    site.lab.sh("new-1", f"echo 'debug: true' >> {files['new-1']}")
    site.lab.sh("front-1", f"rm {files['front-1']} && nft delete table inet k3mesh")
    site.lab.sh("server-1", AGE_CERTIFICATE)
    kubeconfig, untouched = site.outputs()["kubeconfig"], site.process_starts("old-1")
    with site.writing():
        site.reconcile()
        site.up()
    assert {host: site.out(host, f"cat {path}") for host, path in files.items()} == original
    site.lab.sh("front-1", "nft list table inet k3mesh")
    site.lab.sh("server-1", "openssl x509 -checkend 30000000 -in /var/lib/rancher/k3s/server/tls/client-admin.crt")
    assert site.outputs()["kubeconfig"] != kubeconfig
    assert site.process_starts("old-1") == untouched
    until(lambda: site.kubectl("get", "nodes"), 30, "the new kubeconfig")


def test_cleaned_hosts_join_another_cluster(site):
    pools = {"lb": hosts("balancer", ("lb-1", 11)), "server": hosts("server", ("old-1", 31))}
    site.destroy()
    site.lab.use_stack(cluster_of("another", **pools))
    assert "A single balancer" in site.up()
    assert site.ready_nodes() == {"old-1"}
