"""Which unquoted words Go's YAML library takes for numbers and dates. Pulumi, Helm and kubectl all read with it."""

import math
import re
from datetime import datetime

# Helm and kubectl read YAML 1.1, where these are booleans. Pulumi reads YAML 1.2, where they are text.
OLD_BOOLEANS = {
    spelt: meaning
    for meaning, words in ((True, "y yes on"), (False, "n no off"))
    for word in words.split()
    for spelt in (word, word.title(), word.upper())
}
# What Pulumi leaves of an unquoted date, also in the stack file when it saves that.
REWRITTEN_DATE = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:[\d.]+ [-+]\d{4} \S+")
_INTEGERS = {
    16: re.compile(r"[-+]?0[xX][0-9a-fA-F]+"),
    8: re.compile(r"[-+]?0[oO]?[0-7]+"),
    2: re.compile(r"[-+]?0[bB][01]+"),
    10: re.compile(r"[-+]?(?:0|[1-9][0-9]{0,19})"),
}
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_DATE = re.compile(
    r"(\d{4})-(\d\d?)-(\d\d?)(?:([Tt]| +)(\d\d?):(\d\d?):(\d\d?)(?:[.,](\d+))?(Z|[-+]\d\d:\d\d)?)?", re.ASCII
)


def number(word: str) -> int | float | None:
    if _NOT_FINITE.fullmatch(word):
        return float(word.replace(".", ""))
    if not re.match(r"[-+.0-9]", word):
        return None
    # After a leading dot, an underscore counts only between digits.
    digits = re.sub(r"(?<=[0-9])_(?=[0-9])", "", word) if word[0] == "." else word.replace("_", "")
    digits = re.sub(r"^0b([-+])", r"\g<1>0b", digits)
    for base, pattern in _INTEGERS.items():
        if pattern.fullmatch(digits) and -(2**63) <= int(digits, base) < 2 ** (63 if digits[0] == "+" else 64):
            return int(digits, base)
    return float(digits) if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)) else None


def date(word: str) -> str | None:
    """As Go prints it."""
    found = _DATE.fullmatch(word)
    if not found or (found[4] in ("T", "t")) != bool(found[9]):
        return None
    year, month, day, hour, minute, second = (int(part or 0) for part in found.group(1, 2, 3, 5, 6, 7))
    try:
        moment = datetime(year, month, day, hour, minute, second)
    except ValueError:
        return None
    fraction = f".{(found[8] or '')[:9]}".rstrip("0").rstrip(".")
    offset = (found[9] or "").replace(":", "")
    return f"{moment}{fraction} " + (f"{offset} {offset}" if offset.strip("Z+-0") else "+0000 UTC")
