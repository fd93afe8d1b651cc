"""Bring the servers to the plan, one safe step at a time, looking afresh before each."""

from k3mesh.kube.client import Kube
from k3mesh.lifecycle.k3s import admins, membership
from k3mesh.lifecycle.k3s.control_plane import ControlPlane
from k3mesh.lifecycle.k3s.membership import Action, Step, Survey
from k3mesh.lifecycle.k3s.rotation import stored
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.node import services
from k3mesh.node.k3s import control, snapshots
from k3mesh.phases.jobs import K3sJob
from k3mesh.phases.outcomes import Outcome
from k3mesh.remote.fleet import LONG_SECONDS, Fleet
from k3mesh.remote.report import Failure, progress, status, wait_for
from k3mesh.render.k3s import UNITS
from k3mesh.spec.kubernetes_values import Version

_QUORUM_SECONDS = 90


def run(fleet: Fleet, job: K3sJob) -> Outcome:
    return Outcome(notes=tuple(converge(ControlPlane(fleet, job, read_roster(fleet)))))


def converge(servers: ControlPlane) -> list[str]:
    fleet, installer, notes = servers.fleet, servers.installer, []
    version, survey = installer.plan.version, servers.survey()
    membership.refuse_foreign_data(survey, installer.tokens.ca_hash)
    membership.refuse_bad_upgrade(survey, version)
    # Every download is verified before the first restart.
    fleet.each(installer.online("server"), installer.stage)
    if survey.ready and Version.parse(version) not in membership.proven_versions(survey):
        # Only on the disk, so that a broken bucket blocks no upgrade.
        snapshot = fleet.call_within(LONG_SECONDS, survey.ready[0], snapshots.save, name="before-upgrade", upload=False)
        notes.append(f"Before the change to {version}, {survey.ready[0]} saved the snapshot {snapshot['name']}.")
    if data := stored.follow(servers, survey):
        if stored.is_outdated(data, servers.tokens):
            # Repairs and other edits come first, with the old tokens. New servers wait, and so start only once.
            _take_steps(servers, servers.survey(), notes, admit=False)
            notes.append(stored.replace(servers, data))
        survey = servers.survey()
    survey = _take_steps(servers, survey, notes, admit=True)
    # What is left to write restarts nothing: the join URL and the token.
    for name in installer.online("server"):
        if not survey.seen[name].stale:
            installer.apply(name, installer.joining(name))
    # Here, so that it also follows a restore, which brings back the binding of its time.
    admins.bind(Kube(fleet, survey.ready), installer.plan.oidc)
    return notes


def _take_steps(servers: ControlPlane, survey: Survey, notes: list[str], *, admit: bool) -> Survey:
    taken: list[Step] = []
    status.expect(servers.installer.online("server"))
    status.done(*_settled(survey))
    while step := membership.next_step(survey):
        if step.action is Action.JOIN and step.server not in survey.members and not admit:
            break
        if taken.count(step) == 2:
            raise Failure(
                f"{step.server or 'The servers'}: twice it did not help to {step.action.value}. See its journal."
            )
        taken.append(step)
        notes += _take(servers, survey, step)
        survey = servers.survey()
        status.done(*_settled(survey))
    return survey


def _settled(survey: Survey) -> list[str]:
    return [name for name in survey.ready if not survey.seen[name].stale]


def _take(servers: ControlPlane, survey: Survey, step: Step) -> list[str]:
    installer, name = servers.installer, step.server
    kube = servers.kube(survey, avoiding=name)
    match step.action:
        case Action.REVIVE:
            _revive(servers, survey)
        case Action.EVICT:
            progress(name, "is dead or has lost its data: removing its etcd member")
            servers.remove(survey, name)
        case Action.SET_ASIDE:
            moved = servers.fleet.call(name, control.set_database_aside, unit=UNITS["server"])
            kube.delete_node(name)
            return [f"{name} was no longer an etcd member and joins anew. Its old data is in {moved}."]
        case Action.REPAIR:
            seen = survey.seen[name]
            installer.restart(name, kube, force=seen.stale or (seen.active and not seen.ready))
        case Action.UPDATE:
            with servers.deprioritised(survey, name):
                installer.roll(name, kube)
        case Action.JOIN:
            installer.join(name, kube, {server: survey.addresses[server] for server in survey.ready})
    return []


def _revive(servers: ControlPlane, survey: Survey) -> None:
    """Only a server that k3mesh left unhealthy gets new settings here; the others start as they last ran."""
    fleet, installer = servers.fleet, servers.installer
    for name in survey.with_data:
        progress(name, "no server is ready: starting it")
        if name in survey.planned and survey.seen[name].unconfirmed:
            installer.apply(name, installer.joining(name))
        else:
            fleet.call(name, control.start, unit=UNITS["server"])
    if wait_for(lambda: None if servers.glance().ready else "no quorum", _QUORUM_SECONDS):
        survivor = survey.with_data[0]
        raise Failure(
            f"etcd has had no quorum for {_QUORUM_SECONDS} s; only {', '.join(survey.with_data)} has data and answers. "
            f"Bring the other servers back. If they are lost, recover from a survivor. {membership.RESTORE} "
            f"The journal of {survivor} ends:\n{fleet.call(survivor, services.journal, unit=UNITS['server'])}"
        )
