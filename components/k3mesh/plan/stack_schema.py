"""The JSON Schema of a whole stack file."""

from k3mesh.plan.flag_table import FLAGS
from k3mesh.plan.flags import OWNED
from k3mesh.spec import ClusterSpec
from k3mesh.spec.json_schema import NULL, TEXT, AsWritten, Schema, closed, either
from k3mesh.spec.stack_file import SECRET_KEYS

_FLAG_VALUES: dict[str, Schema] = {
    "string": TEXT,
    "duration": {"type": "string", "pattern": r"^(\d+(\.\d+)?(ms|s|m|h))+$"},
    "bool": {"type": "boolean"},
    "int": {"type": "integer", "minimum": 0},
    "list": either({"type": "array", "items": TEXT}, TEXT),
}
_PULUMIS_KEYS: dict[str, Schema] = {
    "secretsprovider": {"type": "string", "description": "Pulumi's: what encrypts this stack's secrets."},
    "encryptedkey": {"type": "string", "description": "Pulumi's: the stack's data key, encrypted."},
    "encryptionsalt": {"type": "string", "description": "Pulumi's: the salt of the stack's passphrase."},
    "environment": {"description": "Pulumi's: the ESC environments that the stack imports."},
}


def stack_schema() -> Schema:
    """Draft 7, which every editor reads."""
    cluster = ClusterSpec.model_json_schema(schema_generator=AsWritten, ref_template="#/definitions/{model}")
    definitions = cluster.pop("$defs") | {"ClusterSpec": cluster, "K3sFlags": _flags()}
    for definition in definitions.values():
        for key, described in definition["properties"].items():
            if key == "k3s":
                described |= either({"$ref": "#/definitions/K3sFlags"}, NULL)
            # The models' examples are YAML text for messages; an editor would insert one as a string.
            described.pop("examples", None)
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A k3mesh stack file",
        "type": "object",
        "properties": {"config": _config(), **_PULUMIS_KEYS},
        "required": ["config"],
        # Any other key may hold anchors, unless it is a setting that lost its indentation.
        "propertyNames": {"not": either({"enum": ["cluster", *cluster["properties"]]}, {"pattern": ":"})},
        "definitions": definitions,
    }


def _flags() -> Schema:
    kinds = {flag: kind for flag, kind in sorted((FLAGS["server"] | FLAGS["agent"]).items()) if flag not in OWNED}
    properties = {}
    for flag, kind in kinds.items():
        roles = " and ".join(f"k3s {role}" for role in FLAGS if flag in FLAGS[role])
        properties[flag] = _FLAG_VALUES[kind] | {"description": f"--{flag} of {roles}."}
    return closed(properties, {flag: flag.split("-") for flag in kinds})


def _secret(key: str) -> Schema:
    sealed = closed({"secure": {"type": "string"}}, {}) | {"required": ["secure"]}
    one = either(sealed, {"type": "string"})
    if key == "registryPasswords":
        text = f"""Secrets by registry. Run: pulumi config set --secret --path '{key}["ghcr.io"]'"""
        return either(one, {"type": "object", "additionalProperties": one}) | {"description": text}
    return one | {"description": f"A secret. Run: pulumi config set --secret {key}"}


def _config() -> Schema:
    as_json_text = {"type": "string", "pattern": r"^\s*\{"}
    cluster = either({"$ref": "#/definitions/ClusterSpec"}, as_json_text) | {"description": "The cluster."}
    ours = {"cluster": cluster, **{key: _secret(key) for key in SECRET_KEYS}}
    return {
        "type": "object",
        "description": "The stack's settings and secrets.",
        "properties": {
            **{f"k3mesh:{key}": described for key, described in ours.items()},
            "hcloud:token": _secret("hcloud:token"),
            "hcloud:endpoint": {"type": "string", "description": "Hetzner's API, with /v1. For proxies and tests."},
        },
        "patternProperties": {
            # Pulumi puts a key without a namespace into the project's.
            **{f"^{key}$": described for key, described in ours.items()},
            "^(?!k3mesh:)[^:]+:": {},
        },
        "additionalProperties": False,
    }
