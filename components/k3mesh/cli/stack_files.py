"""Find a project's stack file as Pulumi would, without running it."""

import os
import re
from contextlib import suppress
from pathlib import Path

from k3mesh.resources.project_files import NAME_ONE, project_file, read, stack_folder
from k3mesh.spec.problems import Problem, Refusal, abridge, suggest
from k3mesh.spec.reading import read_spec
from k3mesh.spec.stack_file import cluster_settings


def stack_of(stack_file: Path) -> str | None:
    found = re.fullmatch(r"Pulumi\.(.+)\.ya?ml", stack_file.name)
    return found[1] if found else None


def selected_stack(project: Path | None) -> str | None:
    """In full, as `pulumi stack select` stored it."""
    if (named := os.environ.get("PULUMI_STACK")) or not project:
        return named or None
    # Imported here, since most runs of the offline commands never ask Pulumi.
    from k3mesh.cli.pulumi_cli import ask_pulumi

    name = ask_pulumi(None, "stack", "--show-name", "-Q", f"--cwd={project.parent}", quietly=True)
    return (name or "").strip() or None


def find(stack: str | None) -> Path:
    """The named stack's file, else the only one, else the selected stack's."""
    project = project_file(Path())
    folder = stack_folder(project) if project else Path()
    files = {name: path for path in sorted(folder.glob("Pulumi.*")) if (name := stack_of(path))}
    if not files:
        raise Refusal([Problem("STACK_FILE", f"is left out, and {folder.resolve()} has none. {NAME_ONE}")])
    if not stack and len(files) == 1:
        return next(iter(files.values()))
    if not (wanted := stack or selected_stack(project)):
        text = f"is left out, and no stack is selected. Name the file of one of: {abridge(files, 20)}."
        raise Refusal([Problem("STACK_FILE", text)])
    if (name := wanted.rpartition("/")[2]) not in files:
        raise Refusal([Problem("STACK_FILE", f"{folder} has none for the stack {name}. {suggest(name, files)}")])
    return files[name]


def namesakes(stack_file: Path, name: str) -> list[str]:
    """The other stack files beside it that give this name to VMs at Hetzner."""

    def is_one(other: Path) -> bool:
        with suppress(Refusal):
            spec = read_spec(cluster_settings(read(other))[0]).spec
            return spec.name == name and any(pool.hosts is None for pool in spec.pools.values())
        return False

    others = (path for path in sorted(stack_file.parent.glob("Pulumi.*")) if stack_of(path) and path.is_file())
    return [path.name for path in others if not path.samefile(stack_file) and is_one(path)]
