"""Every example in the README and the manual is run, or parsed by the program that it calls."""

import dataclasses
import re
import shlex
from itertools import takewhile

import pytest
import typer
import yaml
from typer.testing import CliRunner

from k3mesh.cli.main import app
from k3mesh.plan import plan_settings
from k3mesh.spec.stack_file import cluster_settings
from tests.bench import __main__ as bench
from tests.docs import procedure, reference
from tests.lab.shell import call
from tests.lab.toolchain import conda
from tests.unit.layouts import HETZNER, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WORKFLOW = yaml.safe_load((ROOT / "examples/github-workflow.yaml").read_text())


def blocks(language, pages=PAGES):
    return [
        block for page in pages for block in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)
    ]


def commands(program):
    scripts = (*blocks("sh"), *(step.get("run", "") for step in WORKFLOW["jobs"]["stack"]["steps"]))
    lines = (shlex.split(line.replace(">>", ">"), comments=True) for script in scripts for line in script.splitlines())
    lines = (list(takewhile(lambda word: word != ">", words)) for words in lines)
    return [words[1:] for words in lines if words[0].rpartition("/")[2] == program]


@pytest.mark.parametrize(("number", "stack", "front"), [(0, "hetzner-three", "server"), (1, "hetzner", "web")])
def test_the_readmes_stacks_are_the_tested_files(number, stack, front):
    shown = blocks("yaml", PAGES[:1])[number]
    tested = yaml.safe_load((ROOT / f"stacks/Pulumi.{stack}.yaml").read_text())
    # The same nodes as by default. The scenarios rename that pool.
    tested["config"]["k3mesh:cluster"] |= {"name": "prod", "ingress": {"pools": [front]}}
    assert yaml.safe_load(shown) == tested


def test_the_readme_starts_with_init_and_the_commands_that_it_prints(tmp_path, monkeypatch):
    (tmp_path / "clone").mkdir()
    monkeypatch.chdir(tmp_path / "clone")
    _, init, *rest = (shlex.split(line, comments=True) for line in blocks("sh", PAGES[:1])[0].splitlines())
    printed = CliRunner().invoke(app, init[1:]).stdout
    steps = [shlex.split(line) for line in printed.splitlines() if line.startswith("  ")]
    assert steps == [words for words in rest if words[:2] != ["pulumi", "login"]]
    written, _ = cluster_settings((tmp_path / "my-cluster/stacks/Pulumi.prod.yaml").read_bytes())
    shown = yaml.safe_load(blocks("yaml", PAGES[:1])[0])["config"]["k3mesh:cluster"]
    assert plan_settings(written).spec == plan_settings(shown).spec


@pytest.mark.parametrize("fragment", blocks("yaml", PAGES[1:]))
def test_settings_change_the_plan(fragment):
    plans = [plan_settings(written) for written in (HETZNER, HETZNER | yaml.safe_load(fragment))]
    before, after = (
        (dataclasses.replace(plan, spec=None, nodes=None), plan.spec.rotate, plan.spec.restore_from) for plan in plans
    )
    assert after != before


@pytest.mark.parametrize("words", commands("k3mesh"), ids=" ".join)
def test_k3mesh_accepts_the_command(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file in (word for word in words if word.startswith("./")):
        (tmp_path / file).touch()
    command, arguments = typer.main.get_command(app), list(words)
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    assert command.make_context("k3mesh", arguments).args == []


@pytest.mark.parametrize("words", commands("bench"), ids=" ".join)
def test_bench_accepts_the_command(words, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert bench.parse(words).parts


@pytest.mark.daemons
def test_actionlint_accepts_the_workflow():
    call(conda.packages("actionlint", "actionlint=1.7") / "bin/actionlint", ROOT / "examples/github-workflow.yaml")


def test_the_reference_is_what_the_models_say():
    assert reference.PAGE.read_text() == reference.page(), "run: python -m tests.docs.reference"


def test_the_table_of_phases_is_what_the_list_says():
    assert procedure.PAGE.read_text() == procedure.page(), "run: python -m tests.docs.procedure"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_files_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)\)", text):
        headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.M)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings)]
    for path in re.findall(r"`((?:components|docs|examples|scripts|stacks|tests)/[a-zA-Z0-9_./-]*)", text):
        assert (ROOT / path).exists() or "STACK" in path, path
    for path in re.findall(r"`((?:spec|plan|render|resources|phases|lifecycle|forecast|remote|node)/[\w./]*)", text):
        assert (ROOT / "components/k3mesh" / path).exists(), path
