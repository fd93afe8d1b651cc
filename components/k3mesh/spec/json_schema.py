"""JSON Schema from the models, for what people write and not only for its clean form."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

T = TypeVar("T")
Schema = dict[str, Any]
NULL: Schema = {"type": "null"}
STRING: Schema = {"type": "string"}
TEXT: Schema = {"type": ["string", "integer", "boolean"]}
WORDS_FOR_BOOLEANS: Schema = {"enum": ["true", "false", "yes", "no", "on", "off", 0, 1]}


def either(*schemas: Schema) -> Schema:
    flat = [choice for schema in schemas for choice in (schema["anyOf"] if set(schema) == {"anyOf"} else [schema])]
    return {"anyOf": [choice for index, choice in enumerate(flat) if choice not in flat[:index]]}


def closed(properties: dict[str, Schema], words: dict[str, list[str]]) -> Schema:
    """An object with only these keys. Editors offer each once; its `words` may be joined in other ways too."""

    def joined(parts: list[str]) -> str:
        return "[-_]?".join(f"[{part[0]}{part[0].upper()}]{part[1:]}" for part in parts)

    spellings = {f"^(?!{key}$){joined(parts)}$": properties[key] for key, parts in words.items() if len(parts) > 1}
    return {"type": "object", "properties": properties, "patternProperties": spellings, "additionalProperties": False}


def like(pattern: str, *, any_case: bool = False) -> Schema:
    return STRING | {"pattern": f"^(?:{pattern.replace('a-z', 'a-zA-Z') if any_case else pattern})$"}


@dataclass(frozen=True)
class Reader(Generic[T]):
    """Turns a value as people write it into its clean form. In `Annotated` it also tells editors what it takes."""

    takes: Schema | Callable[[Schema], Schema] = field(compare=False)
    """Or a function from the clean form's schema to that."""
    read: Callable[[object], T]

    def __call__(self, value: object) -> T:
        return self.read(value)

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        return core_schema.no_info_before_validator_function(self.read, handler(source))

    def __get_pydantic_json_schema__(self, schema: core_schema.CoreSchema, handler: GetJsonSchemaHandler) -> Schema:
        return self.takes(handler(schema)) if callable(self.takes) else dict(self.takes)


def reads(takes: Schema | Callable[[Schema], Schema]) -> Callable[[Callable[[object], T]], Reader[T]]:
    return lambda read: Reader(takes, read)


class AsWritten(GenerateJsonSchema):
    """Keys may be spelt in several ways, and left without a value."""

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
