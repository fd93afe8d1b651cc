"""Rotate the login key: the new one is installed and proved before an old one goes."""

from k3mesh.node.host import logins
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.keys import public_key
from k3mesh.remote.report import HostFailure, progress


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
