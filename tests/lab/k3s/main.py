"""The command line."""

import hashlib
import os
import sys

from . import paths, process
from .process import Fatal


def main(version, broken):
    command, *arguments = sys.argv[1:] or ["help"]
    if command in ("--version", "-v"):
        # As the real one does, it starts the line with the name of its own file.
        name = os.path.basename(sys.argv[0])
        print(f"{name} version {version} ({hashlib.sha256(version.encode()).hexdigest()[:8]})\ngo version go1.26.4")
        return
    os.environ["PATH"] = f"{paths.BUNDLE}/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    if command == "kubectl":
        if paths.KUBECONFIG.exists():
            os.environ.setdefault("KUBECONFIG", str(paths.KUBECONFIG))
        os.execvp("kubectl", ["kubectl", *arguments])
    if command == "helm-job":  # not one of k3s's: it stands for the image of a Helm Job
        from . import helm_entry

        helm_entry.main(arguments)
        return
    process.guarded(_run, command, arguments, version, broken)


def _run(command, arguments, version, broken):
    # Late, to keep the commands above quick; all at once, because an upgrade replaces this archive under us.
    from . import agent, config, server, snapshots

    if command == "etcd-snapshot":
        snapshots.command(arguments)
        return
    if command not in ("server", "agent"):
        raise Fatal(f"the stand-in has no command {command!r}; it has server, agent, kubectl and etcd-snapshot")
    if broken:
        raise Fatal(f"release {version} is broken on purpose")
    settings = config.load(command, arguments)
    settings.minor = int(version.split(".")[1])
    process.become(f"k3s-{command}")
    process.log(f"Starting k3s {version} (lab stand-in)")
    for flag in settings.ignored():
        process.log(f"The stand-in knows --{flag} but does not act on it", "warning")
    if settings.enabled("cluster-reset") or settings.get("cluster-reset-restore-path"):
        snapshots.reset_cluster(settings)
        return
    {"server": server.start, "agent": agent.start}[command](settings)
    process.stay()
