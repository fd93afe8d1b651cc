"""Addresses, ranges and SSH details."""

import base64
import ipaddress
import re
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import BeforeValidator

from k3mesh.spec.json_schema import STRING, either, like, reads
from k3mesh.spec.values import DNS_NAME, matching, shown, text, words

IpAddress = ipaddress.IPv4Address | ipaddress.IPv6Address
_ADDRESS_TYPES = (ipaddress.IPv4Address, ipaddress.IPv6Address, ipaddress.IPv4Network, ipaddress.IPv6Network)
_KEY = re.compile(r"(ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp\d+) +([A-Za-z0-9+/]+=*)")
_IPV4 = r"\d{1,3}(\.\d{1,3}){3}"
_IP = rf"({_IPV4}|[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)"
ONE_OR_TWO = either(STRING, {"type": "array", "items": STRING, "minItems": 1, "maxItems": 2})
_USER = r"[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}"
_SSH_ALIAS = re.compile(r"(?=.*_)[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}")
_HOP = rf"(?:{_USER}@)?(?:[A-Za-z0-9_][A-Za-z0-9_.-]*|\[[0-9A-Fa-f:]+\])(?::\d{{1,5}})?"


def literal(address: str) -> IpAddress | None:
    try:
        return ipaddress.ip_address(address)
    except ValueError:
        return None


def _written(value: object) -> str:
    return (str(value) if isinstance(value, _ADDRESS_TYPES) else text(value)).lower()


def _usable(address: IpAddress) -> str:
    special = address.is_loopback or address.is_unspecified or address.is_multicast or address.is_link_local
    if special or "%" in str(address):
        raise ValueError(f"{address} cannot be reached from another host. Give an address that can.")
    return str(getattr(address, "ipv4_mapped", None) or address)


@reads(like(rf"\[?{_IP}\]?"))
def ip_address(value: object) -> str:
    address = literal(_written(value).strip("[]"))
    if address is None:
        raise ValueError(f"{shown(value)} is not an IP address. Write one like 192.0.2.10, with no prefix or port.")
    return _usable(address)


@reads(like(rf"{DNS_NAME.pattern}\.?", any_case=True))
def dns_name(value: object) -> str:
    word = _written(value).removesuffix(".")
    if len(word) > 253 or not DNS_NAME.fullmatch(word) or word.rpartition(".")[2].isdigit():
        raise ValueError(f"{shown(value)} is not a DNS name. Write one like k8s.example.com, with no scheme or port.")
    return word


@reads(dns_name.takes)
def endpoint_name(value: object) -> str:
    if literal(_written(value).strip("[]")):
        raise ValueError(f"{shown(value)} is an address, not a DNS name. Put it in endpoint.extraSans.")
    return dns_name(value)


@reads(STRING)
def certificate_name(value: object) -> str:
    word = _written(value)
    if "%" not in word and (address := literal(word.strip("[]"))):
        return str(getattr(address, "ipv4_mapped", None) or address)
    with suppress(ValueError):
        return dns_name(word)
    raise ValueError(
        f"{shown(value)} is neither an IP address nor a DNS name. Write it with no scheme, prefix or port."
    )


@reads(STRING)
def reachable_name(value: object) -> str:
    return _usable(address) if (address := literal(word := certificate_name(value))) else word


def host_address(value: object) -> str:
    word = re.sub(r"^([\d.]+)/32$|^([\da-f:]+)/128$", r"\1\2", _written(value))
    if address := literal(word.strip("[]")):
        return _usable(address)
    if _SSH_ALIAS.fullmatch(word):
        # It is no DNS name, and ssh matches a Host line by case.
        return text(value)
    try:
        return dns_name(word)
    except ValueError:
        raise ValueError(
            f"{shown(value)} is neither an IP address nor a host name. Write it bare, like 192.0.2.10; "
            "the SSH user and port have keys of their own (user, port)."
        ) from None


@reads(ONE_OR_TWO)
def host_addresses(value: object) -> list[object]:
    addresses = words(value)
    if not 1 <= len(addresses) <= 2:
        raise ValueError("must be one address or name, or a list of one IPv4 and one IPv6 address.")
    return addresses


def _interface(value: object, example: str) -> ipaddress.IPv4Interface | ipaddress.IPv6Interface:
    try:
        return ipaddress.ip_interface(_written(value).replace("%", "?"))
    except ValueError:
        raise ValueError(f"{shown(value)} is not valid. Write it like {example}.") from None


@reads(like(rf"{_IP}(/[\d.]+)?"))
def cidr(value: object) -> str:
    interface = _interface(value, "203.0.113.0/24")
    if interface.ip != interface.network.network_address:
        raise ValueError(
            f"{interface} could mean two things. Write {interface.network} for the range, "
            f"or {interface.ip}/{interface.max_prefixlen} for the one address."
        )
    return str(interface.network)


@reads(like(rf"{_IPV4}/[\d.]+"))
def ipv4_range(value: object) -> str:
    network = ipaddress.ip_network(cidr(value))
    if network.version != 4 or not 8 <= network.prefixlen <= 28:
        raise ValueError(f"{network} will not do. Give an IPv4 range from /8 to /28, like 10.44.0.0/16.")
    _usable(network[1])
    return str(network)


@reads(like(rf"{_IP}(/[\d.]+)?"))
def virtual_ip(value: object) -> str:
    interface = _interface(value, "192.0.2.100 or 192.0.2.100/24")
    _usable(interface.ip)
    network = interface.network
    if network.num_addresses > 2 and interface.ip in (network.network_address, network.broadcast_address):
        raise ValueError(f"{interface.ip} is an end of the range {network}. Pick a free address inside it.")
    return str(interface)


def host_key(value: object) -> str:
    found = _KEY.search(text(value))
    if found and len(found[2]) % 4 == 0 and found[1].encode() in base64.b64decode(found[2])[:32]:
        return f"{found[1]} {found[2]}"
    raise ValueError(
        "is not a public host key (a fingerprint will not do). "
        "Paste the line in the host's /etc/ssh/ssh_host_ed25519_key.pub."
    )


@reads(like("https?://.+"))
def web_address(value: object) -> str:
    url = text(value).rstrip("/")
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment or " " in url:
        raise ValueError("is not a plain http or https URL. Write it like https://mirror.example.com/k3s.")
    if parts.username or not url.isascii() or parts.port == 0:
        raise ValueError("must be ASCII and hold no credentials, since it is stored in the open.")
    return url


Ip = Annotated[str, ip_address]
Cidr = Annotated[str, cidr]
Ipv4Range = Annotated[str, ipv4_range]
HostAddresses = Annotated[tuple[Annotated[str, BeforeValidator(host_address)], ...], host_addresses]
HostKey = Annotated[str, BeforeValidator(host_key)]
SshUser = Annotated[str, matching(_USER, "Give a login name, like ubuntu.", lower=False)]
Jump = Annotated[str, matching(rf"{_HOP}(?:,{_HOP})*", "Write it as for ssh -J: [user@]host[:port].", lower=False)]
