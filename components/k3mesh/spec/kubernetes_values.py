"""k3s versions, node labels and taints."""

import re
from collections.abc import Mapping
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator

from k3mesh.spec.json_schema import NULL, TEXT, closed, either, like, reads
from k3mesh.spec.unquoted import as_typed, rewritten_date
from k3mesh.spec.values import DNS_NAME, distinct_keys, one_or_many, shown, text

EXAMPLE_VERSION = "v1.36.4+k3s1"
_WORD = r"[A-Za-z0-9](?:[A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_EFFECTS = {effect.lower(): effect for effect in ("NoSchedule", "PreferNoSchedule", "NoExecute")}
_TAINT_PARTS = {"key": TEXT, "value": TEXT, "effect": {"enum": list(_EFFECTS.values())}}


class Version(NamedTuple):
    major: int
    minor: int
    patch: int
    build: int

    @classmethod
    def parse(cls, written: str) -> "Version":
        found = re.fullmatch(r"v?(\d{1,3})\.(\d{1,3})\.(\d{1,3})(?:(?:[+ -]|%2b)k3s(\d{1,3}))?", written.lower())
        if not found:
            raise ValueError(f"{shown(written)} is not a k3s release. Pin one in full, like {EXAMPLE_VERSION}.")
        return cls(int(found[1]), int(found[2]), int(found[3]), int(found[4] or 1))

    def __str__(self) -> str:
        return f"v{self.major}.{self.minor}.{self.patch}+k3s{self.build}"


@reads(like(r"v?\d+\.\d+\.\d+(([+ -]|%2[Bb])k3s\d+)?"))
def k3s_version(value: object) -> str:
    version = Version.parse(as_typed(value) if isinstance(value, int | float) else text(value))
    if version[:3] < (1, 32, 5) or version[:3] == (1, 33, 0):
        raise ValueError(
            f"{version} cannot open /readyz to the balancers' health check. "
            f"Use v1.32.5, v1.33.1 or newer, like {EXAMPLE_VERSION}."
        )
    return str(version)


def label_key(value: object) -> str:
    prefix, slash, word = text(value).rpartition("/")
    if not re.fullmatch(_WORD, word) or (slash and (len(prefix) > 253 or not DNS_NAME.fullmatch(prefix))):
        raise ValueError(
            f"{shown(value)} is not a Kubernetes key. Use up to 63 letters, digits, '-', '_' and '.', "
            "optionally after a lower-case prefix like example.com/."
        )
    return prefix + slash + word


@reads(either(TEXT, NULL))
def label_value(value: object) -> str:
    word = "" if value is None else text(value)
    if error := rewritten_date(word):
        raise error
    if word and not re.fullmatch(_WORD, word):
        raise ValueError(
            f"{shown(value)} is not a Kubernetes label value. Use up to 63 letters, digits, '-', '_' and '.'."
        )
    return word


@reads(lambda clean: either(clean, like(".+=.*"), {"type": "array", "items": like(".+=.*")}))
def labels(value: object) -> object:
    if isinstance(value, Mapping):
        return distinct_keys(value)
    pairs = [text(item).partition("=") for item in one_or_many(value)]
    if any(not equals for _, equals, _ in pairs) or len({key for key, _, _ in pairs}) < len(pairs):
        raise ValueError("must be a mapping with each key once, like {tier: edge}.")
    return {key: word for key, _, word in pairs}


@reads(either(like(f".+:({'|'.join(_EFFECTS.values())})"), closed(_TAINT_PARTS, {}) | {"required": ["key", "effect"]}))
def taint(value: object) -> str:
    if isinstance(value, Mapping) and "key" in value and set(value) <= {"key", "value", "effect"}:
        value = f"{text(value['key'])}={label_value(value.get('value'))}:{text(value.get('effect', ''))}"
    pair, _, effect = text(value).rpartition(":")
    if effect.strip().lower() not in _EFFECTS or not pair:
        raise ValueError(
            f"{shown(value)} is not a taint. Write key=value:Effect, with one of {', '.join(_EFFECTS.values())}."
        )
    key, _, word = pair.partition("=")
    return f"{label_key(key)}={label_value(word)}".removesuffix("=") + ":" + _EFFECTS[effect.strip().lower()]


K3sVersion = Annotated[str, k3s_version]
Labels = Annotated[
    dict[Annotated[str, BeforeValidator(label_key)], Annotated[str, label_value]],
    labels,
]
Taints = Annotated[tuple[Annotated[str, taint], ...], one_or_many]
