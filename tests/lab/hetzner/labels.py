"""Label syntax and label selectors."""

import re

from .errors import invalid, optional

WORD = r"[A-Za-z0-9](?:[A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
KEY = rf"(?:[A-Za-z0-9](?:[A-Za-z0-9.-]{{0,251}}[A-Za-z0-9])?/)?{WORD}"
VALUE = rf"(?:{WORD})?"


def labels_of(body):
    labels = optional(body, "labels", dict, default={})
    for key, value in labels.items():
        if not re.fullmatch(KEY, key) or key.startswith("hetzner.cloud/"):
            raise invalid("labels", f"invalid label key '{key}'")
        if not isinstance(value, str) or not re.fullmatch(VALUE, value):
            raise invalid("labels", f"invalid label value '{value}'")
    return labels


def parse_selector(selector):
    """Return a predicate on a dict of labels."""
    tests = [_parse_term(term.strip()) for term in re.split(r",(?![^(]*\))", selector)]
    return lambda labels: all(test(labels) for test in tests)


def _parse_term(term):
    if match := re.fullmatch(rf"(!?)({KEY})", term):
        negated, key = match.groups()
        return lambda labels: (key in labels) != bool(negated)
    match = re.fullmatch(rf"({KEY})\s*(==|=|!=)\s*({VALUE})", term)
    match = match or re.fullmatch(rf"({KEY})\s+(in|notin)\s*\((.*)\)", term)
    if not match:
        raise invalid("label_selector", f"cannot parse '{term}'")
    key, operator, listed = match.groups()
    values = [value.strip() for value in listed.split(",")]
    return lambda labels: (labels.get(key) in values) != (operator in ("!=", "notin"))
