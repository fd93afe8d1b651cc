"""The CA that a rotation brings. Its key and name follow from the seed, so a restore can make it again."""

from datetime import UTC, datetime, timedelta
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key

from k3mesh.plan.record import digest
from k3mesh.remote.keys import derived_key


def key(seed: str) -> EllipticCurvePrivateKey:
    return derived_key(seed, "client CA")


def _certificates(bundle: str) -> list[x509.Certificate]:
    return x509.load_pem_x509_certificates(bundle.encode())


def signs(bundle: str, seed: str) -> bool:
    return _certificates(bundle)[0].public_key() == key(seed).public_key()


def is_alone(bundle: str) -> bool:
    return len(_certificates(bundle)) == 1


def cross_signed(seed: str, bundle: str, old_key: str) -> str:
    """k3s sends the whole bundle with each certificate, so nodes that know only the old CA accept the new ones."""
    return _issue(seed, _certificates(bundle)[0], load_pem_private_key(old_key.encode(), None)) + bundle


def self_signed(seed: str) -> str:
    return _issue(seed, None, key(seed))


def _issue(seed: str, issuer: x509.Certificate | None, signer: Any) -> str:
    public, now = key(seed).public_key(), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"k3s-client-ca@{digest('name', seed)}")])
    usage = x509.KeyUsage(True, False, True, False, False, True, False, False, False)
    builder = (
        x509.CertificateBuilder(issuer.subject if issuer else name, name, public, x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=3650))
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        # k3s issues a certificate anew when this differs from its CA's.
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
    )
    for extension in issuer.extensions if issuer else ():
        if isinstance(extension.value, x509.SubjectKeyIdentifier):
            authority = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(extension.value)
            builder = builder.add_extension(authority, critical=False)
    return builder.sign(signer, hashes.SHA256()).public_bytes(Encoding.PEM).decode()
