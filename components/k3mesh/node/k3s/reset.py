"""Make this server etcd's only member, and remember how that went: the operator may not be there to hear it."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from ..system import HostError, exclusive, load, read, run, store, tail, write
from . import release
from .control import DATABASE, JOIN_CONFIG, new_folder_for_old_data, outdate_passwords

_ETCD = DATABASE / "etcd"
# k3s also exits with 0 when it is told to stop half-way.
_SUCCESS = "membership has been reset"


class Outcome(TypedDict):
    done: bool
    copy: str | None
    """Where the old data is."""
    said: str


def perform(attempt: str, snapshot: str | None, version: str, tokens: Mapping[str, str] | None = None) -> Outcome:
    """With k3s stopped. Keeps the data unless given a snapshot, which k3s of `version` reads with its `tokens`."""
    with exclusive():
        _undo_if_cut_short()
        copy = new_folder_for_old_data() if _ETCD.exists() else None
        if copy:
            run("cp", "-a", str(_ETCD), str(copy), seconds=600)
            os.sync()
        joining = read(JOIN_CONFIG) or ""
        store("reset", attempt=attempt, state="begun", copy=copy and str(copy), joining=joining, said="")
        try:
            said = _run_k3s(joining, snapshot, version, tokens or {})
        except (HostError, OSError) as error:
            said = str(error)
        if snapshot:
            Path(snapshot).unlink(missing_ok=True)
        if _SUCCESS in said:
            write(JOIN_CONFIG, joining)
            store("reset", state="done", unfinished=True, joining=None)
            if snapshot:
                store("k3s", healthy_version=None)
        else:
            _undo(tail(said))
    return outcome(attempt)


def _run_k3s(joining: str, snapshot: str | None, version: str, tokens: Mapping[str, str]) -> str:
    # k3s refuses to reset while it has a server to join, and to reset twice in a row.
    kept = [line for line in joining.splitlines(True) if line.partition(":")[0] not in ("server", *tokens)]
    write(JOIN_CONFIG, "".join([*kept, *(f"{flag}: {json.dumps(value)}\n" for flag, value in tokens.items())]))
    (DATABASE / "reset-flag").unlink(missing_ok=True)
    # A staged release is not installed yet, so that after a refusal the old data still has its own.
    binary = release.binary_of(version) if snapshot else release.BINARY
    restoring = [f"--cluster-reset-restore-path={snapshot}", "--etcd-s3=false"] if snapshot else []
    done = run(str(binary), "server", "--cluster-reset", *restoring, check=False, seconds=900)
    return done.stdout + done.stderr


def _undo(said: str) -> None:
    """k3s moves the data away before it reads the snapshot."""
    state = load("reset")
    copy = Path(state["copy"]) / _ETCD.name if state["copy"] else None
    # A copy that is gone has been put back already.
    if copy is None or copy.exists():
        shutil.rmtree(_ETCD, ignore_errors=True)
    if copy and copy.exists():
        shutil.move(copy, _ETCD)
        copy.parent.rmdir()
    write(JOIN_CONFIG, state["joining"])
    # k3s has written the snapshot's tokens there.
    outdate_passwords()
    store("reset", state="undone", copy=None, joining=None, said=said)


def _undo_if_cut_short() -> None:
    if load("reset").get("state") == "begun":
        _undo("It was cut short, as by a power cut.")


def outcome(attempt: str) -> Outcome:
    """Once that attempt has ended."""
    with exclusive():
        _undo_if_cut_short()
        state = load("reset")
    if state.get("attempt") != attempt:
        return {"done": False, "copy": None, "said": "It never began."}
    return {"done": state["state"] == "done", "copy": state["copy"], "said": state["said"]}


def is_unfinished() -> bool:
    """Whether a restore got past its reset here, and not to its end."""
    with exclusive():
        _undo_if_cut_short()
        return bool(load("reset").get("unfinished"))


def finish() -> None:
    with exclusive():
        store("reset", unfinished=False)


def set_tombstone(present: bool) -> None:
    """A tombstone keeps this member from starting again, through reboots and through `pulumi up`."""
    with exclusive():
        if present:
            (_ETCD / "tombstone").touch()
        else:
            (_ETCD / "tombstone").unlink(missing_ok=True)
