"""A supplied certificate, its key and its CA: read as they were pasted, and checked against each other."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key

from k3mesh.spec.problems import Problem, Refusal, abridge

CERTIFICATE, KEY, CA = "rancherCertificate", "rancherKey", "rancherCa"
_WARN_OF_EXPIRY = timedelta(days=30)


@dataclass(frozen=True)
class Served:
    """Clean PEM. The chain starts with the key's certificate."""

    chain: str
    key: str
    ca: str | None
    warnings: tuple[str, ...]


def read_certificate(hostname: str, certificate: str, key: str, ca: str | None) -> Served:
    problems: list[Problem] = []
    chain = _certificates(CERTIFICATE, certificate, problems)
    authorities = [] if ca is None else _certificates(CA, ca, problems)
    private_key = _private_key(key, problems)
    if problems or not private_key:
        raise Refusal(problems)
    leaf = next((one for one in chain if one.public_key() == private_key.public_key()), None)
    if not leaf:
        raise Refusal([Problem(KEY, f"is not the key of {CERTIFICATE}. Set the two that belong together.")])
    chain.sort(key=lambda one: one != leaf)
    names = _names(leaf)
    if not {hostname, f"*.{hostname.partition('.')[2]}"} & set(names):
        covered = abridge(names) or "no DNS name (a common name does not count)"
        problems.append(Problem(CERTIFICATE, f"is for {covered}, not {hostname}. Set one for rancher.hostname."))
    if authorities and not _leads_to(leaf, chain, authorities):
        text = f"did not sign {CERTIFICATE}. Set the CA that did, and put any intermediates in {CERTIFICATE}."
        problems.append(Problem(CA, text))
    if problems:
        raise Refusal(problems)
    pem = private_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    return Served(_pem(chain), pem, _pem(authorities) or None, tuple(_warnings(leaf, authorities)))


def _unreadable(key: str, what: str) -> Problem:
    return Problem(key, f"is not {what}. Set the file's content with: pulumi config set --secret {key} < FILE")


def _as_pem(pasted: str) -> bytes:
    """Line breaks that came through as `\\n` or as blanks are put back."""

    def block(found: re.Match[str]) -> str:
        return "\n".join([found[1], *found[2].split(), found[3], ""])

    return re.sub(r"(-----BEGIN [^-]+-----)([^-]*)(-----END [^-]+-----)", block, pasted.replace("\\n", "\n")).encode()


def _certificates(key: str, pasted: str, problems: list[Problem]) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(_as_pem(pasted))
    except (ValueError, x509.InvalidVersion):
        problems.append(_unreadable(key, "a PEM certificate"))
        return []


def _private_key(pasted: str, problems: list[Problem]) -> PrivateKeyTypes | None:
    try:
        return load_pem_private_key(_as_pem(pasted), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        problems.append(_unreadable(KEY, "a PEM private key without a passphrase"))
        return None


def _pem(certificates: list[x509.Certificate]) -> str:
    return "".join(one.public_bytes(Encoding.PEM).decode() for one in certificates)


def _names(certificate: x509.Certificate) -> list[str]:
    try:
        alternatives = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (x509.ExtensionNotFound, ValueError):
        return []
    return [name.lower() for name in alternatives.get_values_for_type(x509.DNSName)]


def _signed(certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def _leads_to(start: x509.Certificate, chain: list[x509.Certificate], authorities: list[x509.Certificate]) -> bool:
    rest = [one for one in chain if one != start]
    return any(_signed(start, authority) for authority in authorities) or any(
        _signed(start, issuer) and _leads_to(issuer, rest, authorities) for issuer in rest
    )


def _warnings(leaf: x509.Certificate, authorities: list[x509.Certificate]) -> Iterator[str]:
    # No refusal: an expired certificate must not stand in the way of an urgent change to the cluster.
    if leaf.not_valid_after_utc - datetime.now(UTC) < _WARN_OF_EXPIRY:
        yield f"{CERTIFICATE} is valid only until {leaf.not_valid_after_utc:%Y-%m-%d}. Set a new one."
    if not authorities and leaf.issuer == leaf.subject:
        yield f"{CERTIFICATE} is self-signed, so Rancher's agents will not trust it. Set it as {CA} too."
