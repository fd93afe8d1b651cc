"""A node's name belongs to the first password seen with it, until the Node is deleted."""

import base64
import hashlib

from .client import Refused

_SECRETS = "/api/v1/namespaces/kube-system/secrets"


def _secret_name(node):
    return f"{node}.node-password.k3s"


def verify(api, node, password):
    digest = base64.b64encode(hashlib.sha256(password.encode()).hexdigest().encode()).decode()
    try:
        return api.get(f"{_SECRETS}/{_secret_name(node)}")["data"]["hash"] == digest
    except Refused as error:
        if error.status != 404:
            raise
    api.post(_SECRETS, {"metadata": {"name": _secret_name(node)}, "data": {"hash": digest}})
    return True


def forget_with_nodes(api, nodes):
    known = set()

    def forget(present):
        known.update(present)
        for node in known - present.keys():
            try:
                api.text(f"{_SECRETS}/{_secret_name(node)}", "DELETE")
            except Refused as error:
                if error.status != 404:  # another server was quicker
                    raise
            known.remove(node)

    nodes.on_change("Waiting to delete a node password", forget)
