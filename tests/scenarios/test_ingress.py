"""A cluster from the first release gains its ingress, which then lives through every kind of change."""

import json

import pytest

from tests.lab.shell import CHECKOUT, call
from tests.lab.wait import until
from tests.scenarios import web
from tests.scenarios.deployment import UP, cluster_of, hosts

pytestmark = [pytest.mark.lab, pytest.mark.full]

FIRST_RELEASE = "9e6f696"
VIP = "192.0.2.100"
CORE = ("lb-1", "lb-2", "server-1")
THEIR_CONFIG = {
    "apiVersion": "helm.cattle.io/v1",
    "kind": "HelmChartConfig",
    "metadata": {"name": "traefik", "namespace": "kube-system"},
    "spec": {"valuesContent": "priorityClassName: system-node-critical"},
}


def traefik_nodes(site):
    pods = site.get("pods", "-n", "kube-system", "-l", "app.kubernetes.io/name=traefik")["items"]
    return {pod["spec"]["nodeName"] for pod in pods}


def app_identities(site):
    return {item["metadata"]["uid"] for item in site.get("deployments,ingresses")["items"]}


def test_the_first_release_builds_a_cluster_whose_apps_do_not_answer_at_the_floating_address(site):
    pools = {"lb": hosts("balancer", ("lb-1", 11), ("lb-2", 12)), "server": hosts("server", ("server-1", 21))}
    site.lab.use_stack(cluster_of("ingress", **pools))
    unpack = f'git -C "$0" archive {FIRST_RELEASE} components | tar -x -C "$1"'
    call("sh", "-c", unpack, CHECKOUT, site.lab.folder)
    site.pulumi(*UP, env={"PYTHONPATH": str(site.lab.folder / "components")})
    web.run_mirror(site, "server-1")
    web.wait_until_it_answers(site, "192.0.2.21", web.MIRROR)
    assert not site.is_open(None, VIP, 80)


def test_the_upgrade_stops_before_it_would_drop_a_service_or_overwrite_a_config(site):
    site.apply(THEIR_CONFIG, web.service("theirs", {"port": 8099}, type="LoadBalancer"))
    until(lambda: "svclb-theirs" in site.kubectl("get", "daemonsets", "-A"), 60, "ServiceLB to serve it")
    before = site.process_starts(*CORE)

    said = site.failing_up()

    assert "ServiceLB is about to be turned off, but it serves default/theirs" in said
    assert "Traefik has a HelmChartConfig of yours" in said
    assert site.process_starts(*CORE) == before
    web.wait_until_it_answers(site, "192.0.2.21", web.MIRROR)
    site.lab.run("sh", "-c", said.partition("hand it over: ")[2].splitlines()[0])
    site.set(serviceLb=False)


def test_the_upgrade_keeps_the_cluster_and_moves_its_apps_to_the_floating_address(site):
    before, identity = site.outputs(), site.identity()
    site.up()
    assert (site.outputs(), site.identity()) == (before, identity)
    assert web.MIRROR in web.fetch(site, f"https://{VIP}", web.MIRROR)
    assert not site.is_open(None, "192.0.2.21", 80)
    assert "finalizers" not in site.get("service", "traefik", "-n", "kube-system")["metadata"]
    assert "svclb" not in site.kubectl("get", "daemonsets", "-A")


def test_the_ingress_moves_to_the_first_agents_and_costs_no_request(site):
    web.use_the_app_example(site)
    with web.visited(site, VIP):
        with site.edit() as cluster:
            cluster["pools"]["web"] = hosts("agent", ("web-1", 31), ("web-2", 32))
        site.up()
    assert traefik_nodes(site) == {"web-1", "web-2"}
    assert web.fetch(site, f"http://{VIP}", web.HELLO) == "hello\n"


def test_silent_sessions_outlive_the_reload_for_a_further_port(site):
    site.apply(web.service("direct", {"port": 8080, "nodePort": 30800}, type="NodePort", selector={"app": "mirror"}))
    with web.silent_sessions(site, VIP):
        site.set(forward={"direct": {"port": 8000, "targetPort": 30800, "allowCidrs": "203.0.113.0/24"}})
        assert "reload k3mesh-haproxy" in site.up()
    assert "Host: direct" in until(lambda: web.fetch(site, f"http://{VIP}:8000", "direct"), 30, "the further port")
    site.lab.add_host("stranger", ["198.51.100.77"])
    assert [port for port in (80, 8000) if site.is_open("stranger", VIP, port)] == [80]


def test_a_node_is_swapped_and_traefik_rolled_with_no_request_lost_and_no_app_replaced(site):
    before = app_identities(site)
    with web.visited(site, VIP):
        with site.edit() as cluster:
            cluster["pools"]["web"] = hosts("agent", ("web-2", 32), ("web-3", 33))
            cluster["ingress"] = {"values": {"additionalArguments": ["--log.level=INFO"]}}
        site.up()
        site.lab.run("k3mesh", "reboot", "web-2")
    assert traefik_nodes(site) == {"web-2", "web-3"}
    assert app_identities(site) == before
    site.assert_no_changes()


def test_an_ingress_on_other_ports_than_the_balancers_forward_to_fails_up_with_the_fix(site):
    """The report in which Rancher was installed and nothing answered on 80 or 443."""
    site.apply(*web.own_controller("server-1"))
    site.set(ingress="own", forward=None)
    said = site.failing_up()
    assert site.is_open("lb-1", site.outputs()["nodes"]["web-2"]["meshAddress"], 30080)
    assert site.lab.run("curl", "-s", f"http://{VIP}", check=False).returncode != 0
    assert "The balancers forward to ports 80 and 443 of web-2, web-3, without PROXY protocol" in said
    assert "default/own has 80 on 30080" in said

    site.set(ingress={"controller": "own", "httpPort": 30080, "httpsPort": 30443})
    site.up()
    assert site.lab.run("curl", "-sk", f"https://{VIP}").stdout.startswith("404")
    assert traefik_nodes(site) == set()


def test_a_new_address_and_a_rebuilt_server_would_replace_no_kubernetes_resource(site):
    site.set(endpoint={"vip": "192.0.2.101/24"})
    with site.edit() as cluster:
        cluster["pools"]["server"]["hosts"]["server-1"]["generation"] = 1
    steps = json.loads(site.lab.run("pulumi", "preview", "--json").stdout)["steps"]
    assert {step["op"] for step in steps if "kubernetes" in step["urn"]} <= {"same", "update"}
    assert any("replace" in step["op"] for step in steps)


def test_destroy_works_with_the_api_down(site):
    for host in CORE:
        site.lab.kill(host)
    assert "kubernetes:apps/v1:Deployment hello deleted" in site.destroy()
    site.lab.sh("web-2", "test ! -e /var/lib/k3mesh")
