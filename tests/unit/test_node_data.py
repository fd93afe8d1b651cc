"""What the node program does to snapshots, etcd's data and mounts, with a k3s that is a shell script."""

import errno
import os
import subprocess

import pytest

from k3mesh.node import cleanup, serve, system
from k3mesh.node.host import disks, facts, lease
from k3mesh.node.k3s import control, etcd_log, release, reset, snapshots
from k3mesh.node.system import HostError

JOINING = 'server: "https://192.0.2.100:6443"\ntoken: "t"\n'
MOVES_THE_DATA = "mv server/db/etcd server/db/etcd-old; mkdir server/db/etcd; echo new > server/db/etcd/data"


@pytest.fixture
def data(tmp_path, monkeypatch):
    """k3s's folder, behind a symbolic link."""
    (tmp_path / "disk").mkdir()
    (data := tmp_path / "rancher").symlink_to("disk")
    database = data / "server/db"
    places = {
        system: {"STATE": tmp_path / "state", "LOCK": tmp_path / "lock"},
        release: {"BINARY": tmp_path / "k3s", "LINKS": ()},
        control: {"DATABASE": database, "PASSWORDS": data / "server/cred/passwd", "stop": lambda *_, **__: None},
        etcd_log: {"DATABASE": database},
        snapshots: {"FOLDER": database / "snapshots", "BINARY": tmp_path / "k3s"},
        reset: {"DATABASE": database, "_ETCD": database / "etcd", "JOIN_CONFIG": tmp_path / "join.yaml"},
        cleanup: {"DATA": data, "_K3S_FOLDERS": [f"{data}/server"], "_MOUNTS": tmp_path / "mounts"},
    }
    for module, values in places.items():
        for name, value in values.items():
            monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(os, "sync", lambda: None)
    for name in ("db/etcd/data", "db/snapshots/nightly-1", "token", "agent-token", "tls/ca.key", "cred/passwd"):
        system.write(data / "server" / name, "old")
    system.write(tmp_path / "join.yaml", JOINING)
    return data


def k3s_does(data, script):
    system.write(release.BINARY, f"#!/bin/sh\ncd {data}\n{script}\n", 0o755)


SAVES = 'echo x > server/db/snapshots/nightly-2; echo "Snapshot nightly-2 saved." >&2'
UNLESS_LOCAL = 'case "$*" in *--etcd-s3=false*) ;; *) {};; esac; '


@pytest.mark.parametrize("script", ["true", "echo Snapshot nightly-3 saved."], ids=["silence", "no file"])
def test_an_older_snapshot_is_not_passed_off_as_the_new_one(data, script):
    k3s_does(data, script)
    with pytest.raises(HostError, match="saved no snapshot"):
        snapshots.save("nightly", upload=False)


@pytest.mark.parametrize("bucket", ["true", "exit 1"], ids=["the upload fails", "it is unusable"])
def test_a_broken_bucket_is_named_and_costs_no_local_snapshot(data, bucket):
    k3s_does(data, UNLESS_LOCAL.format(bucket) + SAVES)
    assert snapshots.save("nightly", upload=False)["name"] == "nightly-2"
    (snapshots.FOLDER / "nightly-2").unlink()
    with pytest.raises(HostError, match="nightly-2 is on its disk, but not in the bucket"):
        snapshots.save("nightly", upload=True)


def test_an_uploaded_snapshot_is_announced_twice(data):
    k3s_does(data, f"{SAVES}; {SAVES}")
    assert snapshots.save("nightly", upload=True)["name"] == "nightly-2"


@pytest.mark.parametrize("ending", ["exit 0", "exit 1"])
def test_a_reset_without_k3s_own_words_is_undone(data, ending):
    k3s_does(data, f"{MOVES_THE_DATA}; {ending}")
    assert not reset.perform("a", None, "")["done"]
    assert [(data / "server/db/etcd/data").read_text(), reset.JOIN_CONFIG.read_text()] == ["old", JOINING]


def test_a_refused_snapshots_passwords_do_not_stop_the_next_start(data):
    passwords = control.PASSWORDS
    k3s_does(data, f"grep token: {reset.JOIN_CONFIG} > {passwords}; exit 1")
    reset.perform("a", None, "", {"token": "older"})
    assert (passwords.read_text(), passwords.stat().st_mtime) == ('token: "older"\n', 0)


def test_a_reset_is_remembered_and_keeps_a_copy(data):
    k3s_does(data, f"! grep server: {reset.JOIN_CONFIG} && {MOVES_THE_DATA}; echo membership has been reset >&2")
    reset.perform("a", None, "")
    assert (reset.outcome("a")["done"], reset.outcome("b")["done"], reset.is_unfinished()) == (True, False, True)
    assert system.read(f"{reset.outcome('a')['copy']}/etcd/data") == "old"
    assert [(data / "server/db/etcd/data").read_text(), reset.JOIN_CONFIG.read_text()] == ["new\n", JOINING]


def test_a_reset_that_a_power_cut_ended_is_undone_at_the_next_look(data, monkeypatch):
    def cut(*arguments, real=reset._run_k3s):
        real(*arguments)
        raise KeyboardInterrupt

    k3s_does(data, MOVES_THE_DATA)
    monkeypatch.setattr(reset, "_run_k3s", cut)
    with pytest.raises(KeyboardInterrupt):
        reset.perform("a", None, "")
    assert not reset.outcome("a")["done"]
    assert [(data / "server/db/etcd/data").read_text(), reset.JOIN_CONFIG.read_text()] == ["old", JOINING]


def test_a_server_that_joins_anew_keeps_its_snapshots_and_none_of_its_credentials(data):
    moved = control.set_database_aside("k3s")
    assert sorted(os.listdir(moved)) == ["cred", "etcd", "tls"]
    assert [snapshot["name"] for snapshot in snapshots.listed()] == ["nightly-1"]


def frame(record):
    padding = -len(record) % 8
    return len(record).to_bytes(7, "little") + bytes([padding and 0x80 | padding]) + record + bytes(padding)


def test_the_last_commit_is_read_from_a_log_with_a_torn_end(data):
    def state(commit):
        return frame(b"\x08\x03\x10\x01\x1a" + bytes([5 + len(commit)]) + b"\x08\x02\x10\x01\x18" + commit)

    (folder := data / "server/db/etcd/member/wal").mkdir(parents=True)
    entry = frame(b"\x08\x02\x10\x01\x1a\x02\x18\x7f")
    (folder / "0-0.wal").write_bytes(state(b"\x05"))
    (folder / "1-9.wal").write_bytes(state(b"\x09") + state(b"\xac\x02") + entry + state(b"\xad\x02")[:-9])
    assert etcd_log.committed() == 300


@pytest.mark.parametrize("mount", ["db", "db/snapshots", "db/snapshots/a share", "manifests"])
def test_cleanup_deletes_nothing_across_a_mount(data, mount):
    system.write(data / "server" / mount / "theirs", "kept")
    escaped = str((data / "server" / mount).resolve()).replace(" ", "\\040")
    cleanup._MOUNTS.write_text(f"nas:/share {escaped} nfs rw 0 0\n")

    with pytest.raises(HostError, match="is a mount"):
        cleanup._remove_k3s(data / "kept")

    assert [path.read_text() for path in data.resolve().rglob("theirs")] == ["kept"]
    assert len(list(data.resolve().rglob("nightly-1"))) == 1
    assert not (data / "server/tls").exists()
    assert {"token", "agent-token"} <= set(os.listdir(data / "kept"))


@pytest.fixture
def on_another_disk(data, monkeypatch):
    """`server` is a mount, out of which nothing can be renamed."""

    def rename(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "rename", rename)
    cleanup._MOUNTS.write_text(f"/dev/sdb {(data / 'server').resolve()} ext4 rw 0 0\n")


def test_snapshots_on_a_disk_of_their_own_are_kept(data, on_another_disk):
    cleanup._remove_k3s(data / "kept")
    assert (data / "kept/snapshots/nightly-1").read_text() == "old"
    assert not (data / "server/db").exists()


def test_a_share_inside_that_disk_is_not_moved_off_it(data, on_another_disk):
    system.write(share := data.resolve() / "server/db/snapshots/share/theirs", "kept")
    cleanup._MOUNTS.write_text(f"{cleanup._MOUNTS.read_text()}nas:/share {share.parent} nfs rw 0 0\n")
    with pytest.raises(OSError, match="cross-device"):
        cleanup._remove_k3s(data / "kept")
    assert share.exists()


def test_a_refused_reset_puts_the_data_back_on_its_disk(data, on_another_disk):
    k3s_does(data, MOVES_THE_DATA)
    assert not reset.perform("attempt", None, "v1")["done"]
    assert (data / "server/db/etcd/data").read_text() == "old"


def test_an_empty_disk_is_no_other_cluster(tmp_path):
    for folder in ("server/lost+found", "server/db/lost+found/#12"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "server/lost+found/#11").touch()
    assert not facts.holds_a_file(str(tmp_path / "server"))
    (tmp_path / "server/db/state.db").touch()
    assert facts.holds_a_file(str(tmp_path / "server"))
    assert facts.holds_a_file(str(tmp_path / "server/db/state.db"))
    assert not facts.holds_a_file(str(tmp_path / "agent"))


def test_a_held_lock_is_named_before_the_operator_gives_the_host_up(data):
    with system.exclusive():
        reply = serve._answer({"verb": "k3s.reset.finish", "args": {}, "seconds": 1.5})
    assert f"(process {os.getpid()}) has held {system.LOCK} for 1 s" in reply["error"]


def test_a_full_disk_is_named_with_any_error(data, monkeypatch):
    request = {"verb": "system.send", "args": {"path": "/absent", "offset": 0}}
    assert "full" not in serve._answer(request)["error"]
    monkeypatch.setattr(disks, "_LEAST_BYTES", 2**70)
    assert "its disk at / is full" in serve._answer(request)["error"]


def test_a_lease_ends_with_its_process_or_its_renewals(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "FILE", tmp_path / "lease")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other, monkeypatch.context() as as_other:
        as_other.setattr(os, "getpid", lambda: other.pid)
        assert lease.take("a", "theirs") is None
        assert lease.take("b", "ours")["holder"] == "theirs"
    assert lease.take("b", "ours") is None
    assert lease.take("c", "a third")["holder"] == "ours"
    monkeypatch.setattr(lease, "SECONDS", 0)
    assert lease.take("c", "a third") is None
