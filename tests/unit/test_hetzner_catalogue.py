"""Types and images against the catalogue of Hetzner's double, and Hetzner's refusals in the stack file's terms."""

import pytest

from k3mesh.plan import plan_settings
from k3mesh.plan.credentials import HetznerApi
from k3mesh.remote.hetzner.api import HetznerClient
from k3mesh.remote.hetzner.catalogue import check_catalogue
from k3mesh.remote.report import Failure
from k3mesh.resources.hetzner.advice import advice
from k3mesh.spec import Refusal
from tests.lab.hetzner import serve_on_loopback
from tests.lab.hetzner.testing import client_of, create_server
from tests.unit.layouts import HETZNER, edited


@pytest.fixture
def api():
    with serve_on_loopback() as api:
        yield api


def reader(api):
    return HetznerClient(HetznerApi(token=api.add_token(read_only=True), endpoint=api.url), 10)


def planned(**web):
    return plan_settings(edited(HETZNER, {f"pools.web.{key}": value for key, value in web.items()})).hetzner


def problems(api, **web):
    return [str(problem) for problem in check_catalogue(planned(**web), reader(api))]


@pytest.mark.parametrize("image", ["rocky-8", "alma-8", "centos-7", "fedora-42", "ubuntu-20.04", "debian-11"])
def test_an_unsupported_system_is_refused_without_the_api(image):
    with pytest.raises(Refusal, match=rf"1 problem:\n  - pools.web.image: {image} is not supported. Use Debian 12\+"):
        planned(image=image)
    assert "web-1" not in planned(image=image, count=0).vms


@pytest.mark.parametrize("image", ["alma-9", "alma-10", "rocky-10", "centos-stream-10"])
def test_the_rhel_family_is_known_by_hetzners_names(image):
    assert planned(image=image).vms["web-1"].image == image


@pytest.mark.parametrize(
    "web",
    [
        {},
        {"type": "cax21", "image": "debian-13"},
        {"type": "cpx21", "location": "ash", "image": "ubuntu-22.04"},
        {"image": "docker-ce"},
        {"image": "rocky-9"},
        {"type": "cx22", "count": 0},
    ],
)
def test_what_can_be_had_passes_in_two_requests(api, web):
    assert (problems(api, **web), api.count()) == ([], 2)


@pytest.mark.parametrize(
    ("web", "words"),
    [
        ({"type": "cx22"}, ["type: Hetzner has no cx22 in fsn1", "no type of that name", "fsn1: cpx12 (2 GB, x86)"]),
        ({"location": "ash"}, ["type: ", "not sold there", "ash: cpx21 (4 GB", "in stock in fsn1, nbg1, hel1, sin."]),
        ({"type": "cpx21"}, ["type: ", "retired there on 2025-12-31", "cpx21 is in stock in ash, hil."]),
        (
            {"image": "debian-99"},
            ["image: debian-99 is not among", "debian-12, debian-13, rocky-9, ubuntu-22.04, ubuntu-24.04."],
        ),
        ({"image": "docker-ce", "type": "cax21"}, ["image: docker-ce is only for x86, and cax21 is arm"]),
        ({"image": "302", "type": "cax21"}, ["image: 302 is only for x86"]),
        ({"image": "303"}, ["image: 303 is fedora 42, and k3mesh needs Debian 12+"]),
        ({"image": "999"}, ["image: 999 is not among"]),
    ],
)
def test_what_cannot_be_had_is_named_with_what_can(api, web, words):
    (problem,) = problems(api, **web)
    assert problem.startswith(f"pools.web.{words[0]}")
    assert [word for word in words if word not in problem] == []


def test_a_snapshot_of_an_unknown_system_passes(api):
    assert problems(api, image="302") == []


def test_stock_is_by_location(api):
    api.sell_out("cpx32", "nbg1")
    assert problems(api, type="cpx32") == []
    (problem,) = problems(api, type="cpx32", location="nbg1")
    assert "Change pools.web.type or location. It is sold out there" in problem


def test_what_is_deprecated_passes_until_its_last_day(api):
    api.retire("cpx32", "fsn1", in_days=1)
    api.deprecate_image("debian-12", days=80)
    assert problems(api, type="cpx32", image="debian-12") == []
    api.retire("cpx32", "fsn1")
    api.deprecate_image("debian-12", days=100)
    retired, withdrawn = problems(api, type="cpx32", image="debian-12")
    assert "retired there" in retired
    assert "debian-12 was withdrawn on" in withdrawn
    assert "Use one of: debian-13," in withdrawn


def test_the_clusters_own_vms_are_never_refused(api, monkeypatch):
    monkeypatch.setattr("k3mesh.remote.hetzner.api._PER_PAGE", 2)
    client = client_of(api.url, api.token)
    for name, cluster in (("web-1", "prod"), ("web-2", "prod"), ("web-3", "prod"), ("web-4", "other")):
        create_server(client, f"prod-{name}", server_type="cpx32", labels={"k3mesh.io/cluster": cluster})
    api.sell_out("cpx32", "fsn1")
    api.deprecate_image("debian-12", days=100)
    for count in (1, 3):
        assert problems(api, type="cpx32", image="debian-12", count=count) == []
    no_type, no_image = problems(api, type="cpx32", image="debian-12", count=4)
    assert "for prod-web-4. The pool's VMs keep their type, so lower pools.web.count" in no_type
    assert no_image.startswith("pools.web.image")


@pytest.mark.parametrize("path", ["/server_types", "/images", "/servers"])
def test_no_answer_is_a_failure_and_not_a_verdict(api, path):
    api.inject(503, path=path)
    with pytest.raises(Failure, match="answered 503"):
        problems(api, type="cx22")


def test_the_remaining_requests_are_read_even_when_there_are_none(api):
    api.set_budget(500)
    assert 499 <= reader(api).remaining_requests() < 530
    api.set_budget(-30)
    assert reader(api).remaining_requests() == 0


@pytest.mark.parametrize(
    ("error", "node", "words"),
    [
        ("server limit exceeded (resource_limit_exceeded, d1798f)", "web-1", "lower pools.web.count, even to 0"),
        ("Primary IP limit exceeded (resource_limit_exceeded)", "server-3", "lower pools.server.count. Then"),
        ("floating IP limit exceeded (resource_limit_exceeded)", None, "no more of these. Ask for more under Limits"),
        ("limit of 3600 requests per hour reached (rate_limit_exceeded)", "web-1", "Wait ten minutes"),
    ],
)
def test_a_limit_is_explained(error, node, words):
    assert words in advice(error, planned().vms.get(node))
