"""stacks/Pulumi.onprem.yaml, through its jump host and with two agents: upgrades, reboots, snapshots and restores."""

import hashlib
import json
import re

import pytest

from tests.lab import object_store
from tests.lab.wait import until
from tests.scenarios.deployment import hosts

pytestmark = [pytest.mark.lab, pytest.mark.full]

OLD, NEW, BROKEN = "v1.36.2+k3s1", "v1.37.2+k3s1", "v1.37.1+k3s1"
SERVERS = ("server-1", "server-2", "server-3")
AGENTS = ("agent-1", "agent-2")
NODES = (*SERVERS, *AGENTS)


def versions(site):
    return {name: site.out(name, "k3s --version").split()[2] for name in NODES}


def k3mesh(site, *argv, **options):
    return site.lab.run("k3mesh", *argv, **options)


def regenerate(site, *names):
    for name in names:
        site.lab.wipe(name)
    with site.edit() as cluster:
        for host in (cluster["pools"]["server"]["hosts"][name] for name in names):
            host["generation"] = host.get("generation", 0) + 1


def test_the_onprem_stack_is_built_with_a_warning_for_distant_servers(site):
    site.lab.use_stack("onprem")
    site.lab.faults.delay("server-3", 8)
    (store := object_store.ObjectStore(site.lab)).offer_keys()
    store.call("create_bucket", Bucket="snapshots")
    with site.edit() as cluster:
        cluster["pools"]["agent"] = hosts("agent", ("agent-1", 31), ("agent-2", 32))
        cluster["backups"] = {
            "schedule": "0 */6 * * *",
            "retention": 8,
            "s3": {"bucket": "snapshots", "endpoint": object_store.URL},
        }
    said = site.up()
    site.lab.faults.delay("server-3", None)

    assert 16 <= int(re.search(r"server-1 and server-3 are (\d+) ms apart", said)[1]) < 40
    assert "server-1 and server-2 are" not in said
    config = site.out("server-2", "cat /etc/rancher/k3s/config.yaml")
    assert 'etcd-snapshot-schedule-cron: "0 */6 * * *"' in config
    assert 'etcd-s3-secret-key: "a-secret: #key"' in config
    assert "a-secret" not in said + site.lab.run("pulumi", "stack", "export").stdout


def test_a_skipped_minor_and_a_corrupt_download_are_refused_before_any_restart(site):
    before = site.process_starts(*NODES)
    site.set(version="v1.38.0+k3s1")
    assert "would skip a minor version from v1.36.2+k3s1" in site.failing_up()
    site.lab.mirror.corrupt("v1.36.6+k3s1")
    site.set(version="v1.36.6+k3s1")
    assert "It was not used: check the mirror" in site.failing_up()
    assert site.process_starts(*NODES) == before


@pytest.mark.parametrize(
    "edit", [{"version": BROKEN}, {"k3s": {"kube-apiserver-arg": "no-such-flag=1"}}], ids=["release", "flag"]
)
def test_a_bad_edit_stops_at_one_server_and_its_revert_heals(site, edit):
    site.lab.mirror.serve_broken(BROKEN)
    others = site.process_starts(*NODES[1:])
    with site.writing():
        site.set(**{"version": OLD, **edit})
        assert "server-1: k3s keeps exiting, so no further node was touched" in site.failing_up()
        site.set(version=OLD, k3s=None)
        site.up()
    assert site.process_starts(*NODES[1:]) == others
    assert set(versions(site).values()) == {OLD}


def test_an_upgrade_takes_a_snapshot_then_servers_then_agents_and_up_does_not_undo_it(site):
    with site.writing():
        site.set(version=NEW)
        said = site.up()
    assert set(versions(site).values()) == {NEW}
    assert "saved the snapshot before-upgrade-server-" in said
    events = list(dict.fromkeys(re.findall(r"([\w-]+): (restarting|is healthy)", said)))
    assert events == [(name, event) for name in NODES for event in ("restarting", "is healthy")]

    site.set(version=OLD)
    assert f"is a downgrade from {NEW}" in site.failing_up()
    site.set(version=NEW)
    site.up()


def test_reboot_takes_every_host_in_turn(site):
    holder = site.holder("192.0.2.100", "lb-1", "lb-2")
    before = {name: site.out(name, "cat /proc/sys/kernel/random/boot_id") for name in ("lb-1", "lb-2", *NODES)}
    site.kubectl("cordon", "agent-2")
    site.run_web_pods("agent-1")
    with site.writing():
        order = json.loads(k3mesh(site, "reboot", "--json").stdout)["rebooted"]
    assert order[1:] == [holder, *NODES]
    assert all(site.out(name, "cat /proc/sys/kernel/random/boot_id") != boot for name, boot in before.items())
    assert [node["metadata"]["name"] for node in site.get("nodes")["items"] if node["spec"].get("unschedulable")] == [
        "agent-2"
    ]
    assert site.get("pods")["items"] == []


def test_a_restore_from_a_broken_snapshot_leaves_the_cluster_as_it_was(site):
    (site.lab.project / "broken").write_text("not a snapshot")
    assert "is no etcd snapshot" in k3mesh(site, "restore", "--snapshot", "broken", "--yes", check=False).stderr
    # One that only k3s finds fault with.
    k3mesh(site, "snapshot", "download", "--output", "whole")
    data = bytes(8192) + (site.lab.project / "whole").read_bytes()[8192:-32]
    (site.lab.project / "broken").write_bytes(data + hashlib.sha256(data).digest())
    with site.writing():
        failed = k3mesh(site, "restore", "--snapshot", "broken", "--yes", check=False)
        assert "The servers were started as they were" in failed.stderr
        for server in SERVERS:
            until(lambda server=server: site.etcd_members(server) == set(SERVERS), 90, f"{server} to be back")
            until(lambda server=server: site.lab.sh(server, "systemctl is-active k3s"), 90, f"{server} to be ready")


def test_restore_takes_the_survivor_with_the_newest_data(site):
    site.lab.sh("server-1", "systemctl stop k3s")
    site.patiently("create", "configmap", "unknown-to-the-first")
    for server in ("server-2", "server-3"):
        site.lab.sh(server, "systemctl stop k3s")
    assert json.loads(k3mesh(site, "restore", "--yes", "--json").stdout)["restoredOn"] != "server-1"
    assert site.get("configmap", "unknown-to-the-first")
    assert site.etcd_members("server-1") == set(SERVERS)


def test_restore_recovers_lost_quorum_from_one_survivor(site):
    identity = site.identity()
    site.kubectl("create", "configmap", "before-the-loss")
    assert "etcd has a quorum" in k3mesh(site, "restore", "--yes", check=False).stderr
    site.lab.kill("server-1")
    regenerate(site, "server-2")

    declined = k3mesh(site, "restore", input="n\n", check=False)
    assert (declined.returncode, "server-3 becomes the only etcd member" in declined.stderr) == (1, True)
    site.lab.sh("server-3", "systemctl is-enabled k3s")
    site.set(offline=["server-1"])
    said = k3mesh(site, "restore", input="y\n").stdout

    assert "server-3: its old data is in /var/lib/rancher/k3s/server/db-before-" in said
    assert site.get("configmap", "before-the-loss")
    assert site.identity() == identity
    # server-2's new generation is an edit, which a restore does not apply.
    assert site.ready_nodes() == set(NODES) - {"server-1", "server-2"}
    site.up()
    assert site.ready_nodes() == set(NODES) - {"server-1"}

    site.lab.boot("server-1")
    site.set(offline=None)
    assert "server-1 was given up as lost in a restore" in site.failing_up()


def test_with_all_servers_gone_up_bootstraps_nothing_and_a_snapshot_brings_the_cluster_back(site):
    identity = site.identity()
    site.kubectl("create", "secret", "generic", "kept", "--from-literal=word=swordfish")
    site.lab.stop("s3")
    said = k3mesh(site, "snapshot", "save", "--name", "nightly", check=False).stderr
    name = re.search(r"the snapshot (nightly-\S+) is on its disk, but not in the bucket", said)[1]
    assert name in k3mesh(site, "snapshot", "list").stdout
    assert k3mesh(site, "snapshot", "download", name).stdout.strip() == name
    assert (site.lab.project / name).stat().st_mode & 0o077 == 0

    regenerate(site, *SERVERS)
    said = site.failing_up()
    assert "k3mesh never bootstraps a second cluster" in said
    assert "k3mesh restore" in said
    for server in SERVERS:
        site.lab.sh(server, "test ! -e /var/lib/rancher/k3s/server")

    k3mesh(site, "restore", "--snapshot", name, "--yes")
    object_store.ObjectStore(site.lab)

    assert site.identity() == identity
    assert site.get("secret", "kept")["data"] == {"word": "c3dvcmRmaXNo"}
    assert site.etcd_members("server-2") == set(SERVERS)
    until(lambda: site.ready_nodes() == set(NODES), 60, "every node")
    site.up("--refresh")
    site.assert_no_changes()
