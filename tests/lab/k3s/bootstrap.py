"""What all servers of a cluster share (authorities, keys, tokens), and how a server comes by it."""

import base64
import enum
import hashlib
import json
import os
import secrets

from . import certificates, client, config, paths, tokens
from .process import Failure, Fatal, log, run

SERVER_CA = paths.TLS / "server-ca"
CLIENT_CA = paths.TLS / "client-ca"
ETCD_CA = paths.TLS / "etcd/server-ca"
PEER_CA = paths.TLS / "etcd/peer-ca"
SERVICE_KEY = paths.TLS / "service.key"
_AUTHORITIES = {SERVER_CA: "k3s-server-ca", CLIENT_CA: "k3s-client-ca", ETCD_CA: "etcd-ca", PEER_CA: "etcd-peer-ca"}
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
    # k3s compares dates too. Here a file that differs counts as the newer one.
    own = {name: (paths.SERVER / name).read_text() for name in files if (paths.SERVER / name).exists()}
    if newer := [name for name, text in own.items() if text != files[name]]:
        raise Fatal(f"{', '.join(newer)} newer than datastore and could cause a cluster outage")
    install(files)
    return peer


def check_own(token, has_data):
    """A server that joins nobody can hold its token only against what is on its disk."""
    authority = certificates.crt(SERVER_CA)
    if token.ca_hash and not (authority.exists() and token.ca_hash == tokens.ca_hash(authority.read_text())):
        raise Fatal("token CA hash does not match this server's CA; the first server takes only the short form")
    if has_data and _TOKEN.exists() and tokens.parse(_TOKEN.read_text().strip()).password != token.password:
        raise Fatal(_WRONG_TOKEN)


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


def write_tokens(settings, token):
    """Returns the password of each user of the supervisor."""
    authority = certificates.crt(SERVER_CA).read_text()
    agent_password = tokens.parse(settings.secret("agent-token")).password
    paths.write(_TOKEN, tokens.secure(authority, "server", token.password) + "\n")
    for name in ("node-token", "agent-token"):
        (paths.SERVER / name).unlink(missing_ok=True)
        (paths.SERVER / name).symlink_to(_TOKEN)
    if agent_password:
        paths.write(paths.SERVER / "agent-token", tokens.secure(authority, "node", agent_password) + "\n")
    return {"server": token.password, "node": agent_password or token.password}


def collect():
    pairs = [file(pair) for pair in _AUTHORITIES for file in (certificates.crt, certificates.key)]
    files = [*pairs, SERVICE_KEY, paths.ENCRYPTION]
    return {str(path.relative_to(paths.SERVER)): path.read_text() for path in files if path.exists()}


def install(files):
    for name, text in files.items():
        paths.write(paths.SERVER / name, text, 0o644 if name.endswith(".crt") else 0o600)


def store(datastore, token):
    """Keep the shared data in the datastore under the token, which is why a snapshot is useless without it."""
    if not datastore.values("/bootstrap/"):
        datastore.put(_key(token), _cipher("-e", token, json.dumps(collect())))
    elif not datastore.values(_key(token)):
        raise Fatal(_WRONG_TOKEN)


def recover(datastore, token):
    found = datastore.values(_key(token))
    if not found:
        raise Fatal(_WRONG_TOKEN)
    install(json.loads(_cipher("-d", token, found[0])))


def _key(token):
    return "/bootstrap/" + hashlib.sha256(token.password.encode()).hexdigest()[:12]


def _cipher(direction, token, text):
    argv = ("openssl", "enc", direction, "-aes-256-cbc", "-pbkdf2", "-a", "-pass", "env:PASSWORD")
    return run(*argv, input=text, env={**os.environ, "PASSWORD": token.password})
