"""Change a YAML mapping's text in place, so that its comments, order and spelling stay."""

import json
from typing import Any, cast

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from k3mesh.render.yaml_text import yaml_text


def _written(value: Any, column: int, flow: bool | None) -> str:
    """JSON is YAML too, and is what fits between brackets."""
    if flow:
        return json.dumps(value, default=str)
    return yaml_text(value, sort_keys=False, width=2**30).rstrip().replace("\n", "\n" + " " * column)


def _end(node: Node) -> int:
    """A block's own end mark lies beyond the comments that follow it."""
    if isinstance(node, ScalarNode) or getattr(node, "flow_style", False):
        return int(node.end_mark.index)
    return _end(node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1])


def _root(text: str) -> MappingNode:
    return cast(MappingNode, yaml.compose(text, yaml.SafeLoader))


def _pair(root: Node, key: str) -> tuple[Node, Node] | None:
    return next((pair for pair in reversed(root.value) if pair[0].value == key), None)


def _inserted(text: str, parent: MappingNode | SequenceNode, entry: Any) -> str:
    """`entry` is a mapping or a list of one, to go first in `parent`."""
    at, column = parent.start_mark.index, parent.start_mark.column
    if parent.flow_style:
        inner = _written(entry, 0, flow=True)[1:-1]
        return text[: at + 1] + inner + ", " * bool(parent.value) + text[at + 1 :]
    return f"{text[:at]}{_written(entry, column, flow=False)}\n{' ' * column}{text[at:]}"


def with_key(text: str, key: str, value: Any) -> str:
    root = _root(text)
    if not (pair := _pair(root, key)):
        return _inserted(text, root, {key: value})
    start, written = pair[0].start_mark, _written({key: value}, pair[0].start_mark.column, root.flow_style)
    return text[: start.index] + (written[1:-1] if root.flow_style else written) + text[_end(pair[1]) :]


def with_item(text: str, key: str, index: int | None, item: Any) -> str:
    """Replaces an item of the list under `key`, or with no index adds one at its start."""
    pair = _pair(_root(text), key)
    if not pair or not isinstance(items := pair[1], SequenceNode) or not items.value:
        return with_key(text, key, [item])
    if index is None:
        return _inserted(text, items, [item])
    old = items.value[index]
    return text[: old.start_mark.index] + _written(item, old.start_mark.column, old.flow_style) + text[_end(old) :]
