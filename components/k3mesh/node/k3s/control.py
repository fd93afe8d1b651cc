"""Observe, install and restart k3s. Waiting and deciding are the operator's side's job."""

import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import services
from ..host import selinux, setup
from ..host.systems import this_system
from ..services import Service
from ..system import exclusive, load, read, run, store
from . import api, release

DATA = Path("/var/lib/rancher/k3s")
DATABASE = DATA / "server/db"
JOIN_CONFIG = "/etc/rancher/k3s/config.yaml.d/50-k3mesh-join.yaml"
PASSWORDS = DATA / "server/cred/passwd"
NODE_PASSWORD = Path("/etc/rancher/node/password")
_CERTIFICATES = ("agent/client-kubelet.crt", "agent/serving-kubelet.crt", "server/tls/client-admin.crt")


def certificates() -> list[str]:
    return [text for name in _CERTIFICATES if (text := read(DATA / name))]


def observe(unit: str) -> dict[str, Any]:
    state, unit_status = load("k3s"), services.status(unit)
    has_data = (DATABASE / "etcd/member/wal").is_dir()
    ready = has_data and unit_status["ActiveState"] == "active" and api.is_ready()
    return {
        "active": unit_status["ActiveState"] == "active",
        "crashes": int(unit_status.get("NRestarts") or 0),
        "unconfirmed": bool(state.get("unconfirmed")),
        "healthy_version": state.get("healthy_version"),
        "has_password": NODE_PASSWORD.exists(),
        "certificates": certificates(),
        "has_data": has_data,
        "tombstone": (DATABASE / "etcd/tombstone").exists(),
        "bootstrapping": "cluster-init" in (read(JOIN_CONFIG) or ""),
        "authority": read(DATA / "server/tls/server-ca.crt"),
        "client_ca": read(DATA / "agent/client-ca.crt"),
        "ready": ready,
        "members": api.members() if ready else None,
    }


def _for_this_host(service: Service) -> Service:
    return selinux.with_k3s_config(service) if this_system().has_selinux() else service


def needs_restart(service: Service, version: str, images: bool) -> bool:
    return services.needed_effect(_for_this_host(service)) is not None or not release.is_current(version, images)


def apply(service: Service, version: str, images: bool, restart: bool, wake: bool) -> None:
    """Write the files, then restart if they or the binary changed. Without `wake`, k3s is left as it is."""
    unit = service["unit"]
    with exclusive():
        store("marker", runs_k3s=True)
        at_least = "restart" if restart or not release.is_current(version, images) else None
        (owed,) = services.install_files([(_for_this_host(service), at_least)])
        if owed:
            store("k3s", unconfirmed=True)
            setup.write_held_locked()
            release.switch(version, images)
            # Stopping first, so that nobody takes the old process's health for the new one's.
            run("systemctl", "stop", unit)
        if wake:
            # k3s's start has no deadline of its own.
            run("systemctl", "start", "--no-block", unit)
            store(unit, owed=None)


def start(unit: str) -> None:
    run("systemctl", "enable", unit)
    run("systemctl", "start", "--no-block", unit)


def confirm(fixed: dict[str, str]) -> None:
    """Settings become fixed only now, so that a mistake in the first attempt can be corrected."""
    with exclusive():
        store("marker", fixed=fixed)
        store("k3s", unconfirmed=False, healthy_version=load("release")["version"])


def stop(unit: str, for_good: bool) -> None:
    with exclusive():
        if services.status(unit)["UnitFileState"]:
            run("systemctl", *(["disable", "--now"] if for_good else ["stop"]), unit)


def outdate_passwords() -> None:
    """Older than etcd's copy, the file is replaced at the next start. Newer, it would stop that start."""
    with suppress(FileNotFoundError):
        os.utime(PASSWORDS, (0, 0))


def new_folder_for_old_data() -> Path:
    return Path(tempfile.mkdtemp(prefix=time.strftime("db-before-%Y%m%d-%H%M%S-"), dir=DATABASE.parent))


def set_database_aside(unit: str) -> str | None:
    """Moved, never deleted, and the snapshots stay. Returns where it went."""
    stop(unit, for_good=False)
    with exclusive():
        # Credentials that are newer than the datastore's are fatal at a join. etcd's data goes last, since a run that
        # is cut short is repeated only while that is there.
        old = [DATABASE.with_name("cred"), DATABASE.with_name("tls"), DATABASE / "etcd"]
        store("k3s", healthy_version=None)
        if not (old := [path for path in old if path.exists()]):
            return None
        folder = new_folder_for_old_data()
        for path in old:
            shutil.move(path, folder)
        return str(folder)
