"""A Pulumi project's program and config, read as the CLI would."""

import hashlib
import json
import runpy
import sys
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from k3mesh.remote.keys import new_key
from k3mesh.resources.project_files import project_file
from k3mesh.spec.document import parse
from k3mesh.spec.problems import Refusal, suggest


class Config:
    def __init__(self, project: str) -> None:
        self.project = project
        self.values: dict[str, str] = {}
        self.secret_keys: set[str] = set()

    def add(self, written: Mapping[str, Any], *, secret: bool = False) -> None:
        for key, value in written.items():
            key = key if ":" in key else f"{self.project}:{key}"
            opened = _opened(key, value)
            self.values[key] = opened if isinstance(opened, str) else json.dumps(opened)
            self.secret_keys.discard(key)
            self.secret_keys |= {key} if secret or opened != value else set()


def _opened(key: str, value: Any) -> Any:
    """Nothing is decrypted. Each encrypted value gets a stand-in of a form that k3mesh accepts."""
    if isinstance(value, dict) and list(value) == ["secure"]:
        return new_key() if key.endswith("PrivateKey") else hashlib.sha256(key.encode()).hexdigest()
    if isinstance(value, dict):
        return {name: _opened(f"{key}.{name}", item) for name, item in value.items()}
    return [_opened(key, item) for item in value] if isinstance(value, list) else value


class Project:
    def __init__(self, path: Path) -> None:
        """`path` is the project's folder, or its program."""
        path = path.resolve()
        start = path if path.is_dir() else path.parent
        self._file = project_file(start)
        self._folder = self._file.parent if self._file else start
        self._settings = _read(self._file) if self._file else {}
        self.name = str(self._settings.get("name", start.name))
        main = self._folder / self._settings.get("main", ".") if path == self._folder else path
        self._main = main / "__main__.py" if main.is_dir() else main
        if not self._main.is_file():
            raise FileNotFoundError(f"There is no program at {self._main}. Give the folder that has Pulumi.yaml.")

    def defaults(self) -> dict[str, Any]:
        declared = self._settings.get("config") or {}
        values = {
            key: one.get("value", one.get("default")) if isinstance(one, dict) else one for key, one in declared.items()
        }
        return {key: value for key, value in values.items() if value is not None}

    def stack_config(self, stack: str) -> dict[str, Any]:
        folder = self._folder / self._settings.get("stackConfigDir", ".")
        files = {file.stem.removeprefix("Pulumi."): file for file in sorted(folder.glob("Pulumi.*.y*ml"))}
        if stack not in files:
            raise FileNotFoundError(f"{folder} has no Pulumi.{stack}.yaml. {suggest(stack, files) if files else ''}")
        return dict(_read(files[stack]).get("config") or {})

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Afterwards the program's own modules are forgotten, since importing one may be what makes its resources."""
        folder, before = self._main.parent, set(sys.modules)
        sys.path.insert(0, str(folder))
        try:
            with chdir(folder):
                yield
        finally:
            sys.path.remove(str(folder))
            for name in [name for name in set(sys.modules) - before if _is_from(folder, name)]:
                del sys.modules[name]

    def run(self) -> None:
        runpy.run_path(str(self._main), run_name="__main__")


def _is_from(folder: Path, module: str) -> bool:
    """Not true of the packages in a virtual environment inside the folder."""
    top, loaded = folder / module.partition(".")[0], sys.modules[module]
    place = Path(getattr(loaded, "__file__", None) or next(iter(getattr(loaded, "__path__", ())), ""))
    return place == top.with_suffix(".py") or place.is_relative_to(top)


def _read(file: Path) -> dict[str, Any]:
    document = parse(file.read_bytes())
    if document.problems:
        raise Refusal(document.problems)
    return dict(document.value) if isinstance(document.value, Mapping) else {}
