"""Growing, shrinking, swapping and losing servers, under a client that keeps writing."""

import pytest

from tests.scenarios.deployment import cluster_of, hosts

pytestmark = [pytest.mark.lab, pytest.mark.full]

# What each phase of a swap prints once it is at work.
INSIDE_EACH_PHASE = (
    ("-preflight", "debian"),
    ("-connect", "installed"),
    ("-balance", "reload"),
    ("-servers-servers", "new-2: joining"),
    ("-agents-agents", "creating"),
    ("-agents-labels", "creating"),
    ("-retire", "leaving etcd"),
    ("-verify", "every pair"),
)


def servers(prefix, count, first_address):
    return hosts("server", *((f"{prefix}-{index + 1}", first_address + index) for index in range(count)))


def resize(site, count):
    with site.writing():
        with site.edit() as cluster:
            cluster["pools"]["server"] = servers("server", count, 21)
        site.up()
    expected = {f"server-{index + 1}" for index in range(count)}
    assert site.etcd_members("server-1") == site.node_names() == site.ready_nodes() == expected


def test_one_server_is_built(site):
    site.lab.use_stack(cluster_of("servers", lb=hosts("balancer", ("lb-1", 11)), server=servers("server", 1, 21)))
    site.up()
    assert site.etcd_members("server-1") == {"server-1"}


@pytest.mark.parametrize("count", [3, 5, 3], ids=["one-to-three", "three-to-five", "five-to-three"])
def test_the_pool_grows_and_shrinks_without_restarting_the_rest(site, count):
    before = site.process_starts("server-1", "lb-1")
    resize(site, count)
    assert site.process_starts("server-1", "lb-1") == before


def test_a_server_that_joins_etcd_but_never_gets_a_node_is_taken_out_by_the_revert(site):
    with site.writing():
        with site.edit() as cluster:
            cluster["pools"]["bad"] = hosts("server", ("bad-1", 29), k3s={"kubelet-arg": "no-such-flag=1"})
        assert "bad-1: k3s keeps exiting" in site.failing_up()
        assert "bad-1" in site.etcd_members("server-1") - site.node_names()
        with site.edit() as cluster:
            del cluster["pools"]["bad"]
        site.up()
    assert site.etcd_members("server-1") == site.node_names() == {"server-1", "server-2", "server-3"}


def test_a_server_whose_member_never_started_is_taken_out_by_the_revert(site):
    with site.writing():
        with site.edit() as cluster:
            cluster["pools"]["bad"] = hosts("server", ("bad-2", 28), k3s={"etcd-arg": "no-such-flag=1"})
        assert "bad-2: k3s keeps exiting" in site.failing_up()
        with site.edit() as cluster:
            del cluster["pools"]["bad"]
        assert "bad-2: never started" in site.up()
    assert site.etcd_members("server-1") == site.node_names() == {"server-1", "server-2", "server-3"}


def test_with_a_server_down_a_change_that_would_cost_quorum_is_refused(site):
    before = site.process_starts("server-2", "server-3")
    with site.writing():
        site.lab.kill("server-1")
        site.set(offline=["server-1"], k3s={"etcd-expose-metrics": True})
        assert "Restarting server-2 would cost etcd its quorum: of 3 servers, server-1" in site.failing_up()
        assert site.process_starts("server-2", "server-3") == before

        # The first comes back blank, and must join instead of bootstrapping.
        site.lab.wipe("server-1")
        with site.edit() as cluster:
            del cluster["offline"], cluster["k3s"]
            cluster["pools"]["server"]["hosts"]["server-1"]["generation"] = 1
        said = site.up()
    assert "bootstrapping" not in said
    assert site.etcd_members("server-1") == site.ready_nodes() == {"server-1", "server-2", "server-3"}


def test_the_whole_pool_is_swapped_though_up_is_killed_inside_every_phase(site):
    with site.writing():
        with site.edit() as cluster:
            cluster["pools"] = {"lb": cluster["pools"]["lb"], "new": servers("new", 3, 51)}
        for words in INSIDE_EACH_PHASE:
            site.interrupted_up(words)
        site.up()
    assert site.etcd_members("new-1") == site.node_names() == {"new-1", "new-2", "new-3"}
    for old in ("server-1", "server-2", "server-3"):
        site.lab.sh(old, "test ! -e /var/lib/rancher/k3s/server")


def test_three_servers_shrink_to_one(site):
    with site.writing():
        with site.edit() as cluster:
            cluster["pools"]["new"] = servers("new", 1, 51)
        site.up()
    assert site.etcd_members("new-1") == site.node_names() == {"new-1"}
