"""Plain values as people and Pulumi's CLI write them. Each reader returns the one clean form or says the fix."""

import re
import reprlib
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from k3mesh.spec.json_schema import STRING, TEXT, WORDS_FOR_BOOLEANS, Reader, Schema, either, like, reads
from k3mesh.spec.problems import suggest
from k3mesh.spec.unquoted import LONGEST_SHOWN, Unquoted, as_typed, changed, was_changed

LONGEST_TEXT = 4096
LONGEST_LIST = 1000
DNS_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
DNS_NAME = re.compile(rf"{DNS_LABEL}(?:\.{DNS_LABEL})*")


def shown(value: object) -> str:
    if was_changed(value):
        return shown(as_typed(value))
    if isinstance(value, Mapping):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    if isinstance(value, str):
        return repr(value if len(value) <= 80 else value[:77] + "...")
    return str(value).lower() if isinstance(value, bool) else reprlib.repr(value)


@reads(TEXT)
def text(value: object) -> str:
    if was_changed(value) and not isinstance(value, float):
        raise changed(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        raise ValueError(
            f"{as_typed(value)[:LONGEST_SHOWN]} was read as a number, which can drop digits. Put it in quotes."
        )
    if not isinstance(value, str | int):
        raise ValueError(f"must be a single piece of text, not {shown(value)}.")
    stripped = str(value).strip()
    if len(stripped) > LONGEST_TEXT:
        raise ValueError(f"is longer than {LONGEST_TEXT} characters. Shorten it.")
    if not stripped.isprintable():
        raise ValueError(f"{shown(value)} holds a line break or an invisible character. Retype it on one line.")
    return stripped


def matching(pattern: str, fix: str, *, lower: bool = True) -> Reader[str]:
    @reads(like(pattern, any_case=lower))
    def read(value: object) -> str:
        word = text(value).lower() if lower else text(value)
        if not re.fullmatch(pattern, word):
            raise ValueError(f"{shown(value)} is not valid. {fix}")
        return word

    return read


def choice(*options: str, mistaken: Mapping[str, str] | None = None) -> Reader[str]:
    @reads(STRING | {"enum": list(options)})
    def read(value: object) -> str:
        word = text(value).lower()
        if word not in options:
            raise ValueError(f"{shown(value)} is unknown. {suggest((mistaken or {}).get(word, word), options)}")
        return word

    return read


@reads(lambda clean: either(clean, WORDS_FOR_BOOLEANS))
def boolean(value: object) -> bool:
    word = str(value).strip().lower() if isinstance(value, str | int) else ""
    if word in ("true", "yes", "on", "1"):
        return True
    if word in ("false", "no", "off", "0"):
        return False
    raise ValueError(f"must be true or false, not {shown(value)}.")


def _is_another_number(value: object) -> bool:
    """`08`, `1_420` and `0x10` say what they mean. `010` is read as 8, and `1,420` in brackets as 1."""
    typed = as_typed(value).replace("_", "").lstrip("+-") if isinstance(value, Unquoted) else ""
    return "," in typed or bool(re.fullmatch(r"0+[1-7][0-7]+", typed))


def whole_number(lowest: int, highest: int) -> Reader[int]:
    @reads(lambda clean: clean | {"minimum": lowest, "maximum": highest})
    def read(value: object) -> int:
        if _is_another_number(value):
            raise changed(value)
        digits = (
            re.fullmatch(r"(\+?\d{1,18})(\.0)?", str(value).strip()) if isinstance(value, str | int | float) else None
        )
        if not digits or not lowest <= int(digits[1]) <= highest:
            raise ValueError(f"must be a whole number from {lowest} to {highest}, not {shown(value)}.")
        return int(digits[1])

    return read


def number_or_percentage(highest: int) -> Reader[int | str]:
    number = whole_number(1, highest)

    @reads({"anyOf": [{"type": "integer", "minimum": 1, "maximum": highest}, like(r"(100|[1-9]\d?) ?%")]})
    def read(value: object) -> int | str:
        if not str(value).strip().endswith("%"):
            return number(value)
        if not (found := re.fullmatch(r"(100|[1-9][0-9]?) ?%", str(value).strip())):
            raise ValueError(f"must be a whole percentage from 1% to 100%, not {shown(value)}.")
        return f"{found[1]}%"

    return read


@reads(lambda listed: either(listed, listed["items"]))
def one_or_many(value: object) -> list[object]:
    items = list(value) if isinstance(value, list | tuple) else [value]
    if len(items) > LONGEST_LIST:
        raise ValueError(f"has more than {LONGEST_LIST} items. Shorten it.")
    return items


def as_words(listed: Schema) -> Schema:
    item = either(listed["items"], STRING | {"pattern": r"[,\s]"})
    return either(listed | {"items": item}, item)


@reads(as_words)
def words(value: object) -> list[object]:
    """A list whose items never hold a comma or a blank, so one string may carry several."""
    items: list[object] = []
    for item in one_or_many(value):
        if isinstance(item, str) and not was_changed(item):
            items += [word for word in re.split(r"[,\s]+", item) if word]
        elif item is not None:
            items.append(item)
    return one_or_many(items)


@reads(like(DNS_NAME.pattern, any_case=True) | {"maxLength": 63})
def name(value: object) -> str:
    word = text(value).lower()
    if len(word) > 63 or not DNS_NAME.fullmatch(word):
        raise ValueError(
            f"{shown(value)} is not a valid name. Use up to 63 letters, digits and dashes, "
            "with a letter or digit at both ends."
        )
    return word


def _distinct(written: object, same: Callable[[str], str]) -> object:
    if isinstance(written, Mapping):
        seen: dict[str, object] = {}
        for key in written:
            first = seen.setdefault(same(str(key).strip()), key)
            if first is not key:
                raise ValueError(f"{shown(first)} and {shown(key)} are the same name, a duplicate. Rename one.")
    return written


def distinct_names(written: object) -> object:
    """Refuse keys that differ only in case or blanks, of which one would be lost."""
    return _distinct(written, str.lower)


def distinct_keys(written: object) -> object:
    """As `distinct_names`, where case matters."""
    return _distinct(written, str)


Text = Annotated[str, text]
Name = Annotated[str, name]
RawFlags = Annotated[dict[Text, Any], BeforeValidator(distinct_keys)]
Boolean = Annotated[bool, boolean]
Port = Annotated[int, whole_number(1, 65535)]
Counter = Annotated[int, whole_number(0, 10**15)]
