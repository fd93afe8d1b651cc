"""Rancher and Hetzner's CSI driver, as far as the API server and the Helm controller's jobs: no chart is installed."""

import base64

import pytest
import yaml

from tests.lab.wait import until
from tests.scenarios.deployment import cluster_of
from tests.unit.layouts import hosts, vms
from tests.unit.pki import issue

pytestmark = [pytest.mark.lab, pytest.mark.full]

HOSTNAME = "rancher.example.com"
STACK = cluster_of("addons", lb=vms("balancer", 1), server=vms("server", 1), far=hosts("agent", far_1="198.51.100.20"))


def by_name(site, *what):
    return {item["metadata"]["name"]: item for item in site.get(*what)["items"]}


def charts(site):
    return by_name(site, "-n", "kube-system", "helmcharts", "-l", "app.kubernetes.io/managed-by=k3mesh")


def revisions(site):
    return by_name(site, "-n", "cattle-system", "secrets", "-l", "owner=helm")


def secret(site, namespace, name, key):
    return base64.b64decode(site.get("-n", namespace, "secret", name)["data"][key]).decode()


def test_up_ends_once_the_charts_are_installed_in_order_and_no_secret_shows(site):
    site.lab.use_stack(STACK | {"rancher": {"hostname": HOSTNAME, "timeout": 90}, "hetznerVolumes": True})
    said = site.up()

    sent, jobs = charts(site), by_name(site, "-n", "kube-system", "jobs")
    assert set(sent) == {"cert-manager", "rancher", "hcloud-csi"}
    assert all(jobs[f"helm-install-{name}"]["status"]["succeeded"] for name in sent)
    before = jobs["helm-install-cert-manager"]["status"]["completionTime"]
    assert before <= sent["rancher"]["metadata"]["creationTimestamp"]

    values = yaml.safe_load(sent["hcloud-csi"]["spec"]["valuesContent"])
    for part in ("controller", "node"):
        selector = ",".join(map("=".join, values[part]["nodeSelector"].items()))
        assert set(by_name(site, "nodes", "-l", selector)) == {"server-1"}
    holder = values["controller"]["hcloudToken"]["existingSecret"]
    token = secret(site, "kube-system", holder["name"], holder["key"])

    outputs, (reference,) = site.outputs(), sent["rancher"]["spec"]["valuesSecrets"]
    mounted = secret(site, "kube-system", reference["name"], *reference["keys"])
    assert yaml.safe_load(mounted) == {"bootstrapPassword": outputs["rancherPassword"]}
    assert outputs["rancherUrl"] == f"https://{HOSTNAME}"
    visible = said + site.lab.run("pulumi", "stack", "export").stdout + str(sent)
    assert len(token) == 64
    for text in (token, outputs["rancherPassword"], mounted):
        assert text not in visible
        assert base64.b64encode(text.encode()).decode() not in visible
    site.assert_no_changes()


def test_a_failed_upgrade_uninstalls_nothing_and_the_next_up_tries_again(site):
    ((first, installed),) = revisions(site).items()
    site.kubectl("-n", "kube-system", "create", "configmap", "lab-helm", "--from-literal=rancher=fail")
    site.set(rancher={"hostname": HOSTNAME, "timeout": 90, "replicas": 1})

    said = site.failing_up()

    assert "rancher 2.15.3 could not be installed" in said
    assert "a hook failed" in said
    site.kubectl("-n", "kube-system", "delete", "configmap", "lab-helm")
    site.up()
    assert revisions(site)[first]["metadata"]["uid"] == installed["metadata"]["uid"]
    assert [one["metadata"]["labels"]["status"] for one in revisions(site).values()] == ["superseded", "deployed"]


def test_a_job_that_ends_well_having_done_nothing_is_run_again(site):
    site.kubectl("-n", "kube-system", "create", "configmap", "lab-helm", "--from-literal=rancher=skip")
    site.set(rancher={"hostname": HOSTNAME, "timeout": 90, "replicas": 2})
    assert "rancher: running its Helm job again" in site.up()
    assert len(revisions(site)) == 3


def test_a_supplied_certificate_takes_cert_managers_place(site):
    served = issue(HOSTNAME, authority := issue("authority"))
    for key, pem in {"rancherCertificate": served.pem, "rancherKey": served.key, "rancherCa": authority.pem}.items():
        site.set_secret(key, pem)
    site.set(rancher={"hostname": HOSTNAME, "timeout": 90, "tls": "supplied"})
    site.up()

    sent = charts(site)
    name = yaml.safe_load(sent["rancher"]["spec"]["valuesContent"])["ingress"]["tls"]["secretName"]
    assert set(sent) == {"rancher", "hcloud-csi"}
    assert secret(site, "cattle-system", name, "tls.key") == served.key
    assert secret(site, "cattle-system", "tls-ca", "cacerts.pem") == authority.pem


def test_removing_the_settings_uninstalls_and_takes_the_token_out(site):
    site.set(rancher=None, hetznerVolumes=None)
    site.up()

    until(lambda: not revisions(site), 30, "Rancher's release to go")
    assert not charts(site)
    assert not by_name(site, "secrets", "-A", "-l", "app.kubernetes.io/managed-by=k3mesh")
    assert not by_name(site, "nodes", "-l", "instance.hetzner.cloud/provided-by")
    assert "rancherPassword" not in site.outputs()
