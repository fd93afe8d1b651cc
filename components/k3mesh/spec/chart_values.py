"""A Helm chart's version and values. No model says which values are numbers, so what could be either is refused."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationError
from pydantic_core import InitErrorDetails

from k3mesh.spec.go_yaml import OLD_BOOLEANS
from k3mesh.spec.unquoted import LONGEST_SHOWN, Unquoted, as_typed, changed, rewritten_date, was_changed
from k3mesh.spec.values import shown, text

Location = tuple[str | int, ...]
_TAKES_TEXT = re.compile(r"(?:tag|version|\bvalue)$|(?:labels|annotations|selector)\.", re.IGNORECASE)
# 1.0, 0.50, 1_000 and 1e6; but not 1.10, 08 or 1234e5, which may be a version, a code or a commit.
_PLAINLY_A_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9]\d*)(?:\.0)?|0?\.\d+|[1-9]\d{0,2}(?:_\d{3})+|\d(?:\.\d+)?e[-+]?\d)")
# Helm holds every number as a float.
_LARGEST_EXACT = 2**53


def chart_version(product: str, example: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        word = as_typed(value) if isinstance(value, int | float) else text(value).lower().removeprefix("v")
        if not re.fullmatch(r"[0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,3}", word):
            raise ValueError(f"{shown(value)} is not a {product} release. Pin one in full, like {example}.")
        return ".".join(str(int(part)) for part in word.split("."))

    return read


def chart_values(value: object) -> object:
    if not isinstance(value, Mapping):
        raise ValueError(f"must be a mapping of the chart's values, not {shown(value)}. Indent it, with no '|'.")
    errors = [
        InitErrorDetails(type="value_error", loc=location, input=None, ctx={"error": error})
        for location, error in _misreadings(value, ())
    ]
    if errors:
        raise ValidationError.from_exception_data("values", errors)
    try:
        return json.loads(json.dumps(dict(value), allow_nan=False))
    except (TypeError, ValueError):
        raise ValueError("may hold only text, numbers, true, false, lists and mappings.") from None


def _misreadings(value: object, location: Location) -> Iterator[tuple[Location, ValueError]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            if was_changed(key):
                yield (*location, str(key)[:LONGEST_SHOWN]), changed(key)
            else:
                yield from _misreadings(item, (*location, str(key)[:LONGEST_SHOWN]))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _misreadings(item, (*location, index))
    elif error := _misreading(value, ".".join(step for step in location if isinstance(step, str))):
        yield location, error


def _misreading(value: object, path: str) -> ValueError | None:
    typed, takes_text = as_typed(value), bool(_TAKES_TEXT.search(path))
    if isinstance(value, int) and abs(value) > _LARGEST_EXACT:
        return ValueError(f"{typed[:LONGEST_SHOWN]} is too long for a number, and would be rounded. Put it in quotes.")
    if was_changed(value):
        is_file_mode = path.lower().endswith("mode") and re.fullmatch(r"0o?[0-7]{3,4}", typed)
        is_number = _PLAINLY_A_NUMBER.fullmatch(typed) and not takes_text
        return None if is_file_mode or is_number else changed(value)
    if error := rewritten_date(value):
        return error
    if takes_text or not isinstance(value, str):
        return None
    if isinstance(value, Unquoted):
        meant = str(OLD_BOOLEANS[typed]).lower()
        return ValueError(f"{typed} is text to Pulumi and {meant} to Helm. Write {meant}, or put it in quotes.")
    if path.rpartition(".")[2] == "enabled" and (OLD_BOOLEANS.get(typed) is False or typed.lower() == "false"):
        return ValueError(f"{shown(value)} is text, and to a chart all text is true. Write false, without quotes.")
    return None


ChartValues = Annotated[dict[str, Any], BeforeValidator(chart_values)]
