"""The project's files, and the commands that build it."""

import re
import shlex
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from k3mesh.plan import Plan
from k3mesh.render.yaml_text import GoDumper
from k3mesh.spec.problems import Problem, Refusal, abridge

SCHEMA_FILE = "k3mesh.schema.json"
_PROJECT = """\
# Keep this name: `pulumi config set KEY` stores NAME:KEY, and the program reads k3mesh:KEY.
name: k3mesh
description: A highly available k3s cluster
runtime:
  name: python
  options:
    toolchain: pip
    virtualenv: .venv
stackConfigDir: stacks
requiredPulumiVersion: ">=3.244.0"
"""
_PROGRAM = '''\
"""The cluster that the selected stack file describes."""

import pulumi

from k3mesh import Cluster, read_stack_config

spec, credentials = read_stack_config()
# The name is part of every resource's identity, so it does not follow the stack file.
cluster = Cluster("k3mesh", spec, credentials=credentials)

for name, value in cluster.outputs().items():
    pulumi.export(name, value)
'''
_IGNORED = ".venv/\n__pycache__/\n# These open the cluster.\nkubeconfig\n.pulumi/\n"
_HARMLESS = re.compile(r"\..*|venv|__pycache__|lost\+found|README.*|LICEN[CS]E.*|.*\.whl")


class _Dumper(GoDumper):
    """Pulumi also rewrites what looks like a date."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:timestamp", re.compile(r"\d{4}-\d"), None)


def stack_file_of(plan: Plan) -> str:
    return f"stacks/Pulumi.{plan.spec.name}.yaml"


def _stack_text(plan: Plan) -> str:
    cluster = plan.spec.model_dump(mode="json", by_alias=True, exclude_unset=True)
    cluster["pools"] = {name: _tidy(pool) for name, pool in cluster.pop("pools").items()}
    stack = {"config": {"k3mesh:cluster": cluster}}
    text = yaml.dump(stack, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=120)
    # The blank line makes the comment the file's, not the first key's, so it stays on top when Pulumi adds keys.
    return f"# yaml-language-server: $schema=../{SCHEMA_FILE}\n\n{text}"


def project_files(plan: Plan, requirement: str, schema: str) -> dict[str, str]:
    return {
        "Pulumi.yaml": _PROJECT,
        "__main__.py": _PROGRAM,
        stack_file_of(plan): _stack_text(plan),
        SCHEMA_FILE: schema,
        "requirements.txt": requirement,
        ".gitignore": _IGNORED,
    }


def _tidy(pool: dict[str, Any]) -> dict[str, Any]:
    hosts = {name: host | {"address": " ".join(host["address"])} for name, host in pool.pop("hosts", {}).items()}
    return pool | ({"hosts": hosts} if hosts else {})


def is_ours(folder: Path) -> bool:
    """Whether it holds a project whose program would read a stack file of ours."""
    with suppress(OSError, yaml.YAMLError, AttributeError):
        settings = yaml.safe_load((folder / "Pulumi.yaml").read_bytes())
        return bool((settings.get("name"), settings.get("stackConfigDir")) == ("k3mesh", "stacks"))
    return False


def further_stack(folder: Path, plan: Plan) -> dict[str, str]:
    if (folder / (name := stack_file_of(plan))).exists():
        raise Refusal([Problem("--name", f"the project has {name} already. Give the new stack another name.")])
    return {name: _stack_text(plan)}


def refuse_unless_empty(folder: Path) -> None:
    try:
        entries = sorted(entry.name for entry in folder.iterdir()) if folder.exists() else []
    except OSError as error:
        raise Refusal([Problem(str(folder), f"cannot be used: {error.strerror}. Name an empty folder.")]) from None
    if others := [name for name in entries if not _HARMLESS.fullmatch(name)]:
        text = f"is not empty: it holds {abridge(others)}. Name a new folder, like: k3mesh init my-cluster"
        raise Refusal([Problem(str(folder.resolve()), text)])


def write(folder: Path, files: dict[str, str]) -> list[str]:
    """All that are not there yet, or none. Returns their names."""
    written: list[str] = []
    try:
        for name, text in files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if not (path.exists() or path.is_symlink()):
                with path.open("x", encoding="utf-8") as file:
                    written.append(name)
                    file.write(text)
    except OSError as error:
        for name in written:
            (folder / name).unlink()
        raise Refusal([Problem(str(folder), f"cannot be written: {error.strerror}. Name another folder.")]) from None
    return written


def next_commands(folder: Path, plan: Plan) -> list[str]:
    here = folder.resolve() == Path.cwd()
    # `pulumi up` fills only a .venv that it makes itself, and finds its plugins with that environment's pip.
    ready = Path(sys.prefix).resolve() == (folder / ".venv").resolve() and find_spec("pip") is not None
    return [
        *(() if here else [f"cd {shlex.quote(f'./{folder}' if str(folder).startswith('-') else str(folder))}"]),
        *(() if ready else ["pulumi install"]),
        f"pulumi stack init {plan.spec.name}",
        *(["pulumi config set --secret hcloud:token"] if plan.hetzner else ()),
        ".venv/bin/k3mesh plan",
        "pulumi up",
        ".venv/bin/k3mesh kubeconfig",
    ]
