"""Data flows one way: who may import what."""

import ast
import sys
from importlib.util import resolve_name

import pytest

from tests.unit.layouts import ROOT

PACKAGE = ROOT / "components/k3mesh"
BELOW = {
    "node": set(),
    "spec": set(),
    "plan": {"spec"},
    "render": {"spec", "plan"},
    "phases": {"spec", "plan", "render", "node"},
    "operations": {"spec", "plan", "render", "node", "phases"},
}
DO_IO = {"os", "pathlib", "shutil", "socket", "subprocess", "tempfile", "http", "time", "random", "secrets"}


def imports(layer, python=(3, 11)):
    found = set()
    for path in (PACKAGE / layer).glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), path, feature_version=python)):
            if isinstance(node, ast.Import):
                found |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), f"k3mesh.{layer}")
                found |= {f"{module}.{alias.name}" for alias in node.names}
    assert found
    return found


@pytest.mark.parametrize("layer", BELOW)
def test_a_layer_imports_only_those_below_it_and_never_pulumi(layer):
    found = imports(layer)
    assert {name.split(".")[1] for name in found if name.startswith("k3mesh.")} <= {layer, *BELOW[layer]}
    assert [name for name in found if name.startswith(("pulumi", "tests"))] == []
    if layer in ("spec", "plan", "render"):
        assert not DO_IO & {name.partition(".")[0] for name in found}


def test_the_node_program_needs_only_python_3_10():
    found = imports("node", python=(3, 10))
    outside = {name.partition(".")[0] for name in found if not name.startswith("k3mesh.node.")}
    assert outside <= sys.stdlib_module_names - {"tomllib"}
    assert not found & {"datetime.UTC", "enum.StrEnum", "typing.Self", "typing.NotRequired", "contextlib.chdir"}
