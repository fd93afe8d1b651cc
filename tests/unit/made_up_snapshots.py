"""Files with the parts of an etcd snapshot that k3mesh reads, in k3s's and etcd's formats."""

import base64
import hashlib
import json
import os

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tests.unit.made_up_facts import AUTHORITY, SERVER_PASSWORD
from tests.unit.pki import issue

CLIENT_CA = issue("k3s-client-ca")
RECORD = {"server": SERVER_PASSWORD, "node": "a" * 32, "client_ca": CLIENT_CA.pem, "key": CLIENT_CA.key}


def sealed(record=RECORD, authority=AUTHORITY, revision=1):
    passwords = "".join(f"{record[user]},{user},{user},k3s:{user}\n" for user in ("node", "server"))
    files = {
        "PasswdFile": passwords,
        "ServerCA": authority,
        "ClientCA": record["client_ca"],
        "ClientCAKey": record["key"],
    }
    text = json.dumps({name: {"Content": base64.b64encode(text.encode()).decode()} for name, text in files.items()})
    salt, nonce, password = os.urandom(8).hex(), os.urandom(12), record["server"].encode()
    data = AESGCM(hashlib.pbkdf2_hmac("sha1", password, salt.encode(), 4096, 32)).encrypt(nonce, text.encode(), None)
    text = f"{salt}:{base64.b64encode(nonce + data).decode()}"
    return {"revision": revision, "token_hash": hashlib.sha256(password).hexdigest()[:12], "text": text}


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def value(key, content, revision=1):
    return field(1, key.encode()) + b"\x10\x01\x18" + varint(revision) + b"\x20\x01" + field(5, content)


def bootstrap(found):
    return value(f"/bootstrap/{found['token_hash']}", found["text"].encode(), found["revision"])


def snapshot_file(path, *values):
    data = b"\0".join(values or [bootstrap(sealed())]).ljust(8192, b"\0")
    path.write_bytes(data + hashlib.sha256(data).digest())
    return path
