"""One cluster through the shapes on a shared segment, each by an edit."""

import pytest

from tests.lab.wait import until
from tests.scenarios import web
from tests.scenarios.deployment import hosts

pytestmark = [pytest.mark.lab, pytest.mark.full]

OWN, VIP = "192.0.2.21", "192.0.2.100"
NODES = ("node-1", "node-2", "node-3")


def balancing(site, *names):
    return [name for name in names if site.lab.sh(name, "pgrep -x haproxy", check=False).returncode == 0]


def test_one_machine_is_a_cluster(site):
    site.lab.use_stack("single")
    site.up()
    web.run_mirror(site, "node-1", probed=False)
    assert site.outputs()["joinAddress"] == f"https://{OWN}:6443"
    assert web.client_seen(site, OWN) == {web.OPERATOR}
    site.lab.add_host("stranger", "198.51.100.9")
    assert [port for port in (22, 80, 443, 6443, 62936) if site.is_open("stranger", OWN, port)] == [22, 80, 443]
    assert "X-Real-Ip" in site.kubectl("exec", "mirror", "--", "wget", "-qO-", "--header", f"Host: {web.MIRROR}", OWN)
    site.wait_until_healthy()
    site.assert_no_changes()


def test_it_grows_to_three_and_the_old_address_serves_until_they_have_joined(site):
    identity, old_kubeconfig = site.identity(), site.lab.folder / "old-kubeconfig"
    old_kubeconfig.write_text(site.outputs()["kubeconfig"])
    site.set(endpoint={"vip": f"{VIP}/24"}, pools={"node": hosts("server", *zip(NODES, (21, 22, 23), strict=True))})
    with web.visited(site, OWN):
        site.interrupted_up(["node-3", "is healthy"])
    site.up()
    assert (site.identity(), site.ready_nodes()) == (identity, set(NODES))
    assert web.client_seen(site, VIP) == {web.OPERATOR}
    assert not site.is_open(None, OWN, 80)
    assert site.kubectl(f"--kubeconfig={old_kubeconfig}", "get", "--raw", "/readyz") == "ok"
    site.wait_until_healthy()


def cut_off(site, name):
    """From the mesh alone. Returns what undoes it."""
    rule = "type filter hook input priority 0; udp dport 51820 drop; udp sport 51820 drop;"
    site.lab.sh(name, "nft -f -", input=f"table inet cut {{ chain cut {{ {rule} }}; }}")
    return lambda: site.lab.sh(name, "nft delete table inet cut")


def test_a_server_that_is_cut_off_from_the_mesh_gives_the_address_up(site):
    holder = site.holder(VIP, *NODES)
    reconnect = cut_off(site, holder)
    until(lambda: site.holder(VIP, *NODES) != holder, 90, "the address to move")
    assert site.patiently("get", "--raw", "/readyz") == "ok"
    reconnect()
    site.wait_until_healthy()


def test_the_balancers_move_onto_their_own_machines(site):
    with site.writing(), web.visited(site, VIP):
        with site.edit() as cluster:
            cluster["pools"]["lb"] = hosts("balancer", ("lb-1", 11), ("lb-2", 12))
        site.up()
    assert balancing(site, *NODES, "lb-1", "lb-2") == ["lb-1", "lb-2"]
    assert site.holder(VIP, *NODES, "lb-1", "lb-2").startswith("lb-")
    assert web.client_seen(site, VIP) == {web.OPERATOR}
    site.wait_until_healthy()


def test_and_back(site):
    with site.writing(), web.visited(site, VIP):
        with site.edit() as cluster:
            del cluster["pools"]["lb"]
        site.up()
    assert balancing(site, *NODES, "lb-1", "lb-2") == list(NODES)
    assert web.client_seen(site, VIP) == {web.OPERATOR}
    site.wait_until_healthy()
