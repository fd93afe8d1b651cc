"""The `rancher` key."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from k3mesh.spec.base import Settings, fold
from k3mesh.spec.chart_values import ChartValues, chart_version
from k3mesh.spec.network_values import dns_name
from k3mesh.spec.problems import suggest
from k3mesh.spec.values import DNS_NAME, Boolean, boolean, matching, shown, text, whole_number

PINNED_VERSION = "2.15.3"
EXAMPLE_HOSTNAME = "rancher.example.com"
Tls = Literal["rancher", "letsEncrypt", "supplied"]
_TLS = {"rancher": "rancher", "letsencrypt": "letsEncrypt", "supplied": "supplied", "secret": "supplied"}
_ENVIRONMENTS = {"production": "production", "staging": "staging", "prod": "production"}
# The chart writes it into a manifest without quotes.
_EMAIL = r"[A-Za-z0-9][A-Za-z0-9._%+'-]*@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+"


def _hostname(value: object) -> str:
    word = dns_name(re.sub(r"^https?://|/$", "", text(value).lower()))
    if "." not in word:
        raise ValueError(f"{shown(value)} is not a full DNS name. Write one like {EXAMPLE_HOSTNAME}.")
    return word


def _one_of(meanings: dict[str, str]) -> BeforeValidator:
    def read(value: object) -> str:
        word = re.sub(r"[' ]", "", fold(text(value)))
        if word not in meanings:
            raise ValueError(f"{shown(value)} is unknown. {suggest(word, dict.fromkeys(meanings.values()))}")
        return meanings[word]

    return BeforeValidator(read, json_schema_input_type=Literal[*dict.fromkeys((*meanings.values(), *meanings))])


class LetsEncrypt(Settings):
    """The account at Let's Encrypt.

    Example: `LetsEncrypt(email="ops@example.com")`
    """

    email: Annotated[str, matching(_EMAIL, "Give one address, like ops@example.com.", lower=False)] = Field(
        description="The account's contact address.", examples=["ops@example.com"]
    )
    environment: Annotated[Literal["production", "staging"], _one_of(_ENVIRONMENTS)] = Field(
        "production", description="`staging` has higher rate limits, and certificates that nobody trusts."
    )


class RancherSpec(Settings):
    """Rancher, behind the cluster's ingress.

    Example: `RancherSpec(hostname="rancher.example.com")`
    """

    hostname: Annotated[str, BeforeValidator(_hostname)] = Field(
        description="Rancher's DNS name. You point it at the floating address.", examples=[EXAMPLE_HOSTNAME]
    )
    tls: Annotated[Tls, _one_of(_TLS)] = Field(
        "rancher", description="Where the certificate comes from: `rancher` (its own CA), `letsEncrypt` or `supplied`."
    )
    lets_encrypt: LetsEncrypt | None = Field(None, description="For `tls: letsEncrypt`.")
    version: Annotated[str, BeforeValidator(chart_version("Rancher", PINNED_VERSION))] = Field(
        PINNED_VERSION, description="The Rancher release. If left out, it follows k3mesh's."
    )
    replicas: Annotated[int, whole_number(1, 50)] | None = Field(
        None, description="If left out, one for each node without taints, up to 3."
    )
    cert_manager: Boolean | None = Field(
        None, description="False if you run your own. If left out, it is installed unless `tls` is `supplied`."
    )
    ingress_class: Annotated[str, matching(DNS_NAME.pattern, "Name an IngressClass, like nginx.")] | None = Field(
        None, description="The IngressClass of your own ingress controller."
    )
    timeout: Annotated[int, whole_number(1, 86400)] = Field(900, description="Seconds that `up` waits for each chart.")
    values: ChartValues = Field({}, description="Further values for Rancher's chart.")


def _shorthand(value: object) -> object:
    """A bare hostname stands for the mapping, and false for none."""
    if not isinstance(value, str | int):
        return value
    try:
        wanted = boolean(value)
    except ValueError:
        return {"hostname": value}
    if wanted:
        raise ValueError(f"needs a hostname. Write rancher: {EXAMPLE_HOSTNAME}")
    return None


RancherSetting = Annotated[
    RancherSpec | None, BeforeValidator(_shorthand, json_schema_input_type=RancherSpec | str | Literal[False])
]
