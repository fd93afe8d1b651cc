"""The guards around the ingress, against hosts that answer from a table."""

import socket
import threading

import pytest

from k3mesh.lifecycle.addons import ingress_takeover, service_lb, traefik
from k3mesh.lifecycle.balancers import traffic
from k3mesh.lifecycle.balancers.status import Status
from k3mesh.node import system
from k3mesh.node.k3s import api
from k3mesh.node.network import web
from k3mesh.phases.jobs import ClusterJob, IngressTakeoverJob
from k3mesh.phases.procedure import PHASES
from k3mesh.plan import plan_settings
from k3mesh.plan.credentials import Tokens
from k3mesh.plan.roster import Entry, Roster
from k3mesh.remote.access import Access, Keyring
from k3mesh.remote.report import Failure
from k3mesh.render.k3s import k3s_service
from k3mesh.render.packaged import OURS, REVISION, TRAEFIK_CONFIG
from tests.unit.layouts import SEGMENT, edited

PLAN = plan_settings(SEGMENT)
KEYRING = Keyring(owner="", seed="", vm_key="")
ACCESS = Access(keyring=KEYRING, logins={name: member.login for name, member in PLAN.mesh.members.items()})
ROSTER = Roster(
    entries={name: Entry(member=one, public_key="", ssh_port=22) for name, one in PLAN.mesh.members.items()}
)


def answering(monkeypatch, answer):
    monkeypatch.setattr(ingress_takeover.Fleet, "call", lambda _, name, verb, **arguments: answer(verb, arguments))
    monkeypatch.setattr(ingress_takeover, "read_roster", lambda *_, **__: ROSTER)


def hand_over(*servers, chosen=False):
    servers = servers or ("server-1", "server-2", "server-3")
    access = ACCESS.narrowed(servers)
    return PHASES["handover"].run(
        IngressTakeoverJob(
            access=access,
            servers=servers,
            traefik_ports=(80, 443),
            ingress_chosen=chosen,
            service_lb=False,
            service_lb_chosen=False,
        )
    )


def test_an_api_that_is_down_does_not_block_the_run_that_would_repair_it(monkeypatch):
    asked = []
    answering(monkeypatch, lambda verb, arguments: asked.append(verb) or (0, "Connection refused"))
    assert hand_over().warnings == ()
    assert asked == [api.request] * 12


def labelled(name, labels, **parts):
    return {"metadata": {"namespace": "apps", "name": name, "labels": labels}, **parts}


SERVICE_LB = {
    "svccontroller.k3s.cattle.io/svcnamespace": "kube-system",
    "svccontroller.k3s.cattle.io/svcname": "traefik",
}
ON_443 = {"containers": [{"ports": [{"hostPort": 443}]}]}
ADDRESSED = {service_lb.TRAEFIK_SERVICE: {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.50"}]}}}}
PODS = "/api/v1/pods?fieldSelector=status.phase%3DRunning"
THEIR_POD = {PODS: {"items": [labelled("caddy", {}, spec=ON_443)]}}
AS_K3S_SHIPS_IT = ADDRESSED | {
    service_lb.DAEMON_SETS: {"items": [labelled("svclb", SERVICE_LB)]},
    PODS: {"items": [labelled("svclb", SERVICE_LB, spec=ON_443)]},
}


@pytest.mark.parametrize(
    ("objects", "chosen", "words"),
    [
        (AS_K3S_SHIPS_IT, False, None),
        (ADDRESSED, False, "has the address 192.0.2.50 from a load balancer of yours"),
        (ADDRESSED, True, None),
        (THEIR_POD, True, "would push apps/caddy off its host ports"),
        (THEIR_POD | {TRAEFIK_CONFIG: labelled("traefik", OURS)}, False, None),
    ],
)
def test_taking_traefik_over_costs_nobody_an_address_or_a_port(monkeypatch, objects, chosen, words):
    answering(monkeypatch, lambda _, asked: (200, objects[asked["path"]]) if asked["path"] in objects else (404, {}))
    if words:
        with pytest.raises(Failure, match=words):
            hand_over(chosen=chosen)
    else:
        assert hand_over(chosen=chosen).warnings == ()


@pytest.mark.parametrize(
    ("was_on", "servers", "refused"),
    [(True, ("server-1", "new"), True), (False, ("server-1", "new"), False), (True, ("server-1",), False)],
)
def test_servers_are_not_swapped_in_the_run_that_switches_servicelb(monkeypatch, was_on, servers, refused):
    config = k3s_service(plan_settings(edited(SEGMENT, {"serviceLb": was_on})).k3s, "server-2", {}, {}).files[0].content
    answering(monkeypatch, lambda verb, _: config if verb is system.read else (404, {}))
    if refused:
        with pytest.raises(Failure, match="turns ServiceLB off and replaces server-2, server-3"):
            hand_over(*servers)
    else:
        assert hand_over(*servers).warnings == ()


def cluster_job():
    tokens = Tokens(server_password="s", agent_password="a")
    return ClusterJob(access=ACCESS, mesh=PLAN.mesh, balancers=PLAN.balancers, k3s=PLAN.k3s, tokens=tokens)


@pytest.mark.parametrize(("seconds", "rises"), [(60, True), (0, False)])
def test_the_balancers_reload_once_a_new_traefik_has_risen_or_has_had_its_time(monkeypatch, seconds, rises):
    looks = []

    def status(*_):
        looks.append(rises and len(looks) > 1)
        return Status(backends={"https_ready": {"agent-1": True, "agent-2": looks[-1]}})

    def reload(*_):
        raise Failure(f"reloaded, risen: {looks[-1]}")

    monkeypatch.setattr(traffic, "_NEWCOMER_SECONDS", seconds)
    monkeypatch.setattr(traffic, "status", status)
    monkeypatch.setattr(traffic.balance, "configure", reload)
    with pytest.raises(Failure, match=f"reloaded, risen: {rises}"):
        traffic.shift(None, cluster_job(), ROSTER)


def test_the_last_node_that_serves_is_not_taken_out_before_its_successor_does(monkeypatch):
    up = {"server-1": True, "agent-1": False, "agent-2": False}
    monkeypatch.setattr(traffic, "_SUCCESSOR_SECONDS", 0)
    monkeypatch.setattr(traffic, "status", lambda *_: Status(backends={"https_ready": up}))
    with pytest.raises(Failure, match="only server-1 serves port 443, and not agent-1, agent-2"):
        traffic.shift(None, cluster_job(), ROSTER)


def test_only_our_own_running_traefik_is_waited_for_to_end(monkeypatch):
    def pod(node, phase="Running", annotations=(REVISION,)):
        metadata = {"annotations": dict.fromkeys(annotations, "")}
        return {"metadata": metadata, "spec": {"nodeName": node}, "status": {"phase": phase}}

    others = [pod("web-1", annotations=()), pod("web-1", "Pending"), pod("offline")]
    listings = [[pod("web-1"), *others], others]

    class Kube:
        def items(self, _):
            return listings.pop(0)

    traefik.await_removal(Kube(), ["web-1"])
    assert listings == []

    listings.append([*others, pod("web-1")])
    monkeypatch.setattr(traefik, "_RELEASE_SECONDS", 0)
    with pytest.raises(Failure, match="Traefik still runs on web-1"):
        traefik.await_removal(Kube(), ["web-1"])


def test_what_a_node_has_in_place_of_a_ready_traefik():
    def pod(spec, revision="new", **status):
        return {"metadata": {"name": "p", "annotations": {REVISION: revision}}, "spec": spec, "status": status}

    ready = [{"type": "Ready", "status": "True"}]
    terms = {"nodeSelectorTerms": [{"matchFields": [{"values": ["unplaced"]}]}]}
    unplaced = {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}

    class Kube:
        def items(self, _):
            return [
                pod({"nodeName": "good"}, conditions=ready),
                pod({"nodeName": "old"}, "old", conditions=ready),
                pod({"nodeName": "pulling"}, containerStatuses=[{"state": {"waiting": {"reason": "ErrImagePull"}}}]),
                pod(unplaced, conditions=[{"type": "PodScheduled", "status": "False", "message": "no free ports"}]),
            ]

    assert traefik.lagging(Kube(), ["good", "old", "pulling", "unplaced", "bare"], "new") == {
        "old": "the pod of an earlier configuration",
        "pulling": "the pod p is not ready (ErrImagePull)",
        "unplaced": "the pod p is not ready (no free ports)",
        "bare": "no pod",
    }


UNRECOGNIZED_NAME = bytes([21, 3, 3, 0, 2, 2, 112])


@pytest.mark.parametrize(
    ("reply", "options", "silent"),
    [
        (b"HTTP/1.1 404 Not Found\r\n\r\n", {"distrust_400": True}, False),
        (b"HTTP/1.1 400 Bad\r\n\r\n", {"distrust_400": True}, True),
        (b"HTTP/1.1 400 Bad\r\n\r\n", {}, False),
        (b"", {}, True),
        (b"SSH-2.0\r\n", {}, True),
        (UNRECOGNIZED_NAME, {"tls": True}, False),
        (b"HTTP/1.1 400 Bad\r\n\r\n", {"tls": True}, True),
    ],
)
def test_only_a_web_server_that_understood_counts_as_an_answer(reply, options, silent):
    def serve():
        with listener.accept()[0] as connection:
            connection.recv(10_000)
            connection.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        assert bool(web.silence(*listener.getsockname(), **{"tls": False, "proxy_protocol": False} | options)) == silent
