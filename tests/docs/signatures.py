"""Writes the constructors that type checkers see for the public models: python -m tests.docs.signatures"""

import json
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import k3mesh
from k3mesh.spec.base import Deferred, Settings

STUB = Path(__file__).parents[2] / "components/k3mesh/signatures.pyi"
HEAD = """\
# Generated from the models: python -m tests.docs.signatures
# A model's fields are typed by what it holds once it is checked. These say what its constructor takes.
"""
_PUBLIC = {name: getattr(k3mesh, name) for name in sorted(k3mesh.__all__)}
MODELS = {name: model for name, model in _PUBLIC.items() if isinstance(model, type) and issubclass(model, Settings)}
# Shorthands that validators accept, and no annotation shows.
ALSO = {
    "ClusterSpec.ingress": ["str", "bool"],
    "ClusterSpec.rancher": ["str"],
    "ClusterSpec.admin_cidrs": ["Input[Sequence[Input[str]]]"],
    **{key: ["Output[str]"] for key in ("EndpointSpec.vip", "EndpointSpec.address", "S3Target.bucket")},
    "Setup.files": ["Mapping[str, str | Mapping[str, Any]]"],
    "Setup.sysctl": ["Mapping[str, str | int]"],
    "Host.generation": ["int"],
    "Pool.hosts": ["Mapping[str, Host | Input[str] | Mapping[str, Any]]"],
}


def accepted(annotation):
    """The alternatives that may be passed for a field of this type."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return accepted(parts[0])
    if origin in (Union, UnionType):
        return [option for part in parts if part is not NoneType for option in accepted(part)]
    if origin is tuple:
        return [f"Sequence[{' | '.join(accepted(parts[0]))}]"]
    if origin is dict:
        return [f"Mapping[str, {' | '.join(accepted(parts[1]))}]"]
    if origin is Literal:
        return [f"Literal{json.dumps(parts)}"]
    if annotation is Deferred:
        return ["Output[Any]"]
    if annotation is not Any and issubclass(annotation, Settings):
        return [*([f"_{annotation.__name__}"] if annotation.__name__ in MODELS else []), "Mapping[str, Any]"]
    return [annotation.__name__]


def parameter(model, name, field):
    options = dict.fromkeys((*accepted(field.annotation), *ALSO.get(f"{model}.{name}", ())))
    return f"        {name}: {' | '.join(options)}{'' if field.is_required() else ' | None = ...'},\n"


def stub():
    text = f"{HEAD}# ruff: noqa: E501, I001\n# fmt: off\n"
    text += "from collections.abc import Mapping, Sequence\nfrom typing import Any, Literal\n\n"
    text += "from pulumi import Input, Output\n\n"
    text += "".join(f"from {model.__module__} import {name} as _{name}\n" for name, model in MODELS.items())
    for name, model in MODELS.items():
        fields = "".join(parameter(name, *field) for field in model.model_fields.items())
        text += f"\nclass {name}(_{name}):\n    def __init__(\n        self,\n        *,\n{fields}    ) -> None: ...\n"
    return text


if __name__ == "__main__":
    STUB.write_text(stub())
