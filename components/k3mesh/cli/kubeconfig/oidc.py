"""A kubeconfig that logs in through kubelogin, and so holds no secret."""

import base64

import yaml

from k3mesh.render.yaml_text import yaml_text
from k3mesh.spec import Oidc


def with_oidc(admin: str, oidc: Oidc) -> str:
    arguments = ["oidc-login", "get-token", f"--oidc-issuer-url={oidc.issuer}", f"--oidc-client-id={oidc.client_id}"]
    arguments += [f"--oidc-extra-scope={scope}" for scope in oidc.scopes]
    if oidc.ca:
        arguments.append(f"--certificate-authority-data={base64.b64encode(oidc.ca.encode()).decode()}")
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "kubectl", "args": arguments}
    document = yaml.safe_load(admin)
    document["users"][0]["user"] = {"exec": plugin | {"interactiveMode": "IfAvailable"}}
    return yaml_text(document)
