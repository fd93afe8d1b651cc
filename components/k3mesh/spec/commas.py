"""Inside brackets a comma ends an unquoted value. Tell when it was probably meant as part of one."""

import re

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from k3mesh.spec.unquoted import LONGEST_SHOWN

_ARGUMENT = re.compile(r"-*[a-z][a-z0-9_-]*[-+]?(?:=.*)?")
_RESOURCE = re.compile(r"(?:cpu|memory|ephemeral-storage|pid)=.*")


def cut_items(items: SequenceNode, key: str) -> dict[int, str]:
    """By index, the whole text of each item that lost its end to the items after it."""
    whole: dict[int, str] = {}
    start = 0
    for index, (before, item) in enumerate(zip(items.value, items.value[1:], strict=False), 1):
        plain = items.flow_style and _is_plain(before) and _is_plain(item)
        if plain and _continues(
            items.value[start].value[:LONGEST_SHOWN], item.value, key, tight=_is_tight(before, item)
        ):
            whole[start] = f"{whole.get(start, before.value)[:LONGEST_SHOWN]},{item.value}"
        else:
            start = index
    return whole


def cut_values(mapping: MappingNode) -> dict[int, str]:
    """The same for a mapping's values, whose ends become keys without a colon."""
    whole: dict[int, str] = {}
    start, before = 0, None
    for index, (key, value) in enumerate(mapping.value if mapping.flow_style else ()):
        if before and _is_plain(before) and _is_plain(key) and _is_tight(before, key) and value.value == "":
            whole[start], before = f"{whole.get(start, before.value)[:LONGEST_SHOWN]},{key.value}", key
        else:
            start, before = index, value
    return whole


def _continues(argument: str, item: str, key: str, *, tight: bool) -> bool:
    """A blank after the comma proves little: Pulumi adds one whenever it saves the file."""
    if "=" not in argument or item.startswith("--"):
        return False
    if not key.lower().rstrip("+").endswith("arg"):
        takes_operands = key.lower().endswith(("args", "command"))
        return argument.startswith("-") and not item.startswith("-") and (tight or not takes_operands)
    # k3s takes its components' arguments without their dashes.
    holds_pairs = bool(re.search(r"[=<]", argument.partition("=")[2]))
    if tight and (holds_pairs or "=" not in item):
        return True
    return not _ARGUMENT.fullmatch(item) or bool(_RESOURCE.fullmatch(item))


def _is_plain(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style and node.value != ""


def _is_tight(before: Node, after: Node) -> bool:
    return bool(after.start_mark.index == before.end_mark.index + 1)
