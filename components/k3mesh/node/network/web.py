"""Ask a web port for anything at all, as a client or a balancer would."""

import http.client
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

from .probe import unverified

_SECONDS = 4
_REQUEST = b"GET / HTTP/1.1\r\nHost: k3mesh.invalid\r\nConnection: close\r\n\r\n"


def silence(address: str, port: int, tls: bool, proxy_protocol: bool, distrust_400: bool = False) -> str | None:
    """Why no web server answers there, if none does. An unexpected PROXY header earns a 400."""
    try:
        with socket.create_connection((address, port), timeout=_SECONDS) as plain:
            if proxy_protocol:
                own, own_port = plain.getsockname()[:2]
                plain.sendall(f"PROXY TCP4 {own} {address} {own_port} {port}\r\n".encode())
            # Until an Ingress names a certificate, a controller shows one that it made itself.
            with unverified().wrap_socket(plain) if tls else plain as stream:
                stream.sendall(_REQUEST)
                with http.client.HTTPResponse(stream) as response:
                    response.begin()
                    return "400 Bad Request" if distrust_400 and response.status == 400 else None
    except (OSError, http.client.HTTPException) as error:
        # A TLS alert is a server's answer too: it wants a name that it knows, or a client certificate.
        is_alert = isinstance(error, ssl.SSLError) and str(error.reason).startswith(("TLSV1", "SSLV3"))
        return None if is_alert else str(error) or type(error).__name__


def silences(
    addresses: list[str], port: int, tls: bool, proxy_protocol: bool, distrust_400: bool = False
) -> dict[str, str]:
    with ThreadPoolExecutor(32) as pool:
        reasons = pool.map(lambda address: silence(address, port, tls, proxy_protocol, distrust_400), addresses)
    return {address: reason for address, reason in zip(addresses, reasons) if reason}
