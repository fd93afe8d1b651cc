"""JSON Schema from the models. Their rules live in reader functions, which pydantic cannot see into, so this does."""

import inspect
from collections.abc import Callable
from typing import Any, get_args

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from k3mesh.spec.ingress import IngressSpec
from k3mesh.spec.values import DNS_NAME

Schema = dict[str, Any]
NULL: Schema = {"type": "null"}
TEXT: Schema = {"type": ["string", "integer", "boolean"]}
_STRING: Schema = {"type": "string"}
_WORDS_FOR_BOOLEANS: Schema = {"enum": ["true", "false", "yes", "no", "on", "off", 0, 1]}
_IPV4 = r"\d{1,3}(\.\d{1,3}){3}"
_IP = rf"({_IPV4}|[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)"
_CONTROLLERS = list(get_args(IngressSpec.model_fields["controller"].annotation))
_EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"]
_TAINT_PARTS: Schema = {
    "type": "object",
    "properties": {"key": TEXT, "value": TEXT, "effect": {"enum": _EFFECTS}},
    "required": ["key", "effect"],
    "additionalProperties": False,
}


def either(*schemas: Schema) -> Schema:
    flat = [choice for schema in schemas for choice in (schema["anyOf"] if set(schema) == {"anyOf"} else [schema])]
    return {"anyOf": [choice for index, choice in enumerate(flat) if choice not in flat[:index]]}


def closed(properties: dict[str, Schema], words: dict[str, list[str]]) -> Schema:
    """An object with only these keys. Editors offer each once; its `words` may be joined in other ways too."""

    def joined(parts: list[str]) -> str:
        return "[-_]?".join(f"[{part[0]}{part[0].upper()}]{part[1:]}" for part in parts)

    spellings = {f"^(?!{key}$){joined(parts)}$": properties[key] for key, parts in words.items() if len(parts) > 1}
    return {"type": "object", "properties": properties, "patternProperties": spellings, "additionalProperties": False}


def _like(pattern: str, *, any_case: bool = False) -> Schema:
    return _STRING | {"pattern": f"^(?:{pattern.replace('a-z', 'a-zA-Z') if any_case else pattern})$"}


def _bare_addresses(hosts: Schema) -> Schema:
    return hosts | {"additionalProperties": either(hosts["additionalProperties"], _one_or_two_addresses({}))}


def _one_or_two_addresses(_: Schema) -> Schema:
    return either(_STRING, {"type": "array", "items": _STRING, "minItems": 1, "maxItems": 2})


def _words(listed: Schema) -> Schema:
    several = _STRING | {"pattern": r"[,\s]"}
    item = either(listed["items"], several)
    return either(listed | {"items": item}, item)


# By the reader's name. Each gets the schema of the clean value, and the arguments that the reader was made with.
_READERS: dict[str, Callable[..., Schema]] = {
    "whole_number": lambda clean, lowest, highest: clean | {"minimum": lowest, "maximum": highest},
    "choice": lambda _, options, **rest: {"type": "string", "enum": list(options)},
    "matching": lambda _, pattern, lower, **rest: _like(pattern, any_case=lower),
    "boolean": lambda clean: either(clean, _WORDS_FOR_BOOLEANS),
    "text": lambda _: TEXT,
    "name": lambda _: _like(DNS_NAME.pattern, any_case=True) | {"maxLength": 63},
    "one_or_many": lambda listed: either(listed, listed["items"]),
    "words": _words,
    "host_addresses": _one_or_two_addresses,
    "bare_addresses": _bare_addresses,
    "labels": lambda clean: either(clean, _like(".+=.*"), {"type": "array", "items": _like(".+=.*")}),
    "label_value": lambda _: either(TEXT, NULL),
    "taint": lambda _: either(_like(f".+:({'|'.join(_EFFECTS)})"), _TAINT_PARTS),
    "k3s_version": lambda _: _like(r"v?\d+\.\d+\.\d+(([+ -]|%2[Bb])k3s\d+)?"),
    "dns_name": lambda _: _like(rf"{DNS_NAME.pattern}\.?", any_case=True),
    "ip_address": lambda _: _like(rf"\[?{_IP}\]?"),
    "cidr": lambda _: _like(rf"{_IP}(/[\d.]+)?"),
    "virtual_ip": lambda _: _like(rf"{_IP}(/[\d.]+)?"),
    "ipv4_range": lambda _: _like(rf"{_IPV4}/[\d.]+"),
    "_controller": lambda clean: either(clean, {"type": "boolean"}, _WORDS_FOR_BOOLEANS),
    "bare_controller": lambda clean: either(clean, _READERS["_controller"]({"enum": _CONTROLLERS})),
    "bare_port": lambda clean: either(clean, {"type": "integer", "minimum": 1, "maximum": 65535}),
    "_bare_endpoints": lambda clean: either(clean, _words({"type": "array", "items": _STRING}), NULL),
    "web_address": lambda _: _like("https?://.+"),
}


class AsWritten(GenerateJsonSchema):
    """Describes what people write, shorthands included. A reader that is not listed above adds nothing."""

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> Schema:
        clean, reader = super().function_before_schema(schema), schema["function"]["function"]
        describe = _READERS.get(getattr(reader, "__qualname__", "").partition(".")[0])
        return describe(clean, **inspect.getclosurevars(reader).nonlocals) if describe else clean

    def dict_schema(self, schema: core_schema.DictSchema) -> Schema:
        values = self.generate_inner(schema["values_schema"]) if "values_schema" in schema else {}
        keys = self.generate_inner(schema["keys_schema"]) if "keys_schema" in schema else {}
        return {"type": "object", "additionalProperties": values} | (
            {"propertyNames": keys} if "pattern" in keys else {}
        )

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> Schema:
        """A key with no value counts as left out."""
        default = schema.get("default")
        shown = {"default": default} if isinstance(default, str | int) else {}
        return either(self.generate_inner(schema["schema"]), NULL) | shown

    def model_schema(self, schema: core_schema.ModelSchema) -> Schema:
        model, described = schema["cls"], super().model_schema(schema)
        words = {field.alias or name: name.split("_") for name, field in model.model_fields.items()}
        # The rest of a docstring is for those who write Python.
        summary = {"description": described.get("description", "").partition("\n")[0]}
        return described | summary | closed(described["properties"], words)

    def field_title_should_be_set(self, schema: object) -> bool:
        return False
