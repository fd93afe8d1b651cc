"""With K3MESH_TRACE=FILE, each phase and each of its calls to a host appends a line of JSON with its times."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def traced(what: str, host: str | None = None) -> Iterator[None]:
    start = time.time()
    try:
        yield
    finally:
        if path := os.environ.get("K3MESH_TRACE"):
            entry = {"pid": os.getpid(), "what": what, "host": host, "start": start, "end": time.time()}
            with open(path, "a", encoding="utf-8") as file:
                file.write(json.dumps(entry) + "\n")
