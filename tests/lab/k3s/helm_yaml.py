"""Values as Helm reads them, with go-yaml v2: `y` and `1e3` are no text, but dates and `1:20` are."""

import math
import re

import yaml

_WORDS = {
    **dict.fromkeys(["y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE"], True),
    **dict.fromkeys(["n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"], False),
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
}


class _Loader(yaml.SafeLoader):
    def resolve(self, kind, value, implicit):
        plain = kind is yaml.ScalarNode and implicit[0] and value != "<<"
        return "!plain" if plain else super().resolve(kind, value, implicit)


def _plain(_, node):
    word = node.value
    if word in _WORDS:
        return _WORDS[word]
    digits = word.replace("_", "") if word[0] in "+-0123456789" else word
    if re.fullmatch(r"[-+]?(0[xX][0-9a-fA-F]{1,16}|0[bB][01]+|0[oO]?[0-7]+|0|[1-9][0-9]{0,17})", digits):
        return int(re.sub(r"^([-+]?0)(?=[0-7])", r"\1o", digits), 0)
    if re.fullmatch(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?", digits) and math.isfinite(float(digits)):
        return float(digits)
    return word


_Loader.add_constructor("!plain", _plain)


def load(text):
    return yaml.load(text, _Loader)
