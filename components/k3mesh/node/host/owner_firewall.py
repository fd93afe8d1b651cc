"""The host's own ufw or firewalld: what its owner lets in, and the rules that k3mesh adds if it is told to."""

from collections.abc import Sequence
from typing import Any

from ..system import exclusive, load, store
from . import firewalld, ufw
from .traffic import Traffic


def read_rules() -> dict[str, Any] | None:
    """Without those of ours that go when openFirewall does."""
    if ufw.is_on():
        return {"kind": "ufw", "allows": ufw.owners_allows()}
    if firewalld.is_on():
        return {"kind": "firewalld", "allows": firewalld.owners_allows()}
    return None


def converge(needs: Sequence[Traffic], addresses: Sequence[str], may_open: bool) -> bool:
    """Returns whether a rule changed. `addresses` are those at which other hosts dial this one."""
    if not may_open and not load("owner-firewall"):
        return False
    with exclusive():
        store("owner-firewall", opened=True)
        if ufw.is_on():
            return ufw.converge(needs if may_open else [])
        return firewalld.is_on() and firewalld.converge(needs, addresses, may_open)


def close_locked() -> None:
    """Also in a firewall that has been switched off since."""
    if load("owner-firewall"):
        ufw.close()
        firewalld.close()
