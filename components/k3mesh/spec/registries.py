"""Image registries, in the shape of k3s's registries.yaml but without its secrets."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from k3mesh.spec.base import Settings
from k3mesh.spec.json_schema import NULL, STRING, either, reads
from k3mesh.spec.network_values import web_address
from k3mesh.spec.values import DNS_NAME, Boolean, Text, as_words, distinct_keys, distinct_names, matching, text, words

_REGISTRY = rf"\*|(?:{DNS_NAME.pattern}|\[[0-9a-f:]+\])(?::\d{{1,5}})?"
_LONGEST_PEM = 32_000


def _endpoint(value: object) -> str:
    url = text(value)
    return web_address(url if "://" in url else f"https://{url}")


def certificates(value: object) -> str:
    # Imported here, since it is slow to load and few stacks need it.
    from cryptography import x509

    pem = "".join(f"{line.strip()}\n" for line in str(value).strip().splitlines())
    try:
        if len(pem) <= _LONGEST_PEM and "PRIVATE KEY" not in pem and x509.load_pem_x509_certificates(pem.encode()):
            return pem
    except ValueError:
        pass
    raise ValueError(f"must be PEM certificates, up to {_LONGEST_PEM} characters. Paste them below 'ca: |'.")


@reads(lambda clean: either(clean, as_words({"type": "array", "items": STRING}), NULL))
def _bare_endpoints(value: object) -> object:
    return {"endpoint": value} if isinstance(value, str | list | None) else value


Registry = Annotated[str, matching(_REGISTRY, "Name a registry like ghcr.io, with no scheme or path.")]
HostPath = Annotated[str, matching(r"/.+", "Give an absolute path on the nodes.", lower=False)]


class RegistryMirror(Settings):
    """Where a registry's images come from."""

    endpoint: Annotated[tuple[Annotated[str, BeforeValidator(_endpoint)], ...], words] = Field(
        (), description="URLs to try in order, before the registry itself."
    )
    rewrite: Annotated[dict[Text, Text], BeforeValidator(distinct_keys)] = Field(
        {}, description="Replacements for image names, by regular expression."
    )


class RegistryAuth(Settings):
    """A login. Its password is in the secret `registryPasswords`, under the registry's name."""

    username: Text = Field(description="The user's name.", examples=["deploy"])


class RegistryTls(Settings):
    """How a registry's certificate is checked."""

    ca: Annotated[str, BeforeValidator(certificates)] | None = Field(None, description="Its CA, as PEM text.")
    ca_file: HostPath | None = Field(None, description="Its CA, as a file that you put on every node.")
    cert_file: HostPath | None = Field(None, description="A client certificate that you put on every node.")
    key_file: HostPath | None = Field(None, description="That certificate's key.")
    insecure_skip_verify: Boolean = Field(False, description="Do not check its certificate.")


class RegistryConfig(Settings):
    """How to talk to a registry or a mirror."""

    auth: RegistryAuth | None = Field(None, description="The login.")
    tls: RegistryTls | None = Field(None, description="Certificates.")


class Registries(Settings):
    """k3s's registries.yaml, for every node. A change restarts k3s, node by node.

    Example: `Registries(mirrors={"docker.io": {"endpoint": ["https://mirror.example.com"]}})`
    """

    mirrors: Annotated[dict[Registry, Annotated[RegistryMirror, _bare_endpoints]], BeforeValidator(distinct_names)] = (
        Field({}, description="By registry, like `docker.io`; `*` is every one.")
    )
    configs: Annotated[dict[Registry, RegistryConfig], BeforeValidator(distinct_names)] = Field(
        {}, description="By the host of a registry or mirror."
    )

    @property
    def logins(self) -> list[str]:
        return [registry for registry, config in self.configs.items() if config.auth]
