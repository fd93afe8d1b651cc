"""What is checked in a snapshot, which one is the latest, and where a download may land."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest

from k3mesh.cli.git_ignore import keep_out_of_git
from k3mesh.lifecycle.k3s.backups.snapshot_file import checked
from k3mesh.lifecycle.k3s.backups.snapshots import newest_of_ours
from k3mesh.plan.backups import bucket_of
from k3mesh.plan.credentials import token_hash
from k3mesh.remote.bucket import Item, Origin
from k3mesh.remote.report import Failure
from tests.unit.layouts import SEGMENT
from tests.unit.made_up_facts import SERVER_PASSWORD, job_of
from tests.unit.made_up_snapshots import RECORD, bootstrap, field, sealed, snapshot_file, value

PLAN, OURS = job_of(SEGMENT).k3s, bootstrap(sealed())
S3 = {"backups": {"s3": {"bucket": "snapshots", "endpoint": "http://192.0.2.9:9000/", "folder": "/k3s/prod/"}}}


def node(pods=b"10.42.3.0/24", kubelet=b"v1.36.0+k3s1", revision=9):
    return value("/registry/minions/web-1", field(1, pods) + field(7, kubelet), revision)


def test_the_newest_record_counts_wherever_it_lies(tmp_path):
    later = bootstrap(sealed(RECORD | {"server": "later", "node": "its agent's"}, revision=300))
    file = snapshot_file(tmp_path / "snapshot", later, OURS, node(b"10.9.0.0/24", revision=2), node())
    assert checked(file, [SERVER_PASSWORD, "later"], PLAN).agent_password == "its agent's"
    with pytest.raises(Failure, match="opens with none of the server tokens"):
        checked(file, [SERVER_PASSWORD], PLAN)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (node(kubelet=b"v1.37.0+k3s1"), "is from k3s v1.37.0"),
        (node(pods=b"10.244.1.0/24"), "has pods in 10.244.1.0/24. Set network.podCidr"),
        (value("/registry/servicecidrs/kubernetes", field(1, b"10.96.0.0/12")), "Services in 10.96.0.0/12"),
        (value("/registry/ranges/serviceips", field(2, b"10.96.0.0/12")), "Services in 10.96.0.0/12"),
        (value("/registry/daemonsets/kube-system/cilium", b"any"), "has Cilium"),
    ],
)
def test_a_snapshot_that_does_not_fit_the_stack_is_refused(tmp_path, more, words):
    with pytest.raises(Failure, match=words):
        checked(snapshot_file(tmp_path / "snapshot", OURS, more), [SERVER_PASSWORD], PLAN)


@pytest.mark.parametrize(
    "spoil", [lambda data: data[:-1], lambda data: data[:5000] + b"x" + data[5001:], lambda _: b""]
)
def test_a_damaged_one_is_refused(tmp_path, spoil):
    (file := snapshot_file(tmp_path / "snapshot")).write_bytes(spoil(file.read_bytes()))
    with pytest.raises(Failure, match="is damaged"):
        checked(file, [SERVER_PASSWORD], PLAN)


def test_a_compressed_one_is_read(tmp_path):
    snapshot_file(tmp_path / "snapshot")
    shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "snapshot")
    assert checked(tmp_path / "packed.zip", [SERVER_PASSWORD], PLAN).server_password == SERVER_PASSWORD


def latest(*origins):
    client = SimpleNamespace(origin=lambda name: Origin(*origins[int(name)]))
    found = newest_of_ours(client, [Item(str(number), 1, number) for number in range(len(origins))], ["old", "new"])
    return found and int(found.name)


def test_latest_is_this_clusters_own():
    old, new, other = map(token_hash, ("old", "new", "other"))
    assert latest(("ours", old), ("ours", new), ("theirs", other)) == 1
    assert latest(("theirs", other)) is None
    assert latest(("ours", new), (None, None)) == 1
    with pytest.raises(Failure, match="1 is this cluster's latest snapshot, but has a later server token"):
        latest(("ours", new), ("ours", other))


def test_the_bucket_is_the_one_that_k3s_is_given_and_a_drill_has_none():
    job, drill = job_of(SEGMENT | S3), job_of(SEGMENT | S3 | {"restoreFrom": "latest"})
    bucket = bucket_of(job.k3s, job.tokens)
    assert (bucket.url, str(bucket), bucket.key("a")) == (
        "http://192.0.2.9:9000",
        "s3://snapshots/k3s/prod",
        "k3s/prod/a",
    )
    assert bucket.model_copy(update={"folder": ""}).key("a") == "a"
    assert not any("s3" in flag for node in drill.k3s.nodes.values() for flag in node.flags)


@pytest.mark.parametrize("name", ["snapshot", "a [b]*", "#1"])
def test_git_ignores_a_download_and_nothing_else(tmp_path, name):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (folder := tmp_path / "sub folder").mkdir()
    for _ in range(2):
        keep_out_of_git(folder / name)
    for path in (folder / name, folder / "a b", tmp_path / "snapshot"):
        path.touch()
    seen = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard"], cwd=tmp_path, text=True)
    assert seen.splitlines() == ["snapshot", "sub folder/a b"]
    assert (tmp_path / ".git/info/exclude").read_text().count("folder") == 1
