"""Ask for a page at addresses where none should answer."""

import http.client
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import compress

_SECONDS = 2
_DISCARD_PORT = 9


def open_elsewhere(addresses: list[str], port: int, path: str) -> list[str]:
    """Without this host's own addresses: a connection to one of them crosses no link."""
    return [address for address in answering(addresses, port, path) if not _is_own(address)]


def _is_own(address: str) -> bool:
    family, kind, _, _, target = socket.getaddrinfo(address, _DISCARD_PORT, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as unsent:
        unsent.connect(target)
        return bool(unsent.getsockname()[0] in (target[0], "127.0.0.1"))


def answering(addresses: list[str], port: int, path: str) -> list[str]:
    """Each is tried as often as it is listed. A connection alone proves nothing: some proxies and VPNs accept any."""

    def answers(address: str) -> bool:
        try:
            with closing(http.client.HTTPConnection(address, port, timeout=_SECONDS)) as connection:
                connection.request("GET", path)
                with connection.getresponse() as response:
                    # Such a proxy's own page would be longer.
                    return response.status == 200 and response.read(16) in (b"", b"OK")
        except (OSError, http.client.HTTPException):
            return False

    with ThreadPoolExecutor(128) as pool:
        found = list(pool.map(answers, addresses))
    return list(dict.fromkeys(compress(addresses, found)))
