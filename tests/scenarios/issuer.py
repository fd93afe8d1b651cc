"""An OpenID Connect provider's two public documents: `issuer.py FOLDER`."""

import base64
import json
import ssl
import sys
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

ADDRESS, PORT = "198.51.100.2", 8443
URL = f"https://{ADDRESS}:{PORT}"


def encoded(data):
    return base64.urlsafe_b64encode(data if isinstance(data, bytes) else json.dumps(data).encode()).decode().rstrip("=")


class Issuer:
    """Writes what the server needs into a folder, and signs tokens."""

    def __init__(self, folder):
        self._key, now = rsa.generate_private_key(65537, 2048), datetime.now(UTC)
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "issuer")])
        self.ca = (
            x509.CertificateBuilder(name, name, self._key.public_key(), 1, now - timedelta(1), now + timedelta(1))
            .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(ADDRESS))]), critical=False)
            .sign(self._key, hashes.SHA256())
            .public_bytes(serialization.Encoding.PEM)
            .decode()
        )
        plain = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        key = {
            "kty": "RSA",
            "alg": "RS256",
            "e": "AQAB",
            "n": encoded(self._key.public_key().public_numbers().n.to_bytes(256)),
        }
        (folder / "public/.well-known").mkdir(parents=True)
        (folder / "tls.pem").write_text(self.ca + self._key.private_bytes(*plain).decode())
        (folder / "public/keys").write_text(json.dumps({"keys": [key]}))
        discovery = {"issuer": URL, "jwks_uri": f"{URL}/keys", "id_token_signing_alg_values_supported": ["RS256"]}
        (folder / "public/.well-known/openid-configuration").write_text(json.dumps(discovery))

    def token(self, **claims):
        body = {"iss": URL, "aud": "k8s", "sub": "ana", "exp": int(time.time()) + 3600} | claims
        signed = f"{encoded({'alg': 'RS256'})}.{encoded(body)}"
        return f"{signed}.{encoded(self._key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}"


if __name__ == "__main__":
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(f"{sys.argv[1]}/tls.pem")
    server = ThreadingHTTPServer((ADDRESS, PORT), partial(SimpleHTTPRequestHandler, directory=f"{sys.argv[1]}/public"))
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.serve_forever()
