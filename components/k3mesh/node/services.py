"""Bring a unit and its files to a wanted state, touching only what differs."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Optional, TypedDict

from .comments import same_settings
from .system import STATE, HostError, exclusive, load, read, relabel, run, store, tail, write


class File(TypedDict):
    path: str
    content: str
    mode: int
    effect: str
    check: list[str]
    noted: str


class Service(TypedDict):
    unit: str
    files: list[File]
    always_reload: bool
    folders: list[str]


Wanted = list[tuple[Service, Optional[str]]]
"""Services in the order of starting, each with the least effect that it gets."""
UNIT_FOLDER = "/etc/systemd/system/"
_EFFECTS = (None, "reload", "restart")


def _differs(file: File) -> bool:
    return bool(read(file["path"]) != file["content"] or Path(file["path"]).stat().st_mode & 0o777 != file["mode"])


def _takes_effect(file: File) -> bool:
    if not _differs(file):
        return False
    old = read(file["path"])
    return old is None or not same_settings(file["path"], old, file["content"], file["noted"])


def _dropped(service: Service) -> list[Path]:
    """Files that we wrote for it once and that it no longer has."""
    wanted = {file["path"] for file in service["files"]}
    return [Path(path) for path in load(service["unit"]).get("paths", []) if path not in wanted]


def needed_effect(service: Service) -> str | None:
    """What the service is owed, by its files now and by a run that was cut short."""
    effects: list[str | None] = [file["effect"] for file in service["files"] if _takes_effect(file)]
    effects += [load(service["unit"]).get("owed"), "restart" if _dropped(service) else None]
    return max((effect for effect in effects if effect in _EFFECTS), key=_EFFECTS.index)


def check(service: Service) -> None:
    """Have each file that is about to be written accepted by the program that will read it."""
    for folder in service["folders"]:
        Path(folder).mkdir(exist_ok=True)
        relabel(folder)
    for file in service["files"]:
        if file["check"] and _differs(file):
            _check(file)


def _check(file: File) -> None:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=Path(file["path"]).suffix) as draft:
        draft.write(file["content"])
        draft.flush()
        verdict = run(*file["check"], draft.name, check=False)
    if verdict.returncode:
        raise HostError(f"{file['check'][0]} refused the new {file['path']}:\n{tail(verdict.stderr + verdict.stdout)}")


def _write_files(service: Service, at_least: str | None) -> str | None:
    """Write what differs and return the effect that is owed, which is on disk before any file is."""
    unit, changed = service["unit"], [file for file in service["files"] if _differs(file)]
    check(service)
    owed = max(needed_effect(service), at_least, key=_EFFECTS.index)
    store(unit, owed=owed)
    for path in _dropped(service):
        path.unlink(missing_ok=True)
    store(unit, paths=[file["path"] for file in service["files"]])
    for file in changed:
        write(file["path"], file["content"], file["mode"])
    return owed


def install_files(wanted: Wanted) -> list[str | None]:
    """Returns what each service is owed. Reloading systemd is slow, so it is done once for all."""
    new_unit = any(
        file["path"].startswith(UNIT_FOLDER) and _differs(file) for one, _ in wanted for file in one["files"]
    )
    owed = {service["unit"]: _write_files(service, at_least) for service, at_least in wanted}
    states = _statuses(list(owed))
    to_enable = [unit for unit in owed if states[unit]["UnitFileState"] != "enabled" or owed[unit] == "restart"]
    if to_enable:
        run("systemctl", "enable", "--no-reload", *to_enable)
    if to_enable or new_unit or any(state["NeedDaemonReload"] == "yes" for state in states.values()):
        run("systemctl", "daemon-reload")
    return list(owed.values())


def _activate(service: Service, action: str | None, gently: Callable[[], bool] | None) -> None:
    unit = service["unit"]
    if command := action or ("reload" if service["always_reload"] else None):
        done = command == "reload" and gently is not None and gently()
        if not done and run("systemctl", command, unit, check=False).returncode:
            raise HostError(f"{unit} failed to {command}. Its journal ends:\n{journal(unit)}")
        store(unit, owed=None)


def converge_locked(wanted: Wanted, gently: dict[str, Callable[[], bool]] | None = None) -> list[str | None]:
    """Returns what was done to each service. `gently` has, by unit, what to try in place of a reload."""
    actions, states = install_files(wanted), {}
    for index, (service, _) in enumerate(wanted):
        # A restart may start or stop the others.
        if not index or actions[index - 1] == "restart":
            states = _statuses([later["unit"] for later, _ in wanted[index:]])
        if states[service["unit"]]["ActiveState"] != "active":
            actions[index] = "restart"
        _activate(service, actions[index], (gently or {}).get(service["unit"]))
    return actions


def converge(services: list[Service]) -> dict[str, str]:
    """Returns `restart` or `reload` for each unit that got one."""
    with exclusive():
        done = converge_locked([(service, None) for service in services])
    return {service["unit"]: action for service, action in zip(services, done) if action}


def remove_locked(unit: str) -> None:
    if not (paths := load(unit).get("paths")):
        return
    run("systemctl", "disable", unit, check=False)
    run("systemctl", "stop", unit, check=False)
    for path in paths:
        Path(path).unlink(missing_ok=True)
    with suppress(OSError):
        Path(UNIT_FOLDER, f"{unit}.d").rmdir()
    run("systemctl", "reset-failed", unit, check=False)
    (STATE / f"{unit}.json").unlink()


def remove(unit: str) -> None:
    with exclusive():
        remove_locked(unit)


def _statuses(units: list[str]) -> dict[str, dict[str, str]]:
    shown = run("systemctl", "show", "-p", "ActiveState,NRestarts,UnitFileState,NeedDaemonReload", *units).stdout
    blocks = (dict(line.split("=", 1) for line in block.splitlines()) for block in shown.split("\n\n"))
    return dict(zip(units, blocks))


def status(unit: str) -> dict[str, str]:
    return _statuses([unit])[unit]


def journal(unit: str) -> str:
    return tail(run("journalctl", "-u", unit, "-n", "25", "-o", "cat", "--no-pager", check=False).stdout, 25)
