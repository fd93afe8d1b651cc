"""Rancher and the CSI driver under the mocks: order, options and secrets."""

import base64

import pulumi
import pytest

from k3mesh.testing import HCLOUD_TOKEN
from tests.mocks.engine import up
from tests.unit.layouts import HETZNER, SEGMENT
from tests.unit.pki import issue

HOSTNAME = "rancher.example.com"
BOTH = HETZNER | {"rancher": HOSTNAME, "hetznerVolumes": True}
SUPPLIED = SEGMENT | {"rancher": {"hostname": HOSTNAME, "tls": "supplied"}}
CHARTS = ("k3mesh-rancher-cert-manager", "k3mesh-rancher", "k3mesh-volumes")
LEAF = issue(HOSTNAME, AUTHORITY := issue("authority"))
PEMS = {"rancher_certificate": LEAF.pem, "rancher_key": LEAF.key, "rancher_ca": AUTHORITY.pem}


@pytest.fixture(scope="module")
def both():
    return up(BOTH)


def assert_hidden(made, *texts):
    visible = str([resource.visible_inputs for resource in made.resources])
    for text in texts:
        assert text not in visible
        assert base64.b64encode(text.encode()).decode() not in visible


def test_rancher_follows_cert_managers_outcome_and_the_ingress_and_nothing_else_waits_for_it(both):
    before = both.waits_for(both.resource("k3mesh-rancher-chart"))
    assert {"k3mesh-rancher-cert-manager-install", "k3mesh-ingress-answer", "k3mesh-rancher-claim"} <= before
    for name in ("k3mesh-addons", "k3mesh-volumes-install"):
        assert not [other for other in both.waits_for(both.resource(name)) if "rancher" in other]


@pytest.mark.parametrize("prefix", CHARTS)
def test_a_chart_never_reinstalls_goes_with_the_cluster_and_is_awaited_by_its_revision(both, prefix):
    chart, wait = both.resource(f"{prefix}-chart"), both.resource(f"{prefix}-install")
    assert chart.inputs["spec"]["failurePolicy"] == "abort"
    assert chart.request.deletedWith == both.resource("k3mesh").urn
    assert chart.name in both.waits_for(wait)
    assert wait.request.deleteBeforeReplace
    name = both.resource(f"{prefix}-values").inputs["metadata"]["name"]
    assert chart.inputs["spec"]["valuesSecrets"][0]["name"] == wait.job["revision"] == name


def test_an_edit_changes_the_revision_of_its_own_chart_and_keeps_the_password(both):
    after = up(BOTH | {"rancher": {"hostname": HOSTNAME, "replicas": 1}}, {"hcloud_token": "n" * 64})
    revisions = [[made.resource(f"{prefix}-install").job["revision"] for made in (both, after)] for prefix in CHARTS]
    assert [old != new for old, new in revisions] == [False, True, True]
    assert after.outputs["rancherPassword"] == both.outputs["rancherPassword"]


def test_the_password_and_the_token_are_secret_and_in_no_helm_chart(both, hetzner):
    password = both.outputs["rancherPassword"]
    assert both.outputs["rancherUrl"] == f"https://{HOSTNAME}"
    assert both.secret_outputs - hetzner.secret_outputs == {"rancherPassword"}
    assert "rancherUrl" not in hetzner.outputs
    values = both.resource("k3mesh-rancher-values").inputs["data"]["values.yaml"]
    assert password in base64.b64decode(values).decode()
    assert_hidden(both, password, HCLOUD_TOKEN, values)
    assert password not in str(both.resource("k3mesh-rancher-chart").inputs)


def test_a_supplied_certificate_is_secret_and_needs_no_cert_manager():
    made = up(SUPPLIED, PEMS)
    assert not [name for name in made.registered if "cert-manager" in name]
    assert {"k3mesh-rancher-certificate", "k3mesh-rancher-ca"} <= made.waits_for(made.resource("k3mesh-rancher-chart"))
    assert_hidden(made, LEAF.key)


@pytest.mark.parametrize(
    ("key", "said"), [(None, "is missing"), (AUTHORITY.key, "is not the key")], ids=["none", "other"]
)
def test_a_preview_refuses_a_certificate_without_its_key(key, said):
    with pytest.raises(pulumi.RunError, match=f"rancherKey: {said}"):
        up(SUPPLIED, PEMS | {"rancher_key": key}, preview=True)
