"""Requests that change SSH keys."""

import base64
import hashlib

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_ssh_public_key

from .errors import invalid, only, required
from .labels import labels_of


def create(call):
    only(call.body, "name", "public_key", "labels")
    name = required(call.body, "name", str)
    public_key = required(call.body, "public_key", str)
    try:
        load_ssh_public_key(public_key.strip().encode())
    except (ValueError, UnsupportedAlgorithm):
        raise invalid("public_key", "is not a valid SSH public key") from None
    fingerprint = hashlib.md5(base64.b64decode(public_key.split()[1])).digest().hex(":")
    call.cloud.require_unique("ssh_keys", "name", name)
    call.cloud.require_unique("ssh_keys", "fingerprint", fingerprint)
    labels = labels_of(call.body)
    return {
        "ssh_key": call.cloud.add("ssh_keys", name=name, public_key=public_key, fingerprint=fingerprint, labels=labels)
    }


def delete(call, key):
    call.cloud.remove("ssh_keys", key)


ACTIONS = {}
