"""Try paths from this host: echoes through the mesh, TCP ports, and TLS at a join address."""

import hashlib
import http.client
import ipaddress
import os
import select
import socket
import ssl
import struct
import time
from contextlib import suppress
from typing import Any, Literal, TypedDict
from urllib.parse import urlsplit

_IP_MTU_DISCOVER, _DO_NOT_FRAGMENT = 10, 2
_HEADERS = 28
_SMALL = 64
_RESEND_SECONDS = 0.3
_FULL_SIZE_AT_ONCE, _MOST_TURNS = 16, 8


class Paths(TypedDict):
    silent: list[str]
    narrow: list[str]
    working_mtu: int
    delays: dict[str, float]


class JoinFault(TypedDict):
    kind: Literal["unreachable", "certificate", "other-cluster"]
    detail: str


def _echo_request(identifier: int, sequence: int, size: int) -> bytes:
    # The payload is zeros, so only the header counts towards the checksum.
    total = 0x0800 + identifier + sequence
    checksum = ~((total & 0xFFFF) + (total >> 16)) & 0xFFFF
    return struct.pack("!BBHHH", 8, 0, checksum, identifier, sequence) + bytes(size - _HEADERS)


def echo(addresses: list[str], size: int, seconds: float) -> dict[str, float]:
    """The round trip in ms of each address that answers a packet of `size` bytes before the deadline."""
    identifier, deadline = int.from_bytes(os.urandom(2), "big") >> 1, time.monotonic() + seconds
    answered: dict[str, float] = {}
    sent: dict[tuple[str, int], float] = {}
    sequence = 0
    with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP) as raw:
        raw.setsockopt(socket.IPPROTO_IP, _IP_MTU_DISCOVER, _DO_NOT_FRAGMENT)
        while len(answered) < len(addresses) and time.monotonic() < deadline:
            sequence += 1
            for address in (address for address in addresses if address not in answered):
                sent[address, sequence] = time.monotonic()
                # WireGuard refuses to send to a peer behind NAT until that peer has called.
                with suppress(OSError):
                    raw.sendto(_echo_request(identifier, sequence, size), (address, 0))
            resend = time.monotonic() + _RESEND_SECONDS
            while len(answered) < len(addresses) and select.select([raw], [], [], max(0, resend - time.monotonic()))[0]:
                packet, (address, _) = raw.recvfrom(65535)
                kind, _, _, theirs, number = struct.unpack_from("!BBHHH", packet, (packet[0] & 15) * 4)
                if kind == 0 and theirs == identifier and (address, number) in sent:
                    answered.setdefault(address, (time.monotonic() - sent[address, number]) * 1000)
    return answered


def _largest_size(address: str, too_large: int) -> int:
    works = _SMALL
    while too_large - works > 1:
        size = (works + too_large) // 2
        works, too_large = (size, too_large) if echo([address], size, 1) else (works, size)
    return works


def paths(addresses: list[str], mtu: int, seconds: float, timed: list[str]) -> Paths:
    alive = list(echo(addresses, _SMALL, seconds))
    # In turns, since all answers at once could overflow the tunnel's buffer and cost others their packets.
    turns = min(len(alive) // _FULL_SIZE_AT_ONCE + 1, _MOST_TURNS)
    full_size = {address for turn in range(turns) for address in echo(alive[turn::turns], mtu, 5)}
    narrow = [address for address in alive if address not in full_size]
    timed = [address for address in timed if address in alive]
    # The least of several, since a busy host only ever adds to the link's own delay.
    rounds = [echo(timed, _SMALL, 1) for _ in range(10)]
    return {
        "silent": [address for address in addresses if address not in alive],
        "narrow": narrow,
        "working_mtu": min((_largest_size(address, mtu) for address in narrow[:2]), default=mtu),
        "delays": {
            address: min((found[address] for found in rounds if address in found), default=0) for address in timed
        },
    }


def closed_ports(addresses: list[str], port: int) -> dict[str, str]:
    closed = {}
    for address in addresses:
        try:
            socket.create_connection((address, port), timeout=4).close()
        except OSError as error:
            closed[address] = error.strerror or str(error)
    return closed


def _get_cacerts(url: str, context: ssl.SSLContext) -> bytes:
    parts = urlsplit(url)
    connection = http.client.HTTPSConnection(parts.hostname or "", parts.port, timeout=4, context=context)
    try:
        connection.request("GET", "/cacerts")
        response = connection.getresponse()
        if response.status != 200:
            raise http.client.HTTPException(f"/cacerts answered {response.status}")
        return response.read()
    finally:
        connection.close()


def join_url(url: str, ca_hash: str) -> JoinFault | None:
    """Do what a joining k3s does first. Returns what went wrong, if anything."""
    try:
        authority = _get_cacerts(url, unverified())
        if hashlib.sha256(authority).hexdigest() != ca_hash:
            return {"kind": "other-cluster", "detail": "its CA is not this cluster's"}
        _get_cacerts(url, trusting(authority.decode()))
    except ssl.SSLCertVerificationError as error:
        return {"kind": "certificate", "detail": error.verify_message}
    except (OSError, http.client.HTTPException) as error:
        return {"kind": "unreachable", "detail": str(error)}
    return None


def unverified() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def trusting(authority: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=authority)
    return context


def missing_names(address: str, port: int, authority: str, names: list[str]) -> list[str]:
    """Those of `names` that the certificate at this address lacks. Asks without SNI, which k3s could learn from."""
    context = trusting(authority)
    context.check_hostname = False
    with socket.create_connection((address, port), timeout=10) as plain, context.wrap_socket(plain) as secure:
        certificate: Any = secure.getpeercert()
    listed = {_canonical(name) for _, name in certificate["subjectAltName"]}
    return [name for name in names if _canonical(name) not in listed]


def _canonical(name: str) -> str:
    return str(ipaddress.ip_address(name.strip())) if ":" in name else name.lower()
