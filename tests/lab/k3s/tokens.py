"""Join tokens: a bare password, or `K10<CA hash>::<user>:<password>`."""

import base64
import hashlib
import re
from typing import NamedTuple

from .process import Fatal


class Token(NamedTuple):
    ca_hash: str
    user: str
    password: str


def parse(text):
    if not text.startswith("K10"):
        return Token("", "", text)
    if match := re.fullmatch(r"K10([0-9a-f]{64})?::([^:]+):(.+)", text):
        return Token(*match.groups(""))
    raise Fatal("invalid token format; must be K10<CA-HASH>::<USERNAME>:<PASSWORD> or <PASSWORD>")


def ca_hash(certificate):
    return hashlib.sha256(certificate.encode()).hexdigest()


def secure(certificate, user, password):
    return f"K10{ca_hash(certificate)}::{user}:{password}"


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
