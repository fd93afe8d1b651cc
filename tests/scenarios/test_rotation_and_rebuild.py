"""stacks/Pulumi.hetzner-three.yaml with a bucket: a rotation, an older snapshot, and the loss of everything."""

import json
import shutil

import pytest

from k3mesh.cli.stack_state import clusters_in
from k3mesh.remote.keys import public_key
from tests.lab import object_store
from tests.lab.shell import write
from tests.lab.wait import until
from tests.scenarios.deployment import cluster_of, hosts

pytestmark = [pytest.mark.lab, pytest.mark.full]

STACK = "hetzner-three"
SERVERS = ("server-1", "server-2", "server-3")
BACKUPS = {"s3": {"bucket": "snapshots", "endpoint": object_store.URL, "folder": "k3s/prod"}}
STARTS = "journalctl -u k3s -o cat | grep -c 'Starting k3s v'"
SSH = ("ssh", "-F/dev/null", "-oBatchMode=yes", "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null")


@pytest.fixture(scope="module")
def store(site):
    return object_store.ObjectStore(site.lab)


def k3mesh(site, *arguments, **options):
    return site.lab.run("k3mesh", *arguments, **options)


def keep_what_a_leaver_has(site):
    outputs = site.outputs()
    (stored,) = clusters_in(site.lab.run("pulumi", "stack", "export", "--show-secrets").stdout)
    write(site.lab.project / "old-key", stored.record.access.keyring.vm_key, 0o600)
    for name in ("kubeconfig", "serverToken", "agentToken"):
        write(site.lab.project / f"old-{name}", outputs[name])


def still_opens(site):
    def works(*argv):
        return not site.lab.run(*argv, check=False).returncode

    opened = {"kubeconfig" for _ in SERVERS * 2 if works("kubectl", "--kubeconfig=old-kubeconfig", "get", "ns")}
    for name, node in site.outputs()["nodes"].items():
        opened |= (
            {"key"} if works(*SSH, "-oIdentitiesOnly=yes", "-iold-key", f"root@{node['address']}", "true") else set()
        )
        for token in ("serverToken", "agentToken") if name in SERVERS else ():
            login = (site.lab.project / f"old-{token}").read_text().partition("::")[2]
            status = site.out(
                name, f"curl -sk -o /dev/null -w %{{http_code}} -u {login} https://127.0.0.1:6443/v1-k3s/config"
            )
            opened |= {token} if status != "401" else set()
    return opened


def test_up_proves_that_each_server_uploads(site, hetzner, store):
    store.offer_keys()
    site.set(backups=BACKUPS, sshKeys={"ana": public_key((site.lab.operator.home / ".ssh/id_ed25519").read_text())})
    assert "is on its disk, but not in the bucket" in site.failing_up()
    store.call("create_bucket", Bucket="snapshots")
    site.up()
    assert [key.rpartition("-")[0] for key in store.keys("snapshots")] == [
        f"k3s/prod/upload-check-{name}" for name in SERVERS
    ]


def test_a_deleted_snapshot_is_gone_everywhere_and_doctor_misses_it(site, store):
    site.wait_until_healthy()
    for key in store.keys("snapshots"):
        deleted = json.loads(k3mesh(site, "snapshot", "delete", key.rpartition("/")[2], "--json").stdout)["deleted"]
        assert [copy["server"][:6] for copy in deleted] == ["server", "s3"]
    assert store.keys("snapshots") == []
    assert [finding["code"] for finding in site.findings("--timeout=10")] == ["bucket-stale"]


def test_doctor_and_ssh_need_only_a_key_of_ones_own(site):
    site.kubectl("create", "secret", "generic", "kept", "--from-literal=word=swordfish")
    k3mesh(site, "snapshot", "save", "--name", "day-one")
    address, without = site.outputs()["nodes"]["server-2"]["address"], {"PULUMI_CONFIG_PASSPHRASE": "wrong"}
    assert "known_hosts has no key" in k3mesh(site, "doctor", "--via", address, check=False).stderr
    site.lab.run("ssh", "-oStrictHostKeyChecking=accept-new", address, "true")
    k3mesh(site, "doctor", "--via", address, "--timeout=10", cwd="/", env=without)
    said = k3mesh(
        site, "ssh", "--via", f"root@{address}", "server-3", "cat /var/lib/k3mesh/record", cwd="/", env=without
    )
    assert '"mesh"' in said.stdout
    assert "PRIVATE KEY" not in said.stdout
    assert '"token"' not in said.stdout


def test_a_rotation_resumes_fails_no_request_and_shuts_the_old_credentials_out(site):
    keep_what_a_leaver_has(site)
    assert still_opens(site) == {"kubeconfig", "serverToken", "agentToken", "key"}
    k3mesh(site, "snapshot", "export-secrets", "--output", "day-one.json")
    site.kubectl("create", "clusterrolebinding", "app", "--clusterrole=edit", "--serviceaccount=default:default")
    before = {name: int(site.out(name, STARTS)) for name in SERVERS}
    with site.writing(token=site.kubectl("create", "token", "default").strip()):
        site.set(rotate=1)
        assert "rotate" in k3mesh(site, "plan", "--deployed").stdout
        assert "hcloud" not in site.pulumi("pulumi", "preview").partition("Outputs:")[0]
        site.interrupted_up(["server-1: is healthy"])
        assert "are now refused" in site.up()
    assert site.failed_writes.read_text() == ""
    assert still_opens(site) == set()
    assert {name: int(site.out(name, STARTS)) - before[name] for name in SERVERS} == dict.fromkeys(SERVERS, 2)
    assert "before-rotation-server-1" in k3mesh(site, "snapshot", "list").stdout


def test_a_new_vm_joins_afterwards_and_taking_rotate_out_brings_nothing_back(site):
    with site.edit() as cluster:
        del cluster["rotate"]
        cluster["pools"]["web"] = cluster["pools"]["server"] | {"role": "agent", "count": 1}
    site.up()
    assert site.ready_nodes() == {*SERVERS, "web-1"}
    assert still_opens(site) == set()


def test_a_snapshot_from_before_the_rotation_is_restored_from_the_bucket_and_revokes_again(site, store):
    site.kubectl("delete", "secret", "kept")
    site.lab.sh("server-1", "rm /var/lib/rancher/k3s/server/db/snapshots/day-one-*")
    (name,) = (key.rpartition("/")[2] for key in store.keys("snapshots"))
    k3mesh(site, "restore", "--snapshot", name, "--yes")
    assert site.get("secret", "kept")["data"] == {"word": "c3dvcmRmaXNo"}
    assert still_opens(site) == set()
    site.wait_until_healthy()


def test_an_empty_checkout_rebuilds_the_cluster_on_other_machines(site, store):
    identity = site.identity()
    with site.writer() as acknowledged:
        until(lambda: len(acknowledged()) > 3, 30, "some writes")
        written = acknowledged()
        k3mesh(site, "snapshot", "save")
    path = k3mesh(site, "snapshot", "export-secrets").stdout.strip()
    outdated, secrets = ((site.lab.project / name).read_text() for name in ("day-one.json", path))
    uploaded = store.keys("snapshots")
    site.destroy()
    shutil.rmtree(site.lab.operator.backend / ".pulumi")

    cluster = cluster_of("again", server=hosts("server", ("main", 41)), agent=hosts("agent", ("web-1", 42)))
    site.lab.use_stack(cluster | {"endpoint": {}, "backups": BACKUPS, "restoreFrom": "latest"})
    store.offer_keys()
    site.set_secret("restoreSecrets", outdated)
    assert "but has a later server token" in site.failing_up()
    site.set_secret("restoreSecrets", secrets)
    assert "starts the snapshot's workloads" in site.up()

    assert (site.identity(), site.node_names(), store.keys("snapshots")) == (identity, {"main", "web-1"}, uploaded)
    assert site.get("secret", "kept")["data"] == {"word": "c3dvcmRmaXNo"}
    assert written <= set(site.patiently("get", "configmaps", "-o", "jsonpath={..metadata.name}").split())
    site.assert_no_changes()


def test_without_restore_from_it_is_the_real_cluster(site, store):
    site.set(restoreFrom=None)
    site.up()
    assert any("upload-check-main" in key for key in store.keys("snapshots"))
    site.wait_until_healthy()
