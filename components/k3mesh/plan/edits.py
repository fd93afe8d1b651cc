"""Edits that a deployed cluster cannot take. Phases refuse them, and the forecast says so first."""

from collections.abc import Iterable, Iterator, Mapping

from k3mesh.plan.mesh import Member
from k3mesh.spec import Problem


def changed_settings(was: Mapping[str, str], now: Mapping[str, str]) -> Iterator[Problem]:
    # Older records name k3s.disable, which may change: every server is updated before another joins.
    for path in sorted({*was, *now} - {"k3s.disable"}):
        if was.get(path) != now.get(path):
            text = f"is fixed at bootstrap, when it was {was.get(path) or 'not set'}. Restore it, or start anew."
            yield Problem(path, text)


def reused_addresses(old: Iterable[Member], new: Iterable[Member]) -> Iterator[Problem]:
    owners = {member.mesh_address: member.name for member in old}
    for member in new:
        name, address = member.name, member.mesh_address
        if (owner := owners.get(address, name)) != name:
            text = f"{name} would take the mesh address {address}, which {owner} has until it is retired."
            yield Problem(member.path, f"{text} Remove {owner} in one pulumi up, and add {name} in the next.")
