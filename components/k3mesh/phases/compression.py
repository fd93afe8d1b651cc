"""A large job is stored compressed, since the state holds each twice and most of them name every host."""

import base64
import json

_LARGE = 64_000
# A k3mesh that reads only format 1 refuses it by that number.
_START = '{"format":2,"bzip2":'


def compressed(job: str) -> str:
    if len(job) <= _LARGE:
        return job
    # Not zlib, whose builds give different bytes, and so a diff on a colleague's machine. Some Pythons lack bz2.
    import bz2

    return f'{_START}"{base64.b64encode(bz2.compress(job.encode())).decode()}"}}'


def decompressed(stored: str) -> str:
    if not stored.startswith(_START):
        return stored
    import bz2

    return bz2.decompress(base64.b64decode(json.loads(stored)["bzip2"])).decode()
