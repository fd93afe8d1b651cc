"""Read YAML text to the values that Pulumi's CLI would make of it."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from k3mesh.spec.commas import cut_items, cut_values
from k3mesh.spec.problems import Problem, Refusal
from k3mesh.spec.unquoted import Unquoted, read_key, read_value, remembering

LARGEST_FILE = 1_000_000
_DEEPEST = 50
_LONGEST_PATH = 300
_MOST_VALUES = 200_000
_MOST_TEXT = 2 * LARGEST_FILE
_SLIPS = {
    rb"^```": "is a Markdown fence, pasted along with the text: remove it",
    rb"^ *\t": "is indented with a tab: use spaces",
    "\N{NO-BREAK SPACE}".encode(): "has a no-break space, as pasted from a web page: retype it as a plain one",
}


@dataclass(frozen=True)
class Document:
    value: object
    problems: list[Problem]
    anchored: set[str]
    """The top-level keys that define anchors."""


@dataclass(frozen=True)
class _Size:
    """With every alias written out."""

    values: int
    text: int
    depth: int


def parse(text: bytes) -> Document:
    if len(text) > LARGEST_FILE:
        raise Refusal([Problem("file", f"is larger than {LARGEST_FILE} bytes. Is it a stack file?")])
    try:
        return _Reader(yaml.parse(text, yaml.CSafeLoader)).document()
    except yaml.MarkedYAMLError as error:
        raise _refusal(error.problem_mark, f"is not valid YAML: {error.problem}. {_fix(text)}") from None
    except yaml.YAMLError:
        raise Refusal([Problem("file", "is not YAML text. Save it as UTF-8.")]) from None


def _fix(text: bytes) -> str:
    for pattern, fix in _SLIPS.items():
        if found := re.search(pattern, text, re.MULTILINE):
            line = text.count(b"\n", 0, found.start()) + 1
            return f"Line {line} {fix}."
    return "Check the indentation, and put values that hold ':' or start with '*' or '@' in quotes."


def _refusal(mark: Any, text: str) -> Refusal:
    return Refusal([Problem(f"line {mark.line + 1}" if mark else "file", text)])


def _scalar(event: Any) -> tuple[Node, _Size]:
    style = '"' if event.tag else event.style
    return ScalarNode("", event.value, event.start_mark, event.end_mark, style), _Size(1, len(event.value), 0)


class _Reader:
    """PyYAML's own composer has no limits, and refuses an anchor that is defined again, which Pulumi allows."""

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[Node, _Size] | None] = {}
        self._anchor_places: list[int] = []
        self._repeated: dict[int, Problem] = {}

    def document(self) -> Document:
        content = (event for event in self._events if isinstance(event, yaml.NodeEvent))
        if (first := next(content, None)) is None:
            return Document(None, [], set())
        root, _ = self._compose(first, 0)
        value = self._construct(root, "", "")
        problems = list(self._repeated.values())
        if ignored := next((event for event in content if getattr(event, "value", None) != ""), None):
            text = "starts a second document, which Pulumi ignores. Remove it, or the --- above it."
            problems += _refusal(ignored.start_mark, text).problems
        places = self._anchor_places
        anchored = {
            key.value
            for key, inner in (root.value if isinstance(root, MappingNode) else ())
            if bisect_left(places, key.start_mark.index) < bisect_left(places, inner.end_mark.index)
        }
        return Document(value, problems, anchored)

    def _compose(self, event: Any, depth: int) -> tuple[Node, _Size]:
        if isinstance(event, yaml.AliasEvent):
            return self._aliased(event)
        if depth > _DEEPEST:
            raise _refusal(event.start_mark, f"nests deeper than {_DEEPEST} levels. Is it a stack file?")
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            fix = "Remove it, or put a value that starts with '!' in quotes."
            raise _refusal(event.start_mark, f"has a YAML tag. {fix}")
        if event.anchor:
            self._anchors[event.anchor] = None
            self._anchor_places.append(event.start_mark.index)
        composed = _scalar(event) if isinstance(event, yaml.ScalarEvent) else self._collection(event, depth)
        if event.anchor:
            self._anchors[event.anchor] = composed
        return composed

    def _aliased(self, event: Any) -> tuple[Node, _Size]:
        if event.anchor not in self._anchors:
            fix = f"Define &{event.anchor} above it, or put a value that starts with '*' in quotes."
            raise _refusal(event.start_mark, f"has an alias without an anchor. {fix}")
        if (anchored := self._anchors[event.anchor]) is None:
            raise _refusal(event.start_mark, "has an alias inside its own anchor. Remove the aliases that loop.")
        return anchored

    def _collection(self, start: Any, depth: int) -> tuple[Node, _Size]:
        nodes, size = [], _Size(1, 0, 1)
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            node, inner = self._compose(event, depth + 1)
            nodes.append(node)
            size = _Size(size.values + inner.values, size.text + inner.text, max(size.depth, inner.depth + 1))
            if size.values > _MOST_VALUES or size.text > _MOST_TEXT or size.depth > 2 * _DEEPEST:
                limits = f"{_MOST_VALUES} values, {_MOST_TEXT} characters or {2 * _DEEPEST} levels"
                raise _refusal(event.start_mark, f"takes the file past {limits}. Remove the aliases that multiply it.")
        marks: tuple[Any, Any] = start.start_mark, event.end_mark
        if isinstance(start, yaml.SequenceStartEvent):
            return SequenceNode("", nodes, *marks, bool(start.flow_style)), size
        pairs = list(zip(nodes[::2], nodes[1::2], strict=True))
        return MappingNode("", pairs, *marks, start.flow_style), size

    def _construct(self, node: Node, path: str, key: str, whole: str | None = None) -> object:
        """`whole` is what was typed, if a comma cut it short."""
        if isinstance(node, MappingNode):
            return self._mapping(node, path)
        if isinstance(node, SequenceNode):
            cut = cut_items(node, key)
            return [self._construct(item, f"{path}[{at}]", "", cut.get(at)) for at, item in enumerate(node.value)]
        value = node.value if getattr(node, "style", None) else read_value(node.value)
        if whole and isinstance(value, str | int | float) and not isinstance(value, bool):
            return remembering(value, whole)
        # A generation only has to differ from the last. Asking for quotes would change it, and rebuild the host.
        if key.lower() == "generation" and ".hosts." in path.lower() and isinstance(value, Unquoted):
            return value if isinstance(value, float) else str(value)
        return value

    def _mapping(self, node: MappingNode, path: str) -> dict[object, object]:
        own: dict[object, object] = {}
        merged: dict[object, object] = {}
        lines: dict[object, int] = {}
        cut = cut_values(node)
        for at, (key, value) in enumerate(node.value):
            if not isinstance(key, ScalarNode):
                fix = "Put what stands in brackets in quotes."
                raise _refusal(key.start_mark, f"is not valid YAML: a list or mapping stands for a key. {fix}")
            name, line = key.value if key.style else read_key(key.value), key.start_mark.line + 1
            inner = re.sub(r"^config\.(?:[^.:]+:)?cluster\.", "", f"{path}.{name}".lstrip("."))[:_LONGEST_PATH]
            if name in lines:
                text = f"is a duplicate, on lines {lines[name]} and {line}. Rename or remove one."
                self._repeated.setdefault(id(key), Problem(inner, text))
            lines[name] = line
            if name != "<<" or key.style:
                own[name] = self._construct(value, inner, key.value[:_LONGEST_PATH], cut.get(at))
                continue
            for source in value.value if isinstance(value, SequenceNode) else [value]:
                if not isinstance(source, MappingNode):
                    raise _refusal(key.start_mark, "merges what is not a mapping. Write it like <<: *defaults")
                merged = self._mapping(source, path) | merged
        return merged | own
