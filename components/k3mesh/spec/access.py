"""How people log in: their SSH keys, and their identity provider."""

import re
from contextlib import suppress
from typing import Annotated

from pydantic import BeforeValidator, Field

from k3mesh.spec.base import Settings
from k3mesh.spec.json_schema import STRING, like, reads
from k3mesh.spec.registries import certificates
from k3mesh.spec.values import Text, distinct_keys, one_or_many, text, words

_ISSUER = (
    r"https://([A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?(/([A-Za-z0-9._~:@+=,/-]|%[0-9A-Fa-f]{2})*)?"
)


@reads(STRING)
def _public_key(value: object) -> str:
    """Without its comment."""
    # Imported here, since it is slow to load and few stacks need it.
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_ssh_public_key

    if "PRIVATE KEY" in str(value):
        raise ValueError("is a private key. Make a new one, since this has been in a file, and paste its .pub file.")
    key = " ".join(text(value).split()[:2])
    with suppress(ValueError, UnsupportedAlgorithm):
        if re.fullmatch(r"(sk-)?(ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp\d+)(@openssh\.com)? \S+", key):
            load_ssh_public_key(key.encode())
            return key
    raise ValueError("is not a whole public key. Paste the line of a file like id_ed25519.pub, with nothing before it.")


@reads(like(_ISSUER))
def _issuer(value: object) -> str:
    """Kept to the letter, a last slash too, since tokens must name the same."""
    if not re.fullmatch(_ISSUER, url := text(value)):
        raise ValueError("must be an https URL with no login, query or fragment, like https://id.example.com.")
    if "/.well-known/" in url:
        raise ValueError("is the provider's discovery document. Give the issuer that it names.")
    return url


@reads(text.takes)
def _filled(value: object) -> str:
    if not (written := text(value)):
        raise ValueError("is empty. Give it a value, or remove it.")
    return written


PublicKeys = Annotated[tuple[Annotated[str, _public_key], ...], one_or_many]
Filled = Annotated[str, _filled]


class Oidc(Settings):
    """An OpenID Connect provider. In Kubernetes, its users' and groups' names start with `oidc:`.

    Example: `Oidc(issuer="https://id.example.com", client_id="k8s", admin_groups=["ops"])`
    """

    issuer: Annotated[str, _issuer] = Field(
        description="The URL exactly as its tokens have it in `iss`.", examples=["https://id.example.com"]
    )
    client_id: Filled = Field(description="The client's id, which its tokens have in `aud`.", examples=["k8s"])
    username_claim: Filled = Field("sub", description="The claim that names the user, like `email`.")
    groups_claim: Filled = Field("groups", description="The claim that lists the user's groups.")
    admin_groups: Annotated[tuple[Filled, ...], one_or_many] = Field(
        (), description="Groups that get `cluster-admin`, as the provider names them."
    )
    required_claims: Annotated[dict[Filled, Text], BeforeValidator(distinct_keys)] = Field(
        {}, description="Claims that a token must have, each with its text."
    )
    scopes: Annotated[tuple[Filled, ...], words] = Field(
        (), description="What `k3mesh kubeconfig --oidc` has kubelogin ask for besides `openid`, like `groups`."
    )
    ca: Annotated[str, BeforeValidator(certificates)] | None = Field(
        None, description="The provider's CA as PEM text, if the servers do not trust it."
    )
