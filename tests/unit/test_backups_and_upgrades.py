"""Schedules, retention in a bucket, and which release may follow which."""

from itertools import permutations

import pytest

from k3mesh.plan import plan_settings
from k3mesh.plan.upgrades import downgrade_fault, upgrade_fault
from k3mesh.spec.kubernetes_values import Version
from tests.unit.layouts import HETZNER, SEGMENT, edited, problems_of

BACKED_UP = edited(SEGMENT, {"backups": {"retention": 28, "s3": {"bucket": "shared", "folder": "k3s"}}})


@pytest.mark.parametrize(
    ("schedule", "why"),
    [
        ("0 3 * * 7", "Sunday is 0"),
        ("0 24 * * *", "the hour must be from 0 to 23"),
        ("@every 1d", '"@every 24h"'),
        ("a b c d e", "the minute"),
        ("0 mon * * *", "the hour"),
        ("0 5-1 * * *", "the hour"),
        ("1-2-3 * * * *", "the minute"),
        ("*/0 * * * *", "the minute"),
        ("0 0 3 * * *", "6 fields"),
        ("0 0 30 2 *", "never comes"),
    ],
)
def test_a_schedule_that_k3s_cannot_follow_is_refused(schedule, why):
    assert why in problems_of(edited(SEGMENT, {"backups.schedule": schedule}))["backups.schedule"]


@pytest.mark.parametrize("schedule", ["0  3 ? * mon-fri", "5/20 0,12 1 jan *", "@every 1h30m", "@daily", "0 0 29 2 *"])
def test_others_reach_k3s(schedule):
    plan = plan_settings(edited(SEGMENT, {"backups.schedule": schedule}))
    assert plan.k3s.nodes["server-1"].flags["etcd-snapshot-schedule-cron"] == schedule


def test_no_server_prunes_the_snapshots_of_another_in_the_bucket():
    clusters = [plan_settings(BACKED_UP | {"name": name}).k3s for name in ("prod", "prod-2")]
    flags = [plan.nodes[name].flags for plan in clusters for name in plan.named("server")]
    names = ["etcd-snapshot", *(one["etcd-snapshot-name"] for one in flags)]
    assert not any(one.startswith(other) for one, other in permutations(names, 2))
    assert {(one["etcd-s3-retention"], one["etcd-s3-folder"]) for one in flags} == {(28, "k3s")}


@pytest.mark.parametrize(("version", "has_it"), [("1.32.7", 0), ("1.32.8", 1), ("1.33.3", 0), ("1.33.4", 1)])
def test_the_buckets_retention_is_set_where_k3s_has_the_flag(version, has_it):
    flags = plan_settings(BACKED_UP | {"version": version}).k3s.nodes["server-1"].flags
    assert ("etcd-s3-retention" in flags) == has_it


@pytest.mark.parametrize(
    ("running", "wanted", "words"),
    [
        ("1.33.5", "1.33.11", "Upgrade to v1.33.10+k3s1 first"),
        ("1.33.7", "1.34.9", "Upgrade to v1.33.10+k3s1 first"),
        ("1.32.11", "1.33.13", "Upgrade to v1.33.10+k3s1 first"),
        ("1.32.5", "1.34.9", "Upgrade to v1.33.10+k3s1 first"),
        ("1.33.10 1.33.5", "1.33.13", "Upgrade to v1.33.10+k3s1 first"),
        ("1.36.1", "1.37.2", "Upgrade to v1.36.2+k3s1 first"),
        ("1.34.9", "1.36.2", "Upgrade to v1.35 first"),
        ("1.33.11", "1.33.10", "cannot read the data of its etcd 3.6"),
        ("1.37.2", "1.36.2", "k3mesh restore --snapshot"),
        ("1.32.5", "1.33.10", None),
        ("1.32.11+k3s3", "1.33.13", None),
        ("1.33.7+k3s3", "1.34.1", None),
        ("1.33.11", "1.34.1", None),
        ("1.36.2", "1.37.2", None),
        ("1.36.4", "1.36.0", None),
        ("1.33.11 1.33.5", "1.33.11", None),
        ("", "1.33.11", None),
    ],
)
def test_which_release_may_follow_which(running, wanted, words):
    versions = [Version.parse(version) for version in running.split()], Version.parse(wanted)
    fault = downgrade_fault(*versions) or upgrade_fault(*versions)
    assert words in fault if words else fault is None


def test_the_data_of_a_node_that_stays_cannot_be_given_up_in_advance():
    assert "is a node of the cluster" in problems_of(HETZNER | {"discardVolumes": "web-1"})["discardVolumes"]
