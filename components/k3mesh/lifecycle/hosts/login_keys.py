"""People's keys, and k3mesh's own: a new one of that is installed and proved before an old one goes."""

from collections.abc import Iterator

from k3mesh.node.host import logins
from k3mesh.plan.mesh import MeshPlan
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.keys import public_key
from k3mesh.remote.report import HostFailure, progress
from k3mesh.spec.problems import abridge


def settle_login_key(fleet: Fleet, name: str) -> str | None:
    """Returns a note if an old key still opens the host."""
    keyring, login = fleet.access.keyring, fleet.logins[name]
    wanted = keyring.supplied_key or (keyring.vm_key if login.provisioned else None)
    old = [public_key(key) for key in keyring.keys_for(login) if key != wanted]
    if wanted is None or (wanted == keyring.vm_key and not old):
        return None
    if not fleet.key_opens(name, wanted):
        progress(name, "installing the new login key")
        fleet.call(name, logins.authorize, public_key=public_key(wanted))
        if not fleet.key_opens(name, wanted):
            raise HostFailure(name, "the new login key does not open it, so the old one stays. Check its sshd_config.")
    old = [key for key in old if key != public_key(wanted)]
    still_open = bool(old) and fleet.call(name, logins.revoke, public_keys=old, only_ours=not login.provisioned)
    if still_open:
        return f"{name}: an earlier sshPrivateKey still opens it. k3mesh did not install that one, so it left it."
    return None


def admit_people(fleet: Fleet, mesh: MeshPlan) -> Iterator[str]:
    """Yields a warning for each removed key that still opens a host."""
    supplied = fleet.access.keyring.supplied_key
    own_key = public_key(supplied) if supplied else None
    kept = fleet.each(mesh.online, lambda name: fleet.call(name, logins.admit, mesh.ssh_keys, own_key))
    for person in sorted({person for people in kept.values() for person in people}):
        hosts = abridge(name for name in kept if person in kept[name])
        yield (
            f"A key that {person} had under sshKeys still opens {hosts}. It is also sshPrivateKey's or another "
            "person's, or has a line in authorized_keys that k3mesh did not write."
        )
