"""What the manual says of hardening and of LoadBalancer Services, on stacks/Pulumi.single.yaml."""

import json

import pytest
import yaml

from tests.docs.test_examples import blocks
from tests.lab.shell import CHECKOUT
from tests.lab.wait import until
from tests.scenarios import web
from tests.scenarios.deployment import pod

pytestmark = [pytest.mark.lab, pytest.mark.full]

OWN, ANNOUNCED = "192.0.2.21", "192.0.2.77"


def answers(site, url):
    return site.lab.run("curl", "-fsS", "-m", "2", f"{url}/etc/hostname", check=False).stdout == "app\n"


def test_the_hardening_recipe_restricts_pods_and_keeps_an_audit_log(site):
    (recipe,) = (block for block in blocks("yaml", [CHECKOUT / "docs/setup.md"]) if "protect-kernel" in block)
    site.lab.use_stack("single")
    site.set(**yaml.safe_load(recipe), forward={"app": {"port": 8081, "targetPort": 30081}}, serviceLb=True)
    site.up()
    refused = site.lab.run("kubectl", "apply", "-f", "-", input=json.dumps(pod("app")), check=False)
    assert 'violates PodSecurity "restricted' in refused.stderr
    site.lab.sh("node-1", "grep -q 'violates PodSecurity' /var/lib/rancher/k3s/server/logs/audit.log")


def test_a_load_balancer_service_answers_through_a_forward_and_through_service_lb(site):
    site.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=privileged")
    site.apply(pod("app"), web.service("app", {"port": 8080, "nodePort": 30081}, type="LoadBalancer"))
    for port in (8081, 8080):
        until(lambda port=port: answers(site, f"http://{OWN}:{port}"), 90, f"port {port}")


def test_an_address_of_its_own_passes_the_host_firewall(site):
    """MetalLB's controller writes the address into the status, and its speaker draws the traffic to a node."""
    service = web.service("own", {"port": 80, "targetPort": 8080}, type="LoadBalancer", selector={"app": "app"})
    service["spec"]["loadBalancerClass"] = "example.com/announced"
    site.apply(service)
    status = json.dumps({"status": {"loadBalancer": {"ingress": [{"ip": ANNOUNCED}]}}})
    site.kubectl("patch", "service", "own", "--subresource=status", "--type=merge", "-p", status)
    site.lab.router_sh(f"ip route replace {ANNOUNCED} via {OWN}")
    until(lambda: answers(site, f"http://{ANNOUNCED}"), 60, "the announced address")
