"""Read single values from an etcd database or snapshot, with no etcd running."""

import mmap
import re
from pathlib import Path
from typing import NamedTuple, TypedDict

from .control import DATABASE

_NUMBER = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
# What follows the key in etcd's KeyValue: two revisions, a version, and the value's length.
_FIELDS = rb"\x10%b\x18(%b)\x20%b\x2a(%b)" % ((_NUMBER,) * 4)


class Value(NamedTuple):
    revision: int
    key: str
    content: bytes


class Sealed(TypedDict):
    """k3s's bootstrap data: its CAs, keys and passwords, encrypted with the server token."""

    revision: int
    token_hash: str
    text: str


def _number(encoded: bytes) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(encoded))


def newest(path: Path, keys: bytes) -> Value | None:
    """The last one written under a key that matches. The file also holds earlier and deleted ones."""
    if not path.exists() or not path.stat().st_size:
        return None
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        places = [
            (_number(found[2]), found[1].decode(), found.end(), _number(found[3]))
            for found in re.finditer(rb"(%b)%b" % (keys, _FIELDS), data)
        ]
        if not places:
            return None
        revision, key, start, length = max(places)
        return Value(revision, key, data[start : start + length])


def bootstrap_data(path: str = str(DATABASE / "etcd/member/snap/db")) -> Sealed | None:
    if not (found := newest(Path(path), rb"/bootstrap/[0-9a-f]{12}")):
        return None
    text = found.content.decode(errors="replace")
    return {"revision": found.revision, "token_hash": found.key.rpartition("/")[2], "text": text}
