"""Inputs as Terraform's SDK sees them: types, defaults, and when two values count as the same."""

import ipaddress
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hcloud.helpers.labels import LabelValidator
from pulumi.runtime.rpc import UNKNOWN

TYPE_NAMES = {str: "a string", int: "a whole number", bool: "a boolean", list: "a list", dict: "an object"}


@dataclass(frozen=True)
class Field:
    """`type` is str, int, bool, dict (of labels), [a Field] for a list, or {name: Field} for a block."""

    type: Any
    required: bool = False
    default: Any = None
    computed: bool = False  # Left out, it takes whatever the API says.
    replaces: bool = False
    ordered: bool = False  # Most lists are sets.
    validate: Callable | None = None  # Raises ValueError.
    stored: Callable | None = None  # From the input to its form in the state.

    @property
    def python_type(self):
        return self.type if isinstance(self.type, type) else type(self.type)


def has_unknowns(value):
    return UNKNOWN in json.dumps(value)


def problems(fields, values, prefix=""):
    """Yield the path and the reason of everything that is wrong with a block of inputs."""
    for name in values.keys() - fields.keys():
        yield prefix + name, f"the lab's stand-in does not implement the input '{prefix}{name}'"
    for name, field in fields.items():
        if name in values:
            yield from _value_problems(field, values[name], prefix + name)
        elif field.required:
            yield prefix + name, f"Missing required property '{prefix}{name}'"


def _value_problems(field, value, path):
    if value == UNKNOWN:
        return
    if type(value) is not field.python_type:
        yield path, f"Attribute must be {TYPE_NAMES[field.python_type]}, got {type(value).__name__} at '{path}'"
    elif isinstance(field.type, list):
        for index, item in enumerate(value):
            yield from _value_problems(field.type[0], item, f"{path}[{index}]")
    elif isinstance(field.type, dict):
        yield from problems(field.type, value, f"{path}.")
    elif field.validate:
        try:
            field.validate(value)
        except ValueError as error:
            yield path, str(error)


def stored(field, value):
    """An input as the state would hold it, with its defaults."""
    if value is None or value == UNKNOWN:
        return value or field.default
    if isinstance(field.type, list):
        return [stored(field.type[0], item) for item in value]
    if isinstance(field.type, dict):
        return {name: stored(inner, value.get(name)) for name, inner in field.type.items()}
    return field.stored(value) if field.stored else value


def same(field, one, other):
    return _comparable(field, one) == _comparable(field, other)


def _comparable(field, value):
    if not value or value == UNKNOWN:  # Absent, empty, zero and false are one value.
        return value or None
    if isinstance(field.type, list):
        items = [json.dumps(_comparable(field.type[0], item), sort_keys=True) for item in value]
        return items if field.ordered else sorted(set(items))
    if isinstance(field.type, dict):
        return {name: _comparable(inner, value.get(name)) for name, inner in field.type.items()}
    return value


def one_of(*choices):
    def validate(value):
        if value not in choices:
            raise ValueError(f"{value} is not one of {', '.join(choices)}")

    return validate


def _validate_labels(labels):
    if not all(isinstance(value, str) for value in labels.values()):
        raise ValueError("label values must be strings")
    valid, reason = LabelValidator.validate_verbose(labels)
    if not valid:
        raise ValueError(reason)


def _validate_cidr(text):
    network = ipaddress.ip_network(text, strict=False)
    if ipaddress.ip_interface(text).ip != network.network_address:
        raise ValueError(f"{text} is not the start of the cidr block {network}")


NAME = Field(str)
LABELS = Field(dict, validate=_validate_labels)
CIDRS = Field([Field(str, validate=_validate_cidr, stored=lambda text: str(ipaddress.ip_network(text)))])
