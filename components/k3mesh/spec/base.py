"""The base of every model: keys in any spelling, no unknown ones, and values that arrive later."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Protocol

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import core_schema

REPEATED = " (again)"


class Deferred(Protocol):
    """A value that another resource will produce: a Pulumi Output."""

    def apply(self, func: Callable[[Any], Any]) -> Any: ...


def is_deferred(value: object) -> bool:
    return hasattr(type(value), "apply")


class OrOutput:
    """Lets a Deferred through a field unchecked. It is checked once it is known, and `outlined` stands in till then."""

    @staticmethod
    def __get_pydantic_core_schema__(source: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        return core_schema.no_info_wrap_validator_function(
            lambda value, check: value if is_deferred(value) else check(value), handler(source)
        )


class MayBeDeferred:
    """The same for a field whose type says so, since its readers must look."""

    @staticmethod
    def __get_pydantic_core_schema__(source: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        plain, _deferred = source.__args__
        return OrOutput.__get_pydantic_core_schema__(plain, handler)


def fold(key: object) -> str:
    return str(key).strip().lower().replace("_", "").replace("-", "")


class Settings(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", frozen=True, defer_build=True)

    @classmethod
    @cache
    def spellings(cls) -> dict[str, str]:
        return {fold(name): field.alias or name for name, field in cls.model_fields.items()}

    @model_validator(mode="before")
    @classmethod
    def _respell_keys(cls, written: object) -> object:
        if not isinstance(written, Mapping):
            return written
        respelt: dict[str, object] = {}
        for key, value in written.items():
            known = cls.spellings().get(fold(key))
            if known is None:
                respelt[str(key)] = value
            elif value is not None:
                respelt[known + REPEATED if known in respelt else known] = value
        return respelt
