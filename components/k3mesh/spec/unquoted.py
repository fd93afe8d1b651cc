"""Values as Pulumi hands them over, which remember what was typed if that may have meant something else.

Whether `010` is a mistake depends on the setting, so each reader of a value judges that for itself.
"""

from collections.abc import Mapping
from decimal import Decimal

from k3mesh.spec import go_yaml

LONGEST_SHOWN = 200
_KEYWORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}


class Unquoted:
    typed: str


class _Text(Unquoted, str):
    pass


class _Integer(Unquoted, int):
    pass


class _Float(Unquoted, float):
    pass


def remembering(value: str | int | float, typed: str) -> Unquoted:
    marked = _Text(value) if isinstance(value, str) else _Integer(value) if isinstance(value, int) else _Float(value)
    marked.typed = typed
    return marked


def read_value(word: str) -> object:
    if word in _KEYWORDS:
        return _KEYWORDS[word]
    number = go_yaml.number(word)
    value = (go_yaml.date(word) or word) if number is None else _through_json(number)
    return remembering(value, word) if str(value) != word or word in go_yaml.OLD_BOOLEANS else value


def _through_json(number: int | float) -> int | float:
    """Pulumi keeps 64-bit integers, rounds longer ones, and drops the point from a whole float."""
    if isinstance(number, int) and number < 2**63:
        return number
    rounded = float(number)
    return int(Decimal(repr(rounded))) if rounded.is_integer() and abs(rounded) < 1e21 else rounded


def read_key(word: str) -> object:
    number = go_yaml.number(word)
    value = number if isinstance(number, int) else read_value(word)
    key = "<nil>" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return word if key == word else remembering(key, word)


def as_typed(value: object) -> str:
    return value.typed if isinstance(value, Unquoted) else str(value)


def was_changed(value: object) -> bool:
    return isinstance(value, Unquoted) and value.typed != str(value)


def changed(value: object) -> ValueError:
    typed = as_typed(value)[:LONGEST_SHOWN]
    if go_yaml.date(typed):
        return ValueError(f"{typed} is read as a date, and rewritten. Put it in quotes.")
    if "," in as_typed(value):
        return ValueError(f"{typed} is split at the comma, since it stands in brackets. Put it in quotes.")
    return ValueError(f"{typed} is read as {value}. Put it in quotes, or write {value}.")


def rewritten_date(value: object) -> ValueError | None:
    if not (isinstance(value, str) and go_yaml.REWRITTEN_DATE.fullmatch(value)):
        return None
    return ValueError(f"{value} is what Pulumi makes of an unquoted date. Type it again, and put it in quotes.")


def restored(received: object, typed: object) -> object:
    """What Pulumi handed over, remembering what was typed wherever it agrees with the stack file.

    The rest came from somewhere else, such as an environment or `--config-file`.
    """
    if isinstance(received, Mapping) and isinstance(typed, Mapping):
        keys = {key: key for key in typed}
        # Go prints a large float key with an exponent.
        found = {key: keys.get(key, keys.get(read_key(key), key)) for key in received}
        return {found[key]: restored(value, typed.get(found[key])) for key, value in received.items()}
    if isinstance(received, list) and isinstance(typed, list) and len(received) == len(typed):
        return list(map(restored, received, typed))
    if not isinstance(typed, Unquoted):
        return received
    if isinstance(received, str) and isinstance(typed, str) and go_yaml.date(typed.typed):
        # The last word names the time zone, which depends on the machine's.
        return typed if received.split()[:-1] == typed.split()[:-1] else received
    return typed if received == typed and not isinstance(received, bool) else received
