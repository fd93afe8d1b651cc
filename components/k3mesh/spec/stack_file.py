"""Read a Pulumi stack file's text the way Pulumi's CLI does, and pick k3mesh's keys out of its config."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import yaml

from k3mesh.spec.problems import Problem, Refusal, suggest

LARGEST_FILE = 1_000_000
SECRET_KEYS = (
    "sshPrivateKey",
    "serverToken",
    "agentToken",
    "s3AccessKey",
    "s3SecretKey",
    "registryPasswords",
    "rancherCertificate",
    "rancherKey",
    "rancherCa",
)
SECRET_INSIDE = Problem(
    "cluster", f"holds a secret value. Secrets have keys of their own: hcloud:token, {', '.join(SECRET_KEYS)}."
)
NO_CLUSTER = Problem(
    "config.k3mesh:cluster", "is missing. Put the cluster's name, version and pools under this key of the stack file."
)
_TOP_KEYS = ("config", "secretsprovider", "encryptedkey", "encryptionsalt", "environment")
_DEEPEST = 50
_TOO_DEEP = Problem("file", f"nests deeper than {_DEEPEST} levels. Is it a stack file?")


class _Loader(yaml.CSafeLoader):
    """YAML 1.2 scalars: `no` stays a word, and an IPv6 address is not a number in base 60."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def __init__(self, text: bytes) -> None:
        super().__init__(text)
        self.repeated: list[Problem] = []

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Keep each merged key once, or merges of merges would double at every step."""
        super().flatten_mapping(node)
        node.value = list({id(key): (key, value) for key, value in reversed(node.value)}.values())[::-1]

    def note_repeated_keys(self, node: yaml.Node, path: str, seen: set[int]) -> None:
        if not isinstance(node, yaml.MappingNode) or id(node) in seen:
            return
        seen.add(id(node))
        lines: dict[str, int] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue
            name, line = str(key.value), key.start_mark.line + 1
            inner = re.sub(r"^config\.(?:[^.:]+:)?cluster\.", "", f"{path}.{name}".lstrip("."))
            if name in lines:
                text = f"is a duplicate, on lines {lines[name]} and {line}. Rename or remove one."
                self.repeated.append(Problem(inner, text))
            lines[name] = line
            self.note_repeated_keys(value, inner, seen)


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(?:0[0-7]{0,17}|[1-9][0-9]{0,17})",
    "float": r"[-+]?[0-9]+\.[0-9]*",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})$"), None)


def unknown_config_keys(namespace: str, keys: Iterable[str]) -> list[Problem]:
    known = ("cluster", *SECRET_KEYS)
    ours = [key.removeprefix(f"{namespace}:") for key in keys if key.startswith(f"{namespace}:")]
    return [
        Problem(f"{namespace}:{key}", f"is not a known key; settings go inside cluster. {suggest(key, known)}")
        for key in ours
        if key not in known
    ]


def cluster_settings(text: bytes) -> tuple[object, list[Problem]]:
    """The value of the `cluster` key, and what is wrong with the file around it."""
    document, problems = parse(text)
    top = document if isinstance(document, Mapping) else {}
    problems += [
        Problem(str(key), f"is not a key of a stack file; check its indentation. {suggest(str(key), _TOP_KEYS)}")
        for key in top
        if key not in _TOP_KEYS
    ]
    written = top.get("config")
    # Pulumi puts a key without a namespace into the project's.
    entries = written.items() if isinstance(written, Mapping) else ()
    config = {str(key) if ":" in str(key) else f"k3mesh:{key}": value for key, value in entries}
    if len(config) < len(entries):
        problems.append(Problem("config", "has a key both with and without its k3mesh: prefix. Keep one."))
    problems += unknown_config_keys("k3mesh", config)
    key = next((key for key in ("k3mesh:cluster", *config) if key in config and key.endswith(":cluster")), None)
    if key is None:
        raise Refusal([*problems, NO_CLUSTER])
    return from_config_value(config[key]), problems


def from_config_value(value: object) -> object:
    """`pulumi config set` stores a whole object as JSON text."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return value


def parse(text: bytes) -> tuple[object, list[Problem]]:
    if len(text) > LARGEST_FILE:
        raise Refusal([Problem("file", f"is larger than {LARGEST_FILE} bytes. Is it a stack file?")])
    try:
        _refuse_depth_and_tags(text)
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            return None, []
        loader.note_repeated_keys(root, "", set())
        return loader.construct_document(root), loader.repeated
    except yaml.MarkedYAMLError as error:
        place = _place(error.problem_mark)
        cure = "Indent with spaces, and put values that hold ':' or start with '*' or '@' in quotes."
        if (pasted := text.find("\N{NO-BREAK SPACE}".encode())) >= 0:
            line = text.count(b"\n", 0, pasted) + 1
            cure = f"Line {line} has a no-break space, as pasted from a web page: retype it as a plain one."
        raise Refusal([Problem(place, f"is not valid YAML: {error.problem}. {cure}")]) from None
    except yaml.YAMLError:
        raise Refusal([Problem("file", "is not YAML text. Save it as UTF-8.")]) from None
    except RecursionError:
        raise Refusal([_TOO_DEEP]) from None


def _place(mark: Any) -> str:
    return f"line {mark.line + 1}" if mark else "file"


def _refuse_depth_and_tags(text: bytes) -> None:
    """libyaml recurses without a limit, and tags run parsers of their own, so look before anything is built."""
    depth = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _DEEPEST:
            raise Refusal([_TOO_DEEP])
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            cure = "Remove it, or put a value that starts with '!' in quotes."
            raise Refusal([Problem(_place(event.start_mark), f"has a YAML tag. {cure}")])
