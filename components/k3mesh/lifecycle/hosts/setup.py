"""Give hosts their `setup`: new ones at once, and those that serve so that a mistake stops at the first."""

from collections.abc import Collection, Mapping

from k3mesh.node.host import setup
from k3mesh.phases.jobs import MeshJob
from k3mesh.remote.fleet import LONG_SECONDS, Fleet
from k3mesh.remote.report import HostFailure, progress
from k3mesh.render.setup import for_host


def converge(fleet: Fleet, job: MeshJob, revisions: Mapping[str, str], joined: Collection[str]) -> list[str]:
    """`revisions` are those that the hosts have. Returns the hosts that got another."""
    mesh, salt = job.mesh, f"{job.access.keyring.seed} {job.mesh.reconcile}"
    wanted = {name: for_host(mesh.setup_of(mesh.members[name]), job.setup_secrets, salt) for name in revisions}
    due = [name for name in revisions if revisions[name] != wanted[name]["revision"]]

    def apply(name: str) -> None:
        progress(name, "applying setup")
        seconds = LONG_SECONDS + setup.SCRIPT_SECONDS * len(wanted[name]["scripts"])
        try:
            fleet.call_within(seconds, name, setup.apply, wanted[name])
        except HostFailure as failure:
            raise HostFailure(name, f"its setup is unfinished, and the next run repeats it: {failure.text}") from None
        if not fleet.key_opens(name, None):
            text = "since its setup it refuses a new SSH login, so no further host was touched."
            raise HostFailure(name, f"{text} Undo that at its console, and in the setup.")

    fleet.each([name for name in due if name not in joined], apply)
    serving = [name for name in due if name in joined]
    # One that an earlier run left unfinished goes first, so that no other pays for the same mistake.
    serving.sort(key=lambda name: (revisions[name] != setup.UNFINISHED, mesh.keeps_roster(mesh.members[name])))
    firsts = {mesh.members[name].setup: name for name in reversed(serving)}
    alone = [name for name in serving if name in firsts.values() or mesh.keeps_roster(mesh.members[name])]
    for name in alone:
        apply(name)
    fleet.each([name for name in serving if name not in alone], apply)
    return due
