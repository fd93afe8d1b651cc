"""The `rancher` and `hetznerVolumes` settings: as written, as refused, and as values for the charts."""

import pytest

from k3mesh.plan import plan_settings
from k3mesh.plan.charts.certificates import read_certificate
from k3mesh.plan.hetzner.volumes import LABEL
from k3mesh.render.hetzner.volumes import volume_values
from k3mesh.render.rancher import rancher_values
from k3mesh.spec import Refusal
from tests.lab.hetzner.catalogue import SIZES
from tests.unit.layouts import HETZNER, REMOVED, SEGMENT, edited, hosts, problems_of
from tests.unit.pki import issue

HOSTNAME = "rancher.example.com"
RANCHER = HETZNER | {"rancher": {"hostname": HOSTNAME}}
VOLUMES = edited(HETZNER, {"hetznerVolumes": "yes", "pools.far": hosts("agent", far_1="198.51.100.20")})
LETS_ENCRYPT = {"rancher.tls": "Let's Encrypt", "rancher.lets_encrypt": {"email": "ops@example.com"}}
TAINTED = {"pools.server.taints": "etcd:NoExecute", "pools.web.taints": "gpu=yes:NoSchedule"}
LARGE = {"pools.server.type": "cpx42", "pools.web.type": "cpx42"}
ROOT_CA = issue("root")
INTERMEDIATE = issue("intermediate", ROOT_CA)
LEAF = issue("*.example.com", INTERMEDIATE)


def planned(changes):
    return plan_settings(edited(RANCHER, changes))


def values(changes, private_ca=False):
    return rancher_values(planned(changes).rancher, private_ca=private_ca)


@pytest.mark.parametrize("written", [HOSTNAME, "https://Rancher.Example.com/", {"Hostname": f" {HOSTNAME}."}])
def test_the_hostname_is_read_as_people_write_it(written):
    assert planned({"rancher": written}).rancher.url == f"https://{HOSTNAME}"


@pytest.mark.parametrize("written", [False, "off", None])
def test_rancher_can_be_switched_off(written):
    assert planned({"rancher": written}).rancher is None


@pytest.mark.parametrize(
    ("changes", "path", "fix"),
    [
        ({"rancher": True}, "rancher", "needs a hostname"),
        ({"rancher": "203.0.113.5"}, "rancher.hostname", "not a DNS name"),
        ({"rancher": {"tls": "rancher"}}, "rancher.hostname", "is missing"),
        ({"rancher.tls": "letsencript"}, "rancher.tls", "Did you mean letsEncrypt?"),
        ({"rancher.tls": "letsEncrypt"}, "rancher.letsEncrypt", "email: ops@example.com"),
        (LETS_ENCRYPT | {"rancher.tls": "rancher"}, "rancher.letsEncrypt", "Set tls: letsEncrypt"),
        (LETS_ENCRYPT | {"rancher.lets_encrypt": {"email": "a@b.c: d"}}, "rancher.letsEncrypt.email", "one address"),
        ({"rancher.password": "hunter2"}, "rancher.password", "secrets never go inside"),
        ({"rancher.version": 2.15}, "rancher.version", "Pin one in full"),
        ({"rancher.version": "2.9.1"}, "rancher.version", "2.15.3"),
        ({"version": "v1.37.2+k3s1"}, "version", "Use a v1.36 release"),
        ({"rancher.version": "v2.14.3"}, "version", "first upgrade Rancher, a minor release at a time, to 2.15.3"),
        ({"rancher.values.bootstrapPassword": "x"}, "rancher.values.bootstrapPassword", "rancherPassword"),
        ({"rancher.values.ingress.tls.source": "secret"}, "rancher.values.ingress.tls", "Set rancher.tls"),
        ({"rancher.values": {"auditLog.level": 1}}, "rancher.values.auditLog.level", "Nest it"),
        ({"ingress": False}, "rancher", "Set ingress: traefik"),
        ({"ingress": "own"}, "rancher.ingressClass", "is missing"),
        ({"rancher.ingressClass": "nginx"}, "rancher.ingressClass", "ingress: own"),
        ({"adminCidrs": "198.51.100.7", "applyOverSsh": True}, "rancher", "applyOverSsh: false"),
    ],
)
def test_a_mistake_is_refused_alone_with_its_fix(changes, path, fix):
    problems = problems_of(edited(RANCHER, changes))
    assert list(problems) == [path]
    assert fix in problems[path]


def test_a_k3s_that_rancher_no_longer_supports_is_a_warning_with_a_release_that_does():
    assert "rancher.version: 2.14.3" in planned({"version": "v1.33.13+k3s1"}).warnings[-1]
    assert planned(LARGE).warnings == []


def test_nodes_far_below_ranchers_memory_are_a_warning():
    (warning,) = planned({"pools.web.type": "cpx12"}).warnings
    assert "16 GB" in warning
    assert "pools.server.type cpx22 has 4 GB, pools.web.type cpx12 has 2 GB." in warning
    assert planned({"pools.server.taints": "etcd:NoExecute", "pools.web.type": "cpx42"}).warnings == []
    assert planned({"pools.server.type": "cpx32", "pools.web.count": 0}).warnings == []
    assert planned({"rancher": False}).warnings == []


@pytest.mark.parametrize(("name", "size"), SIZES.items())
def test_the_warning_knows_the_memory_of_every_type(name, size):
    warnings = planned(LARGE | {"pools.web.type": name}).warnings
    assert [f"{name} has {size[1]} GB" in warning for warning in warnings] == ([True] if size[1] < 8 else [])


def test_replicas_follow_the_nodes_that_take_pods():
    assert values({})["replicas"] == 3
    assert values({"pools.server.taints": "etcd:NoExecute"})["replicas"] == 2
    assert values({"rancher.replicas": "5"})["replicas"] == 5


def test_each_source_of_certificates_gives_agents_something_to_trust():
    supplied = {"rancher.tls": "SECRET"}
    made = [values({}), values(LETS_ENCRYPT), values(supplied), values(supplied, private_ca=True)]
    assert [(one["ingress"]["tls"]["source"], one["agentTLSMode"], one["privateCA"]) for one in made] == [
        ("rancher", "strict", False),
        ("letsEncrypt", "system-store", False),
        ("secret", "system-store", False),
        ("secret", "strict", True),
    ]


def test_your_own_class_serves_the_ingress_and_the_challenge_and_your_values_are_merged():
    own = {"ingress": "own", "rancher.ingressClass": "nginx", "rancher.values.ingress.path": "/r"}
    made = values(LETS_ENCRYPT | own)
    assert (made["ingress"]["ingressClassName"], made["ingress"]["path"]) == ("nginx", "/r")
    assert made["letsEncrypt"] == {
        "email": "ops@example.com",
        "environment": "production",
        "ingress": {"class": "nginx"},
    }


def test_cert_manager_comes_only_where_it_is_needed_or_asked_for():
    assert planned({}).rancher.cert_manager
    assert not planned({"rancher.certManager": "no"}).rancher.cert_manager
    assert not planned({"rancher.tls": "supplied"}).rancher.cert_manager
    assert planned({"rancher.tls": "supplied", "rancher.certManager": True}).rancher.cert_manager


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\\n", " "])
def test_a_chain_is_read_however_it_was_pasted_and_put_in_order(line_break):
    pasted = (pem.replace("\n", line_break) for pem in (INTERMEDIATE.pem + LEAF.pem, LEAF.key, ROOT_CA.pem))
    served = read_certificate(HOSTNAME, *pasted)
    assert (served.chain, served.key, served.ca) == (LEAF.pem + INTERMEDIATE.pem, LEAF.key, ROOT_CA.pem)
    assert served.warnings == ()


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ((HOSTNAME, "./cert.pem", LEAF.key, None), "rancherCertificate: is not a PEM certificate"),
        ((HOSTNAME, LEAF.pem, LEAF.pem, None), "rancherKey: is not a PEM private key"),
        ((HOSTNAME, LEAF.pem, ROOT_CA.key, None), "rancherKey: is not the key of"),
        (("a.b.example.com", LEAF.pem, LEAF.key, None), "not a.b.example.com"),
        ((HOSTNAME, LEAF.pem, LEAF.key, ROOT_CA.pem), "rancherCa: did not sign"),
    ],
    ids=["path", "no key", "other key", "other name", "no intermediate"],
)
def test_a_certificate_that_cannot_work_is_refused(given, said):
    with pytest.raises(Refusal, match=said):
        read_certificate(*given)


def test_an_expired_or_self_signed_certificate_holds_no_change_up():
    old = issue(HOSTNAME, days=-1)
    expiry, trust = read_certificate(HOSTNAME, old.pem, old.key, None).warnings
    assert "valid only until" in expiry
    assert "self-signed" in trust


def test_the_driver_selects_hetzners_nodes_and_no_others():
    plan = plan_settings(VOLUMES)
    for part in ("controller", "node"):
        selector = volume_values(plan.volumes)[part]["nodeSelector"].items()
        chosen = {name for name, node in plan.k3s.nodes.items() if selector <= node.labels.items()}
        assert chosen == {"server-1", "server-2", "server-3", "web-1", "web-2"}
    assert not any(LABEL in node.labels for node in plan_settings(HETZNER).k3s.nodes.values())


def test_the_controller_bears_taints_only_if_it_must_and_there_is_one_default_class():
    usual = volume_values(plan_settings(edited(VOLUMES, {"pools.web.taints": "gpu:NoSchedule"})).volumes)
    other = volume_values(plan_settings(edited(VOLUMES, TAINTED | {"k3s.disable": "local-storage"})).volumes)
    assert usual["controller"]["tolerations"] == []
    assert [one["key"] for one in other["controller"]["tolerations"]] == ["etcd", "gpu"]
    assert [one["storageClasses"][0]["defaultStorageClass"] for one in (usual, other)] == [False, True]


@pytest.mark.parametrize(
    ("written", "fix"),
    [
        (SEGMENT | {"hetznerVolumes": True}, "needs a server or agent at Hetzner"),
        (edited(VOLUMES, TAINTED | {"pools.far": REMOVED}), "tolerates no taints"),
        (edited(VOLUMES, {"k3s.disable-helm-controller": True}), "Helm controller"),
    ],
)
def test_volumes_that_cannot_work_are_refused(written, fix):
    assert fix in problems_of(written)["hetznerVolumes"]
