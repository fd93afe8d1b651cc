"""What all servers of a cluster share (authorities, keys, tokens), and how a server comes by it."""

import base64
import csv
import enum
import json
import os
import secrets
from datetime import UTC, datetime

from . import bootstrap_record as record, certificates, client, config, paths, tokens
from .process import Failure, Fatal, log, run

SERVER_CA = paths.TLS / "server-ca"
CLIENT_CA = paths.TLS / "client-ca"
ETCD_CA = paths.TLS / "etcd/server-ca"
PEER_CA = paths.TLS / "etcd/peer-ca"
SERVICE_KEY = paths.TLS / "service.key"
_AUTHORITIES = {SERVER_CA: "k3s-server-ca", CLIENT_CA: "k3s-client-ca", ETCD_CA: "etcd-ca", PEER_CA: "etcd-peer-ca"}
_PAIRS = {"ServerCA": SERVER_CA, "ClientCA": CLIENT_CA, "ETCDServerCA": ETCD_CA, "ETCDPeerCA": PEER_CA}
_FILES = {
    **{name: certificates.crt(pair) for name, pair in _PAIRS.items()},
    **{f"{name}Key": certificates.key(pair) for name, pair in _PAIRS.items()},
    "ServiceKey": SERVICE_KEY,
    "PasswdFile": paths.PASSWORDS,
    "EncryptionConfig": paths.ENCRYPTION,
}
_TOKEN = paths.SERVER / "token"
_WRONG_TOKEN = "bootstrap data already found and encrypted with different token"


class Start(enum.Enum):
    STANDALONE = "a standalone server"
    FOUND = "the first member of a new cluster"
    JOIN = "a new member"
    RESTART = "the member it was"


def how_to_start(has_data, cluster_init, server):
    if has_data:
        return Start.RESTART
    if server:
        return Start.JOIN
    return Start.FOUND if cluster_init else Start.STANDALONE


def server_token(settings):
    saved = _TOKEN.read_text().strip() if _TOKEN.exists() else ""
    return tokens.parse(settings.secret("token") or saved or secrets.token_hex(16))


def fetch(settings, token):
    """Take the shared data from the server named in the config. Returns a client for that server."""
    if not settings.secret("token") and not _TOKEN.exists():
        raise Fatal("--token is required to join a cluster")
    try:
        peer, _ = client.join(client.address_of(settings.get("server")), token, "server")
        files = peer.get("/v1-k3s/server-bootstrap")
    except Failure as error:
        raise Fatal(f"starting kubernetes: preparing server: {error}") from error
    try:
        theirs = peer.get("/v1-k3s/config")["shared"]
    except Failure as error:
        log(f"Skipping cluster configuration validation: {error}", "warning")
    else:
        if different := [name for name, value in config.shared(settings).items() if theirs[name] != value]:
            raise Fatal(f"critical configuration value mismatch between servers: {', '.join(different)}")
    reconcile(files)
    return peer


def check_own(token):
    """A server that joins nobody can hold its token only against what is on its disk."""
    authority = certificates.crt(SERVER_CA)
    if token.ca_hash and not (authority.exists() and token.ca_hash == tokens.ca_hash(authority.read_text())):
        raise Fatal("token CA hash does not match this server's CA; the first server takes only the short form")


def generate(settings):
    for pair, name in _AUTHORITIES.items():
        certificates.ensure_authority(pair, name)
    if not SERVICE_KEY.exists():
        paths.write(SERVICE_KEY, run("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout"))
    if settings.enabled("secrets-encryption") and not paths.ENCRYPTION.exists():
        keys = [{"name": "key", "secret": base64.b64encode(secrets.token_bytes(32)).decode()}]
        providers = [{settings.get("secrets-encryption-provider"): {"keys": keys}}, {"identity": {}}]
        document = {
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "EncryptionConfiguration",
            "resources": [{"resources": ["secrets"], "providers": providers}],
        }
        paths.write(paths.ENCRYPTION, json.dumps(document))


def passwords():
    rows = csv.reader(paths.PASSWORDS.read_text().splitlines()) if paths.PASSWORDS.exists() else ()
    return {user: password for password, user, *_ in rows}


def _ensure_passwords(**wanted):
    """The file is written only if it changes."""
    if (users := passwords() | wanted) != passwords():
        roles = {"server": "k3s:server", "node": "k3s:agent"}
        paths.write(paths.PASSWORDS, "".join(f"{word},{user},{user},{roles[user]}\n" for user, word in users.items()))


def _write_token(password):
    paths.write(_TOKEN, tokens.secure(certificates.crt(SERVER_CA).read_text(), "server", password) + "\n")


def write_tokens(settings, token):
    """Returns the password of each user of the supervisor."""
    authority = certificates.crt(SERVER_CA).read_text()
    agent_password = tokens.parse(settings.secret("agent-token")).password
    _ensure_passwords(server=token.password, node=agent_password or token.password)
    _write_token(token.password)
    for name in ("node-token", "agent-token"):
        (paths.SERVER / name).unlink(missing_ok=True)
        (paths.SERVER / name).symlink_to(_TOKEN)
    if agent_password:
        paths.write(paths.SERVER / "agent-token", tokens.secure(authority, "node", agent_password) + "\n")
    return passwords()


def collect():
    def dated(path):
        date = datetime.fromtimestamp(path.stat().st_mtime, UTC).isoformat()
        return {"Timestamp": date, "Content": base64.b64encode(path.read_bytes()).decode()}

    return {name: dated(path) for name, path in _FILES.items() if path.exists()}


def _date(file):
    return datetime.fromisoformat(file["Timestamp"]).timestamp()


def install(files):
    for name, file in files.items():
        path = _FILES[name]
        paths.write(path, base64.b64decode(file["Content"]).decode(), 0o644 if path.suffix == ".crt" else 0o600)
        os.utime(path, (_date(file), _date(file)))


def reconcile(files):
    """A file that differs from the datastore's is overwritten, unless it is the newer one."""
    own = collect() if all(any(folder.glob("*")) for folder in (paths.CRED, paths.TLS, paths.TLS / "etcd")) else {}
    different = [name for name, file in files.items() if own.get(name, {}).get("Content") != file["Content"]]
    newer = [
        str(_FILES[name]) for name in different if name in own and int(_date(own[name])) - int(_date(files[name])) >= 3
    ]
    if newer:
        raise Fatal(f"{', '.join(newer)} newer than datastore and could cause a cluster outage")
    if different:
        install(files)


def reconcile_with_own_data(settings, token):
    """k3s asks the server in its config first. Here that is the last resort, which saves the wait for a dead one."""
    key, text = record.in_file(paths.ETCD / "member/snap/db")
    if key == record.key_of(token.password):
        return reconcile(record.unseal(token.password, text))
    try:
        peer, _ = client.join(client.address_of(settings.get("server")), token, "server")
        return reconcile(peer.get("/v1-k3s/server-bootstrap"))
    except Failure:
        raise Fatal(_WRONG_TOKEN if key else "no bootstrap data found in datastore") from None


class Shared:
    """The record, as a running server reads and changes it."""

    def __init__(self, datastore, password):
        self._datastore, self._password = datastore, password

    def _read(self, password):
        found = self._datastore.values(record.key_of(password))
        return record.unseal(password, found[0]) if found else None

    def _save(self, files):
        if self._datastore.values(record.PREFIX) and not self._read(self._password):
            raise Failure(_WRONG_TOKEN)
        self._datastore.put(record.key_of(self._password), record.seal(self._password, files))

    def store_once(self, must_match):
        """A start never updates it."""
        if not self._datastore.values(record.PREFIX):
            self._save(collect())
        elif must_match and not self._read(self._password):
            raise Fatal(_WRONG_TOKEN)

    def recover(self):
        if not (files := self._read(self._password)):
            raise Fatal(_WRONG_TOKEN)
        install(files)

    def served(self, password):
        try:
            return self._read(password) or collect()
        except Failure:
            return collect()

    def rotate_token(self, new):
        """The disk comes first, and the supervisor goes on taking the passwords of its start."""
        old = passwords()["server"]
        _ensure_passwords(server=new)
        _write_token(new)
        if old != new and (files := self._read(old)):
            self._datastore.put(record.key_of(new), record.seal(new, files))
            self._datastore.delete(record.key_of(old))
        self._password = new
        self._save(collect())

    def rotate_authorities(self, given, force):
        """All other files are taken from this server's disk, which stays as it is."""
        files = {name: file for name, file in given.items() if "CA" in name or name == "ServiceKey"}
        for name in (name for name in files if name.endswith("CA") and not force):
            certificates.verify_successor(_FILES[name], base64.b64decode(files[name]["Content"]).decode())
        self._save(collect() | files)
