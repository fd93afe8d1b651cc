"""Where a Pulumi project keeps its files."""

import os
from pathlib import Path

import yaml

from k3mesh.spec import Problem, Refusal
from k3mesh.spec.document import LARGEST_FILE

NAME_ONE = "Name a stack file, like stacks/Pulumi.prod.yaml."


def read(file: Path) -> bytes:
    try:
        with file.open("rb") as opened:
            return opened.read(LARGEST_FILE + 1)
    except OSError as error:
        raise Refusal([Problem(str(file), f"cannot be read: {error.strerror}. {NAME_ONE}")]) from None


def project_file(start: Path) -> Path | None:
    """The nearest one in or above a folder."""
    folders = (start.resolve(), *start.resolve().parents)
    files = (folder / name for folder in folders for name in ("Pulumi.yaml", "Pulumi.yml"))
    return next(filter(os.path.isfile, files), None)


def stack_folder(project: Path) -> Path:
    try:
        settings = next(yaml.load_all(read(project), yaml.CBaseLoader))
        return project.parent / str(settings.get("stackConfigDir", ""))
    except (yaml.YAMLError, AttributeError, StopIteration):
        raise Refusal([Problem(str(project), f"is not a valid project file. Fix it. {NAME_ONE}")]) from None
