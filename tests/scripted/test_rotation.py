"""A rotation, a restore from before one, and a new cluster from a snapshot, against k3s's fatal starts."""

import pytest

from k3mesh.lifecycle.k3s import restore
from k3mesh.lifecycle.k3s.rotation import client_ca
from k3mesh.phases.jobs import BootstrapJob
from k3mesh.phases.procedure import PHASES
from k3mesh.plan.backups import RestoreSecrets, RestoreSource
from k3mesh.remote.report import Failure
from tests.scripted.test_cut_connections import THREE, VOLUMES, cuts, restoring
from tests.scripted.world import World, job_of
from tests.unit.layouts import REMOVED, edited
from tests.unit.made_up_facts import SERVER_PASSWORD, certificate
from tests.unit.made_up_snapshots import RECORD, bootstrap, sealed, snapshot_file, value

ALL = "servers agents revoke"
SERVERS = ("server-1", "server-2", "server-3")


def rotated(job, number=1):
    tokens = {"server_password": f"server-{number}", "agent_password": f"agent-{number}"}
    tokens |= {"client_ca_seed": f"seed-{number}", "former_passwords": tuple(job.tokens.server_passwords)}
    return job.model_copy(update={"tokens": job.tokens.model_copy(update=tokens)})


JOB = rotated(job_of(THREE))


def assert_rotated(world, job=JOB):
    record, tokens = world.cluster.record, job.tokens
    assert (record["server"], record["node"]) == (tokens.server_password, tokens.agent_password)
    if tokens.client_ca_seed:
        assert client_ca.signs(record["client_ca"], tokens.client_ca_seed)
        assert client_ca.is_alone(record["client_ca"])
    for host in (world.hosts[name] for name in job.online("server", "agent")):
        assert host.running
        assert host.started_with["client_ca"] == record["client_ca"]
        assert host.started_with["server"] == record["server" if host.role == "server" else "node"]
        assert not host.passwords_are_newer


@pytest.fixture
def three(built):
    world = built(THREE)
    world.cluster.volumes = VOLUMES
    return world


def test_it_snapshots_first_and_restarts_each_node_twice(three):
    three.keeps_quorum = True
    three.up(JOB, ALL)
    assert_rotated(three)
    verbs = [verb for _, verb in three.calls]
    assert verbs.index("snapshots.save") < verbs.index("rotation.store_tokens")
    three.up(JOB, ALL)
    assert [three.hosts[name].starts for name in (*SERVERS, "agent-1")] == [3] * 4


def test_it_resumes_after_any_cut_and_a_reboot(three, enter):
    three.keeps_quorum = True
    for world, chance in cuts(three, enter, lambda world: world.up(JOB, ALL), share=0.1):
        world.wait(10)
        world.keeps_quorum = False
        world.hosts[chance.choice(SERVERS)].power_cycle()
        world.wait(10)
        job = rotated(JOB, 2) if chance.random() < 0.3 else JOB
        world.up(job, ALL)
        assert_rotated(world, job)


def test_every_server_gets_the_token_at_once(three):
    rebooted = []

    def reboot_the_last(number, done):
        if done and three.calls[number] == ("server-1", "control.confirm"):
            three.on_call = None
            (probe := three.copy().hosts["server-3"]).power_cycle()
            rebooted.append(not probe.crashing and not probe.passwords_are_newer)

    three.on_call = reboot_the_last
    three.up(JOB, "servers")
    assert rebooted == [True]


@pytest.mark.parametrize("edit", [{"offline": ["server-3"]}, {"pools.server.hosts.server-3": REMOVED}])
def test_it_waits_for_a_server_that_could_not_follow(three, edit):
    with pytest.raises(Failure, match="server-3 could not follow"):
        three.up(rotated(job_of(edited(THREE, edit))), ALL)
    assert three.cluster.record == RECORD


def test_a_dead_server_is_removed_first(three):
    three.hosts["server-3"].powered = False
    three.up(job := rotated(job_of(edited(THREE, {"pools.server.hosts.server-3": REMOVED}))), ALL)
    assert_rotated(three, job)


def test_an_agent_that_was_offline_catches_up(three):
    three.hosts["agent-1"].powered = False
    three.up(rotated(job_of(THREE | {"offline": ["agent-1"]})), ALL)
    three.hosts["agent-1"].powered = True
    three.up(JOB, "agents")
    assert_rotated(three)


def test_an_older_snapshot_brings_back_no_old_credential(three, enter, tmp_path):
    three.snapshot, snapshot = three.copy().cluster, snapshot_file(tmp_path / "snapshot")
    three.up(JOB, ALL)
    for world, _ in cuts(three, enter, restoring(JOB, snapshot), share=0.05):
        restoring(JOB, snapshot)(world)
        assert_rotated(world)


def test_another_clusters_snapshot_is_refused_before_any_host_is_asked(three, tmp_path):
    snapshot = snapshot_file(tmp_path / "snapshot", bootstrap(sealed(authority=certificate())))
    with pytest.raises(Failure, match="is another cluster's, with the same token but another CA"):
        restore.prepare(job_of(THREE), None, snapshot)
    assert three.calls == []


def from_snapshot(job, snapshot, **more):
    source = RestoreSource(**more, snapshot=str(snapshot), secrets=RestoreSecrets(server_passwords=(SERVER_PASSWORD,)))
    tokens = job.tokens.model_copy(update={"ca_hash": ""})
    return PHASES["found"].run(BootstrapJob(access=job.access, k3s=job.k3s, tokens=tokens, restore=source))


def test_a_new_stack_is_built_from_a_snapshot_under_tokens_of_its_own(three, enter, tmp_path):
    renamed = {"pools.server.hosts": {f"server-{n}": f"192.0.2.2{n}" for n in (2, 4, 5)}}
    job, snapshot, start = rotated(job_of(edited(THREE, renamed))), snapshot_file(tmp_path / "snapshot"), World()
    job = job.model_copy(update={"tokens": job.tokens.model_copy(update={"client_ca_seed": None})})
    start.snapshot = three.copy().cluster
    enter(start).up(job, "connect balance")

    for world, _ in cuts(start, enter, lambda _: from_snapshot(job, snapshot), least=20):
        assert from_snapshot(job, snapshot).ca_hash == job.tokens.ca_hash
        world.up(job, ALL)
        assert set(world.cluster.nodes) == set(job.k3s.nodes)
        assert_rotated(world, job)


def test_a_snapshot_with_hetzners_volumes_needs_the_word_that_the_original_is_gone(three, enter, tmp_path):
    driver = value("/registry/csidrivers/csi.hetzner.cloud", b"driver")
    job, snapshot = job_of(THREE), snapshot_file(tmp_path / "snapshot", bootstrap(sealed()), driver)
    (world := World()).snapshot = three.copy().cluster
    enter(world).up(job, "connect balance")
    with pytest.raises(Failure, match="would detach the original's volumes"):
        from_snapshot(job, snapshot)
    assert not world.with_quorum()
    assert from_snapshot(job, snapshot, takes_volumes=True).restored


def test_restore_from_leaves_an_existing_cluster_alone(three, tmp_path):
    with pytest.raises(Failure, match="counts only for a new cluster"):
        from_snapshot(job_of(THREE), snapshot_file(tmp_path / "snapshot"))
    assert set(three.cluster.nodes) == {*SERVERS, "agent-1"}
