"""The API alone, inside this process: it needs no root, and its servers are only records."""

import threading
from contextlib import contextmanager

from .cloud import NoMachines
from .controls import Controls
from .httpd import ApiServer


@contextmanager
def serve_on_loopback():
    """Yield the controls of a fresh project; `url` and `token` say how to call it."""
    with ApiServer(("127.0.0.1", 0), NoMachines()) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield Controls(server)
        finally:
            server.cloud.closed.set()
            server.shutdown()
