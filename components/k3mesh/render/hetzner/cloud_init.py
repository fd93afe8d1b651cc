"""User data for a new VM. Any process on the VM can read it for ever, so it holds nothing that lasts."""

import yaml


def user_data(one_use_private_key: str, one_use_public_key: str, login_key: str | None = None) -> str:
    """The ECDSA host key is good for one thing: learning the Ed25519 one that the VM makes for itself."""
    config: dict[str, object] = {
        "ssh_deletekeys": True,
        "ssh_keys": {"ecdsa_private": one_use_private_key, "ecdsa_public": one_use_public_key},
        "ssh_pwauth": False,
    }
    if login_key:
        # In place of the key in Hetzner's project, which stays the first one.
        config |= {"allow_public_ssh_keys": False, "ssh_authorized_keys": [login_key]}
    return "#cloud-config\n" + yaml.safe_dump(config)
