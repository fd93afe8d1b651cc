"""`k3s etcd-snapshot` and `k3s server --cluster-reset`."""

import contextlib
import re
import shutil
import socket
import time
from pathlib import Path

from . import addresses, bootstrap, bootstrap_record, config, etcd, paths, s3
from .client import Client, tls
from .process import Component, Failure, Fatal, command_line, log, retry, run

_ALIASES = {"name": "etcd-snapshot-name", "dir": "etcd-snapshot-dir", "s3": "etcd-s3"}
_TEMPORARY = "127.0.0.1:2399"


def command(arguments):
    verb, *flags = arguments or ["help"]
    flags = [re.sub(r"^--(name|dir|s3)\b", lambda match: f"--{_ALIASES[match[1]]}", flag) for flag in flags]
    settings = config.load("server", flags)
    folder = Path(settings.get("etcd-snapshot-dir") or paths.DB / "snapshots")
    try:
        bucket = s3.Bucket(settings) if settings.enabled("etcd-s3") else None
    except Failure as error:  # then k3s writes no local file either
        raise Fatal(f"see server log for details: {error}") from error
    if verb == "save":
        _save(settings, folder, bucket)
    elif verb in ("ls", "list"):
        _list(folder)
    else:
        raise Fatal(f"the stand-in has no etcd-snapshot {verb!r}; it has save and ls")


def _save(settings, folder, bucket):
    if not paths.WAL.exists():
        raise Fatal("etcd datastore disabled")
    etcd.etcdctl([etcd.LOCAL_URL], "endpoint", "status")  # a save would wait for a stopped server for ever
    name = f"{settings.get('etcd-snapshot-name') or 'on-demand'}-{settings.node_name}-{int(time.time())}"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        etcd.etcdctl([etcd.LOCAL_URL], "snapshot", "save", folder / name)
    except (OSError, Failure):
        return  # only the server's log tells
    log(f"Snapshot {name} saved.")
    if bucket:
        api = Client("127.0.0.1:6443", tls(bootstrap.SERVER_CA, paths.TLS / "client-admin"))
        cluster_id = api.get("/api/v1/namespaces/kube-system")["metadata"]["uid"]
        token_hash = bootstrap_record.key_of(bootstrap.passwords()["server"]).removeprefix(bootstrap_record.PREFIX)
        with contextlib.suppress(Failure):  # only the server's log tells
            bucket.upload(folder / name, cluster_id=cluster_id, node_name=settings.node_name, token_hash=token_hash)
            log(f"Snapshot {name} saved.")


def _list(folder):
    rows = [("Name", "Location", "Size", "Created")]
    for path in sorted(folder.glob("*"), key=lambda path: path.stat().st_mtime):
        created = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(path.stat().st_mtime))
        rows.append((path.name, f"file://{path}", str(path.stat().st_size), created))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(" ".join(map(str.ljust, row, widths)).rstrip())


def reset_cluster(settings):
    """Make this server the only member, of its own data or of a snapshot's."""
    snapshot = settings.get("cluster-reset-restore-path")
    _check_reset(settings, snapshot)
    own = addresses.choose(settings, addresses.host_interfaces())
    token = bootstrap.server_token(settings)
    if paths.PASSWORDS.exists():  # before it looks at the snapshot
        bootstrap.write_tokens(settings, token)
    name = etcd.new_name(settings.node_name)
    folder = _unpack(paths.SERVER / snapshot, name, etcd.peer_url(own.node_ip)) if snapshot else paths.ETCD
    flags = {
        "name": name,
        "data-dir": folder,
        "force-new-cluster": str(not snapshot).lower(),
        "listen-client-urls": f"http://{_TEMPORARY}",
        "advertise-client-urls": f"http://{_TEMPORARY}",
        "listen-peer-urls": "http://127.0.0.1:2400",
        "log-level": "error",
    }
    temporary = Component(command_line("etcd", flags), grace=10)
    datastore = etcd.Datastore(Client(_TEMPORARY, None))
    (member,) = retry("Waiting for etcd", datastore.members, 0.25)
    datastore.call("cluster/member/update", ID=member["ID"], peerURLs=[etcd.peer_url(own.node_ip)])
    bootstrap.Shared(datastore, token.password).recover()
    temporary.stop()
    if snapshot:
        etcd.set_data_aside()
        folder.rename(paths.ETCD)
    paths.write(paths.ETCD / "name", name)
    bootstrap.write_tokens(settings, token)
    paths.write(paths.RESET_FLAG, "")
    log("Managed etcd cluster membership has been reset, restart without --cluster-reset flag now.")


def _check_reset(settings, snapshot):
    if not settings.enabled("cluster-reset"):
        raise Fatal("invalid flag use; --cluster-reset required with --cluster-reset-restore-path")
    if settings.get("server"):
        raise Fatal("cannot perform cluster-reset while server URL is set - remove server from configuration")
    if not settings.get("token") and not (paths.SERVER / "token").exists():  # token-file does not count
        raise Fatal(f"{paths.SERVER}/token does not exist, please pass --token to complete the restoration")
    if snapshot and settings.enabled("etcd-s3"):
        raise Fatal(f"failed to download {snapshot} from S3; for a local file add --etcd-s3=false")
    if not snapshot and paths.RESET_FLAG.exists():
        raise Fatal(f"cluster-reset was already performed; start k3s normally, or remove {paths.RESET_FLAG}")
    if not snapshot and not paths.WAL.exists():
        raise Fatal("there is no etcd data to reset")
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", 6443)) == 0:
            raise Fatal("listen tcp :6443: bind: address already in use")


def _unpack(snapshot, name, url):
    if not snapshot.is_file():
        raise Fatal(f"etcd: snapshot path does not exist: {snapshot}")
    folder = paths.DB / "etcd-tmp"
    if folder.exists():
        shutil.rmtree(folder)
    paths.SERVER.mkdir(0o700, parents=True, exist_ok=True)
    membership = ("--name", name, "--initial-cluster", f"{name}={url}", "--initial-advertise-peer-urls", url)
    run("etcdutl", "snapshot", "restore", snapshot, "--data-dir", folder, *membership)
    return folder
