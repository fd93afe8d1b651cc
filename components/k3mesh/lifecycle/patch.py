"""Upgrade the hosts' packages in the order of a reboot, and reboot those that then need it."""

from collections.abc import Callable, Sequence
from functools import partial

from k3mesh.kube.drain import uncordon
from k3mesh.lifecycle import reboot
from k3mesh.lifecycle.k3s.control_plane import ControlPlane
from k3mesh.lifecycle.lock import locked_fleet
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.node.host import updates
from k3mesh.node.host.updates import Updates
from k3mesh.phases.jobs import ClusterJob
from k3mesh.plan.roster import Roster
from k3mesh.remote.fleet import LONG_SECONDS, Fleet
from k3mesh.remote.report import progress

_UPGRADE_SECONDS = 4 * 3600
ByHost = dict[str, Updates]


def patch(
    job: ClusterJob, names: Sequence[str], agree: Callable[[ByHost], object] = dict, *, dry_run: bool = False
) -> ByHost:
    """Returns what each host got. `agree` is first shown what is pending, and may raise."""
    chosen = reboot.chosen_hosts(job, names)
    with Fleet(job.access) if dry_run else locked_fleet(job.access, "k3mesh patch") as fleet:
        roster = read_roster(fleet)
        hosts = reboot.order(fleet, job, roster, chosen)
        agree(pending := fleet.each(hosts, lambda name: fleet.call_within(LONG_SECONDS, name, updates.pending)))
        due = {name: found for name, found in pending.items() if found["packages"] or found["reboot"]}
        return due if dry_run else {name: _patch_host(fleet, job, roster, name) for name in due}


def _patch_host(fleet: Fleet, job: ClusterJob, roster: Roster, name: str) -> Updates:
    control_plane = ControlPlane(fleet, job, roster)
    # An upgrade can break a host as a reboot can.
    survey = reboot.safe_survey(control_plane, name)
    progress(name, "upgrading packages")
    done = fleet.call_within(_UPGRADE_SECONDS, name, updates.upgrade)
    if done["reboot"]:
        reboot.take_turn(fleet, job, roster, name, partial(reboot.reboot_host, fleet))
        return done
    # A new login, since sshd may be among them.
    reboot.await_return(fleet, job, name)
    uncordon(control_plane.kube(survey, avoiding=name), name)
    reboot.await_traffic(fleet, job, roster, name)
    return done
