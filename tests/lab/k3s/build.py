"""Packs the stand-in into one executable, as a k3s release is one."""

import functools
import importlib.util
import marshal
import zipfile
from pathlib import Path

import yaml


def build(version, destination, broken=False):
    """Write the release `version`. A broken one prints its version, but dies as a server or an agent."""
    entry = f"from k3s.main import main\nmain({version!r}, broken={broken!r})\n"
    destination = Path(destination)
    with destination.open("wb") as file:
        file.write(b"#!/usr/bin/python3 -IS\n")
        with zipfile.ZipFile(file, "w") as archive:
            for name, content in {"__main__.py": entry, **_modules()}.items():
                archive.writestr(zipfile.ZipInfo(name), content)  # undated, so that checksums repeat
    destination.chmod(0o755)


@functools.cache
def _modules():
    files = {}
    for package, folder in (("k3s", Path(__file__).parent), ("yaml", Path(yaml.__file__).parent)):
        for path in sorted(set(folder.glob("*.py")) - {Path(__file__)}):
            name = f"{package}/{path.name}"
            files[name] = path.read_bytes()
            files[name + "c"] = _bytecode(files[name], name)
    return files


def _bytecode(source, name):
    """An unchecked .pyc (PEP 552), since Python caches none for a zip. Another Python falls back to the source."""
    header = importlib.util.MAGIC_NUMBER + (1).to_bytes(4, "little") + importlib.util.source_hash(source)
    return header + marshal.dumps(compile(source, name, "exec"))
