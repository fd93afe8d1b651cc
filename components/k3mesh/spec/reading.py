"""Turn written settings into a ClusterSpec, reading past mistakes so that one report can hold them all."""

import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from k3mesh.spec.access import Oidc
from k3mesh.spec.base import REPEATED, Settings, fold
from k3mesh.spec.cluster import Backups, ClusterSpec, EndpointSpec, HetznerSpec, Network
from k3mesh.spec.ingress import IngressSpec
from k3mesh.spec.kubernetes_values import EXAMPLE_VERSION
from k3mesh.spec.pools import MOST_NODES, Host, Pool
from k3mesh.spec.problems import Problem, Refusal, closest, suggest
from k3mesh.spec.rancher import LetsEncrypt, RancherSpec
from k3mesh.spec.registries import Registries
from k3mesh.spec.setup import Setup
from k3mesh.spec.stack_file import SECRET_KEYS
from k3mesh.spec.values import LONGEST_LIST, shown

Location = tuple[str | int, ...]
_STAND_INS = {"name": "cluster", "version": EXAMPLE_VERSION, "pools": {}}
_HOMES: dict[str, type[Settings]] = {
    "the cluster": ClusterSpec,
    "endpoint": EndpointSpec,
    "network": Network,
    "hetzner": HetznerSpec,
    "backups": Backups,
    "ingress": IngressSpec,
    "registries": Registries,
    "rancher": RancherSpec,
    "rancher.letsEncrypt": LetsEncrypt,
    "setup": Setup,
    "oidc": Oidc,
    "a pool": Pool,
    "a host": Host,
}
_OTHER_SECRETS = ("token", "hcloudToken", "sshKey", "accessKey", "secretKey", "password", "certificate")
_SECRET_KEYS = set(map(fold, (*SECRET_KEYS, *_OTHER_SECRETS)))
_KEYED_BY_NAME = ("pools", "hosts", "forward", "ports", "mirrors", "configs", "files")
_MOST_VALUES = 50_000
_DEEPEST = 12


@dataclass(frozen=True)
class Reading:
    spec: ClusterSpec
    """What could be read. Where `problems` is not empty, the bad parts are left out."""
    problems: list[Problem]


def read_spec(written: object) -> Reading:
    if not isinstance(written, Mapping):
        raise Refusal([Problem("cluster", f"must be a mapping with name, version and pools, not {shown(written)}.")])
    _refuse_too_many(written)
    settings = _private_copy(written)
    problems: list[Problem] = []
    while True:
        try:
            return Reading(ClusterSpec.model_validate(settings), problems)
        except ValidationError as invalid:
            errors = invalid.errors(include_url=False)
        # A misspelt key also makes the right one go missing: fix those first, and report them alone.
        errors = [error for error in errors if error["type"] == "extra_forbidden"] or errors
        explained = {problem.path for problem in problems}
        # A list is set aside whole for one bad item, and is then not to be called missing.
        explained |= {path.partition("[")[0] for path in explained}
        problems += [problem for problem in map(explain, errors) if problem.path not in explained]
        # All are found before any is removed: two errors may share an entry, whose parent is not to blame.
        entries = [_culprit(settings, error) for error in errors]
        changed = [_set_aside(settings, error, *entry) for error, entry in zip(errors, entries, strict=True)]
        if not any(changed):
            raise Refusal(problems)


def _private_copy(written: Mapping[Any, Any]) -> dict[str, Any]:
    """Unshare YAML aliases, within bounds: a few lines of them can stand for billions of values."""
    budget = iter(range(_MOST_VALUES))

    def copy(value: Any, depth: int) -> Any:
        if depth > _DEEPEST or next(budget, None) is None:
            limits = f"{_MOST_VALUES} values or {_DEEPEST} levels"
            raise Refusal([Problem("cluster", f"has more than {limits}. Remove the aliases that multiply it.")])
        if isinstance(value, Mapping):
            if len(value) > LONGEST_LIST:
                raise Refusal([Problem("cluster", f"holds a mapping of more than {LONGEST_LIST} keys. Shorten it.")])
            return {key: copy(item, depth + 1) for key, item in value.items()}
        return [copy(item, depth + 1) for item in value] if isinstance(value, list | tuple) else value

    return dict(copy(written, 0))


def too_many_nodes(count: int) -> Problem:
    return Problem("pools", f"{count} nodes are more than the limit of {MOST_NODES}. Split them over several clusters.")


def _refuse_too_many(settings: Mapping[Any, Any]) -> None:
    pools = settings.get("pools")
    listed = [pool.get("hosts") for pool in pools.values() if isinstance(pool, dict)] if isinstance(pools, dict) else []
    count = sum(len(hosts) for hosts in listed if isinstance(hosts, dict))
    if count > 2 * MOST_NODES:
        raise Refusal([too_many_nodes(count)])


def _key_path(location: Location) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in location if step != "[key]")
    return "".join(steps).lstrip(".").removesuffix(REPEATED) or "cluster"


def _nested_model(annotation: object) -> type[Settings] | None:
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        return annotation
    return next(filter(None, map(_nested_model, typing.get_args(annotation))), None)


def _model_at(location: Location, root: type[Settings]) -> type[Settings] | None:
    model: type[Settings] | None = root
    steps = iter(location)
    for step in steps:
        fields = {field.alias: field for field in model.model_fields.values()} if model else {}
        model = _nested_model(fields[str(step)].annotation) if step in fields else None
        if step in _KEYED_BY_NAME and next(steps, None) is None:
            return None
    return model


def _keys_at(location: Location, root: type[Settings] = ClusterSpec) -> list[str]:
    model = _model_at(location, root)
    return list(model.spellings().values()) if model else []


def explain(error: ErrorDetails, root: type[Settings] = ClusterSpec) -> Problem:
    location, key = error["loc"], str(error["loc"][-1]) if error["loc"] else ""
    match error["type"]:
        case "value_error":
            text = str(error["ctx"]["error"])
        case "extra_forbidden":
            text = _unknown_key(key, _keys_at(location[:-1], root), _HOMES if root is ClusterSpec else {})
        case "missing":
            fields = (_model_at(location[:-1], root) or root).model_fields.values()
            examples = next(field.examples for field in fields if field.alias == key)
            text = "is missing. Add it" + (f", like {key}: {examples[0]}" if examples else ".")
        case _:
            keys = _keys_at(location, root)
            shape = f"a mapping with keys from: {', '.join(keys)}" if keys else "a mapping of names to values"
            # A login is often written as one string, user:password.
            text = f"must be {shape}" + ("." if "configs" in location else f"; it is {shown(error['input'])}.")
    return Problem(_key_path(location), text)


def _unknown_key(key: str, known: list[str], elsewhere: dict[str, type[Settings]]) -> str:
    if key.endswith(REPEATED):
        return "is given twice, in two spellings. Keep one."
    if fold(key) == "sshkey" and "sshKeys" in known:
        return "is not a key. Public keys go under sshKeys; a private one is the secret sshPrivateKey."
    if elsewhere and fold(key) in _SECRET_KEYS:
        return "secrets never go inside cluster. Give each its own key with pulumi config set --secret."
    homes = [home for home, model in elsewhere.items() if fold(key) in model.spellings()]
    if homes:
        return f"is not a key here. Move it under {' or '.join(homes)}."
    return f"is not a known key. {suggest(key, known)}"


def _culprit(settings: dict[str, Any], error: ErrorDetails) -> tuple[dict[Any, Any], object]:
    """The mapping and key to remove. What lacks a required key goes whole."""
    location = error["loc"]
    return _deepest_entry(settings, location[:-1] if error["type"] == "missing" and location[1:] else location)


def _set_aside(settings: dict[str, Any], error: ErrorDetails, parent: dict[Any, Any], key: object) -> bool:
    """Change `settings` so that this error goes away. False if there was nothing to change."""
    location = error["loc"]
    if error["type"] == "missing" and len(location) == 1:
        settings[str(location[0])] = _STAND_INS[str(location[0])]
        return True
    if key not in parent:
        return False
    value = parent.pop(key)
    if error["type"] == "extra_forbidden":
        meant = closest(str(key), _keys_at(location[:-1]))
        if meant and meant not in parent and all(fold(other) != fold(meant) for other in parent):
            parent[meant] = value
    return True


def _deepest_entry(settings: dict[Any, Any], location: Location) -> tuple[dict[Any, Any], object]:
    """The innermost written entry on the way to `location`, which may lie inside a list or a shorthand."""
    if not location:
        return {}, None
    step, rest = location[0], location[1:]
    spellings = (key for key in reversed(settings) if fold(key) == fold(str(step).removesuffix(REPEATED)))
    key = step if step in settings else next(spellings, step)
    inner = settings.get(key)
    if isinstance(inner, dict):
        parent, inner_key = _deepest_entry(inner, rest)
        if inner_key in parent:
            return parent, inner_key
    return settings, key
