"""Pick k3mesh's keys out of a Pulumi stack file."""

import json
from collections.abc import Iterable, Iterator, Mapping

from k3mesh.spec.document import Document, parse
from k3mesh.spec.problems import Problem, Refusal, suggest
from k3mesh.spec.unquoted import was_changed

SECRET_KEYS = (
    "sshPrivateKey",
    "serverToken",
    "agentToken",
    "s3AccessKey",
    "s3SecretKey",
    "registryPasswords",
    "setupSecrets",
    "restoreSecrets",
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


def unknown_config_keys(namespace: str, keys: Iterable[str]) -> list[Problem]:
    known = ("cluster", *SECRET_KEYS)
    ours = [key.removeprefix(f"{namespace}:") for key in keys if key.startswith(f"{namespace}:")]
    return [
        Problem(f"{namespace}:{key}", f"is not a known key; settings go inside cluster. {suggest(key, known)}")
        for key in ours
        if key not in known
    ]


def config_of(document: Document, project: str) -> tuple[dict[str, object], list[Problem]]:
    """The config by full key, and what Pulumi would ignore in the file."""
    top = document.value if isinstance(document.value, Mapping) else {}
    problems = document.problems + [
        Problem(key, f"is not a key of a stack file; check its indentation. {suggest(key, _TOP_KEYS)}")
        for key in top
        if key not in (*_TOP_KEYS, *document.anchored) and not key.startswith(("x-", "."))
    ]
    written = top.get("config")
    # Pulumi puts a key without a namespace into the project's.
    entries = written.items() if isinstance(written, Mapping) else ()
    config = {key if ":" in key else f"{project}:{key}": value for key, value in entries}
    if len(config) < len(entries):
        problems.append(Problem("config", f"has a key both with and without its {project}: prefix. Keep one."))
    return config, problems


def changed_secrets(namespace: str, config: Mapping[str, object]) -> list[Problem]:
    text = "is read as a number or a date, and rewritten. Put it in quotes, or set it with pulumi config set --secret."
    keys = (f"{namespace}:{key}" for key in SECRET_KEYS)
    return [Problem(key, text) for key in keys if any(map(was_changed, _within(config.get(key))))]


def cluster_settings(text: bytes) -> tuple[object, list[Problem]]:
    """The value of the `cluster` key, and what is wrong with the file around it."""
    config, problems = config_of(parse(text), "k3mesh")
    problems += [*unknown_config_keys("k3mesh", config), *changed_secrets("k3mesh", config)]
    key = next((key for key in ("k3mesh:cluster", *config) if key in config and key.endswith(":cluster")), None)
    if key is None:
        raise Refusal([*problems, NO_CLUSTER])
    if any(map(_is_sealed, _within(config[key]))):
        raise Refusal([*problems, SECRET_INSIDE])
    return from_config_value(config[key]), problems


def _within(value: object) -> Iterator[object]:
    yield value
    for item in value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ():
        yield from _within(item)


def _is_sealed(value: object) -> bool:
    return isinstance(value, Mapping) and list(value) == ["secure"] and isinstance(value["secure"], str)


def from_config_value(value: object) -> object:
    """`pulumi config set` stores a whole object as JSON text."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return value
