"""SSH keys: made, derived and read."""

import base64
import hashlib
import hmac
import re
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat


def _load(private_key: str) -> Any:
    read = serialization.load_ssh_private_key if "OPENSSH" in private_key else serialization.load_pem_private_key
    try:
        return read(private_key.strip().encode() + b"\n", None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ValueError("is not a private key without a passphrase") from None


def new_key() -> str:
    return _openssh(ed25519.Ed25519PrivateKey.generate())


def _openssh(key: Any) -> str:
    return str(key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()), "ascii")


def as_file(private_key: str) -> str:
    """In the one form that ssh takes, however it was pasted."""
    return _openssh(_load(private_key))


def public_key(private_key: str) -> str:
    return str(_load(private_key).public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH), "ascii")


def one_use_host_key(seed: str, node: str) -> str:
    """Derived, so that it needs no storage, and for each node, so that no VM can pose as another."""
    return as_pem(derived_key(seed, node))


def derived_key(seed: str, purpose: str) -> ec.EllipticCurvePrivateKey:
    secret = int.from_bytes(hmac.digest(seed.encode(), purpose.encode(), "sha256")[:31]) + 1
    return ec.derive_private_key(secret, ec.SECP256R1())


def as_pem(key: ec.EllipticCurvePrivateKey) -> str:
    return key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()).decode()


def is_fingerprint(pin: str) -> bool:
    return bool(re.fullmatch(r"ssh-rsa SHA256:[A-Za-z0-9+/]{43}", pin))


def short_pin(host_key: str) -> str:
    """An RSA key's fingerprint. Other keys are short as they are."""
    kind, _, key = host_key.partition(" ")
    if kind != "ssh-rsa" or is_fingerprint(host_key):
        return host_key
    return f"{kind} SHA256:{base64.b64encode(hashlib.sha256(base64.b64decode(key)).digest()).decode().rstrip('=')}"
