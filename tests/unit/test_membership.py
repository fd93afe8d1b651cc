"""One example for each rule of who is next and whether that is safe."""

import pytest

from k3mesh.lifecycle.k3s import membership
from k3mesh.lifecycle.k3s.membership import Action, Step, Survey
from k3mesh.lifecycle.k3s.observed import Observed
from k3mesh.lifecycle.k3s.restore import choose_first
from k3mesh.remote.report import Failure
from tests.unit.etcd_model import address, member

STOPPED = {"has_data": True, "authority": "CA"}
HUNG = STOPPED | {"active": True}
READY = HUNG | {"ready": True}
STALE = READY | {"stale": True}
TOLD = {"bootstrapping": True}
BLANK, SILENT = {}, None


def survey(*states, departing=(), voters=None, learners=()):
    """Of the servers s1, s2 and so on. Unless `voters` gives their number, all are members."""
    named = {f"s{number}": state for number, state in enumerate(states, 1)}
    members = [*map(member, list(named)[:voters]), *(member(name, False, True) for name in learners)]
    seen = {
        name: Observed(**state, members=members if state.get("ready") else None)
        for name, state in named.items()
        if state is not SILENT
    }
    return Survey([name for name in named if name not in departing], {name: address(name) for name in named}, seen)


STEPS = {
    "all is well": (survey(READY, READY, READY), None),
    "offline keeps its place": (survey(READY, READY, SILENT), None),
    "a live leaver waits for retire": (survey(READY, READY, READY, departing=["s1"]), None),
    "cold start": (survey(STOPPED, STOPPED, BLANK), Step(Action.REVIVE)),
    "wiped first server": (survey(BLANK, READY, READY), Step(Action.EVICT, "s1")),
    "dead leaver first": (survey(READY, READY, SILENT, BLANK, departing=["s3"], voters=3), Step(Action.EVICT, "s3")),
    "removed member": (survey(READY, STOPPED | {"tombstone": True}, voters=1), Step(Action.SET_ASIDE, "s2")),
    "repair before update": (survey(STALE, STALE, STOPPED), Step(Action.REPAIR, "s3")),
    "unconfirmed": (survey(STALE, READY | {"unconfirmed": True}, STALE), Step(Action.REPAIR, "s2")),
    "update before join": (survey(STALE, BLANK, voters=1), Step(Action.UPDATE, "s1")),
    "two have no spare": (survey(READY, STALE), Step(Action.UPDATE, "s2")),
    "five can spare a second": (survey(STALE, READY, READY, READY, SILENT), Step(Action.UPDATE, "s1")),
    "learner first": (survey(READY, BLANK, BLANK, voters=1, learners=["s3"]), Step(Action.JOIN, "s3")),
}
REFUSED_STEPS = {
    "restart with one down": (survey(STALE, READY, SILENT), "Restarting s1 would cost etcd its quorum.*s3 cannot"),
    "restart of a hung one": (survey(READY, HUNG), "Restarting s2 would cost"),
    "eviction": (survey(READY, BLANK, HUNG), "Removing s2 would cost"),
    "join with one down": (survey(READY, READY, SILENT, BLANK, voters=3), "s4 cannot join while s3 is down"),
    "stalled learner": (survey(READY, BLANK, SILENT, voters=1, learners=["s3"]), "while s3 is an etcd learner"),
    "total loss": (survey(BLANK, BLANK), "never bootstraps a second cluster. Restore.*k3mesh restore"),
    "possible loss": (survey(BLANK, SILENT), "Unless s2 can be brought back"),
}


@pytest.mark.parametrize(("seen", "step"), STEPS.values(), ids=STEPS)
def test_next_step(seen, step):
    assert membership.next_step(seen) == step


@pytest.mark.parametrize(("seen", "words"), REFUSED_STEPS.values(), ids=REFUSED_STEPS)
def test_an_unsafe_step_is_refused(seen, words):
    with pytest.raises(Failure, match=words):
        membership.next_step(seen)


@pytest.mark.parametrize(
    ("seen", "first"),
    [
        (survey(BLANK, BLANK), ("s1", True)),
        (survey(BLANK, TOLD), ("s2", True)),
        (survey(BLANK, STOPPED, SILENT), ("s2", False)),
        (survey(READY, STOPPED, READY, departing=["s1"]), ("s3", False)),
    ],
)
def test_founder(seen, first):
    assert membership.bootstrap_server(seen) == first


@pytest.mark.parametrize(
    ("seen", "words"),
    [
        (survey(BLANK, SILENT), "s2 might already hold this cluster"),
        (survey(BLANK, SILENT, departing=["s2"]), "s2 might already hold this cluster"),
        (survey(BLANK, TOLD, departing=["s2"]), "s2 was told to bootstrap"),
        (survey(STOPPED, STOPPED | {"authority": "other"}), "different clusters"),
    ],
)
def test_a_doubtful_bootstrapping_is_refused(seen, words):
    with pytest.raises(Failure, match=words):
        membership.bootstrap_server(seen)


def test_only_a_removal_that_leaves_a_quorum_is_allowed():
    membership.refuse_unsafe_removal(survey(READY, READY), "s2")
    membership.refuse_unsafe_removal(survey(READY, READY, SILENT), "s3")
    for seen in (survey(READY, READY, SILENT), survey(READY)):
        with pytest.raises(Failure, match="Removing s1 would cost etcd its quorum"):
            membership.refuse_unsafe_removal(seen, "s1")


def test_another_clusters_data_is_refused():
    seen = survey(READY, STOPPED | {"authority": "other"}, BLANK)
    with pytest.raises(Failure, match=r"^s2 holds another cluster's data"):
        membership.refuse_foreign_data(seen, seen.seen["s1"].ca_hash)


def on(version):
    return READY | {"healthy_version": version}


# Its API answers on the new release, but its Node never became Ready.
FAILED_UPGRADE = READY | {"unconfirmed": True, "healthy_version": "v1.35.4"}


@pytest.mark.parametrize(
    ("states", "wanted", "refusal"),
    [
        ([BLANK], "v1.36.2", None),
        ([on("v1.35.4")], "v1.36.2", None),
        ([on("v1.35.4")], "v1.35.1", None),
        ([on("v1.35.4"), FAILED_UPGRADE], "v1.35.4", None),
        ([on("v1.35.4"), on("v1.36.2")], "v1.36.2", None),
        ([on("v1.35.4"), on("v1.36.2")], "v1.35.4", "downgrade from v1.36.2"),
        ([on("v1.35.4"), on("v1.36.2")], "v1.37.0", "Upgrade to v1.36 first"),
        ([on("v1.34.9")], "v1.36.2", "Upgrade to v1.35 first"),
        ([on("v1.36.2")], "v2.0.0", "skip a minor"),
    ],
)
def test_versions(states, wanted, refusal):
    if refusal is None:
        assert membership.refuse_bad_upgrade(survey(*states), wanted) is None
    else:
        with pytest.raises(Failure, match=refusal):
            membership.refuse_bad_upgrade(survey(*states), wanted)


def test_ready_servers_that_are_not_one_cluster_are_refused():
    whole = survey(READY, READY, READY)
    assert membership.refuse_split(whole) is None
    whole.seen["s3"] = Observed(**READY, members=[member("s3")])
    with pytest.raises(Failure, match="s3 and s1, s2 are all ready but are not members of one etcd cluster"):
        membership.refuse_split(whole)


@pytest.mark.parametrize(
    ("states", "named", "has_snapshot", "first"),
    [
        ([SILENT, BLANK, HUNG], None, False, "s3"),
        ([HUNG, SILENT, HUNG], "s3", False, "s3"),
        ([SILENT, BLANK, BLANK], None, True, "s2"),
        ([READY, READY, READY], None, True, "s1"),
    ],
)
def test_where_a_restore_starts(states, named, has_snapshot, first):
    assert choose_first(survey(*states), named, has_snapshot, {}) == first


@pytest.mark.parametrize(
    ("states", "named", "has_snapshot", "refusal"),
    [
        ([READY, READY, SILENT], None, False, "etcd has a quorum"),
        ([BLANK, BLANK, SILENT], None, False, "Give --snapshot"),
        ([SILENT], None, True, "No server of the stack answers"),
        ([HUNG, BLANK], "s2", False, "Choose from: s1"),
    ],
)
def test_restores_that_are_refused(states, named, has_snapshot, refusal):
    with pytest.raises(Failure, match=refusal):
        choose_first(survey(*states), named, has_snapshot, {})
