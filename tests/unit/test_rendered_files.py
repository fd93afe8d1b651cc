"""Rendered files pass their own daemon's check, and users' text stays text in them."""

import json

import pytest
import yaml

from k3mesh.node import conntrack
from k3mesh.plan.network.failover import SharedSegment
from k3mesh.plan.network.links import Link, shared_link
from k3mesh.plan.roster import assumed_roster
from k3mesh.render.desired import DesiredState
from k3mesh.render.firewall import firewall
from k3mesh.render.haproxy import haproxy
from k3mesh.render.k3s import config_text, k3s_service
from k3mesh.render.keepalived import keepalived
from tests.unit.layouts import (
    HETZNER,
    HETZNER_THREE,
    MOVED,
    NODE_PROGRAM,
    REMOVED,
    SEGMENT,
    SINGLE,
    THEIRS,
    THREE,
    deployed,
    edited,
    problems_of,
)

SEGMENT_LINKS = {
    "lb-1": {"eth0": ["192.0.2.11/24", "2001:db8:1::11/64"]},
    "lb-2": {"eth0": ["192.0.2.12/24", "2001:db8:1::12/64"]},
}
LAYOUTS = {
    "shared segment": SEGMENT,
    "virtual MAC": edited(SEGMENT, {"endpoint.virtualMac": True, "endpoint.vip": "192.0.2.254"}),
    "IPv6 VIP": edited(SEGMENT, {"endpoint.vip": "2001:db8:1::100/64", "adminCidrs": ["2001:db8::/32", "::/0"]}),
    "VIP from another subnet": edited(SEGMENT, {"endpoint": {"vip": "203.0.113.9/29", "interface": "eth0"}}),
    "one of each, no adminCidrs": edited(
        SEGMENT,
        {"pools.lb.hosts.lb-2": REMOVED, "pools.server.hosts": {"1.a": "192.0.2.21"}, "adminCidrs": REMOVED},
    ),
    "Hetzner": edited(HETZNER, {"endpoint.ipv6": True}),
    "own ingress, own CNI, further ports": edited(
        SEGMENT,
        {
            "cni": "none",
            "ingress": {"controller": "own", "httpPort": 30080, "httpsPort": 30443, "allowCidrs": "2001:db8::/32"},
            "forward": {"a.b": 5432, "ssh": {"port": 2222, "pools": "server", "proxyProtocol": True}},
        },
    ),
    "odd ports and ranges": edited(
        SEGMENT,
        {
            "k3s": {"service-node-port-range": "1-65535", "embedded-registry": True},
            "endpoint.port": 443,
            "adminCidrs": ["192.0.2.0/24", "192.0.2.128/25", "192.0.2.21"],
        },
    ),
}
# The host's own code, on a system that nothing has prepared. Warnings are lost on a host, and wanted here.
CHECK = """
import json, sys
from node import services, system

def run(*argv, **options):
    done = system.run(*argv, **options)
    print(done.stdout, done.stderr, file=sys.stderr)
    return done

services.run = run
for service in json.load(open("/services.json")):
    try:
        services.check(service)
        print(0)
    except system.HostError:
        print(1)
"""


def services_of(plan):
    balancers = plan.balancers
    if isinstance(shared := balancers.failover, SharedSegment):
        links = [shared_link(SEGMENT_LINKS[name], shared.vip, shared.interface) for name in balancers.balancers]
    else:
        links = [Link(name="k3mesh", address=address) for address in balancers.balancers.values()]
    yield haproxy(balancers, {"server": {"old-1": "10.44.0.9"}} if len(links) > 1 else {})
    yield keepalived(balancers, links[0], [link.address for link in links[1:]])
    yield from (firewall(plan.mesh, profile, 2222, [80, 2380]) for profile in plan.mesh.profiles.values())


def check(daemon_check, plan, spoil=""):
    """Returns the exit status of each file's own check, and all that the daemons said."""
    services = [service.model_dump() for service in services_of(plan)]
    for service in services:
        service["files"][0]["content"] += spoil
    files = NODE_PROGRAM | {"/services.json": json.dumps(services)}
    links = SEGMENT_LINKS["lb-1"] | {"k3mesh": [f"{plan.balancers.balancers['lb-1']}/16"]}
    done = daemon_check(["python3", "-c", CHECK], files, interfaces=links)
    return [int(status) for status in done.stdout.split()], done.stderr


@pytest.mark.daemons
@pytest.mark.parametrize("written", LAYOUTS.values(), ids=LAYOUTS)
def test_the_daemons_accept_their_files(daemon_check, written):
    statuses, said = check(daemon_check, deployed(written))
    assert statuses == [0] * 5, said
    assert "warning" not in said.lower()


PORTS = {
    "forward": {"dns": {"port": 53, "protocol": "udp"}, "log": {"port": 514, "protocol": "udp", "allowCidrs": "::/0"}}
}
WITHOUT_A_POOL = [SINGLE, THREE, MOVED, THEIRS, edited(HETZNER_THREE, {"endpoint.ipv6": True})]


@pytest.mark.daemons
def test_the_daemons_accept_the_files_of_servers_that_balance(daemon_check):
    plans = [deployed(written | PORTS) for written in WITHOUT_A_POOL]
    states = (DesiredState(assumed_roster(plan.mesh, link="eth0"), plan.mesh, plan.balancers) for plan in plans)
    services = [one.model_dump() for state in states for one in state.services("server-1") if one.files[0].check]
    links = {"eth0": ["192.0.2.21/24"], "k3mesh": [f"{plans[0].mesh.members['server-1'].mesh_address}/16"]}
    done = daemon_check(
        ["python3", "-c", CHECK], NODE_PROGRAM | {"/services.json": json.dumps(services)}, interfaces=links
    )
    assert done.stdout.split() == ["0"] * 12, done.stderr


@pytest.mark.daemons
def test_the_daemons_reject_spoilt_files(daemon_check):
    statuses, said = check(daemon_check, deployed(SEGMENT), spoil="\nnonsense here\n")
    assert [status != 0 for status in statuses] == [True] * 5, said


def test_keepalived_is_not_left_to_write_the_flags_that_it_reads():
    """2.2.8 to 2.3.2 overwrite them at each start, and no system of the lab has such a version."""
    _, service, *_ = services_of(deployed(SEGMENT))
    assert "track_file" in service.files[0].content
    assert "init_file" not in service.files[0].content


@pytest.mark.parametrize("text", ['a" #b', "x: [y", "$(id) `id` %n", "\\n", "0640", "true", "@PRIVATE_KEY@", "é 雪 🙂"])
def test_text_reaches_k3s_as_it_was_written(text):
    plan = deployed(edited(SEGMENT, {"k3s": {"pause-image": text, "kubelet-arg": [text]}, "backups.s3.bucket": text}))
    config = yaml.safe_load(k3s_service(plan.k3s, "server-1", {"agent-token": text}, {}).files[0].content)
    assert [config["pause-image"], *config["kubelet-arg"], config["etcd-s3-bucket"], config["agent-token"]] == [
        text
    ] * 4


@pytest.mark.parametrize("path", ["k3s.pause-image", "backups.s3.bucket", "endpoint.interface", "pools.agent.jump"])
@pytest.mark.parametrize("line_break", ["\n", "\r", "\x85", "\u2028"], ids=json.dumps)
def test_no_text_can_start_a_line_of_its_own(path, line_break):
    assert "line break" in problems_of(edited(SEGMENT, {path: f"a{line_break}cluster-init: true"}))[path]


@pytest.mark.parametrize("flags", [{"disable": ["traefik"]}, {"debug": "true"}])
def test_a_flag_that_would_stop_an_agent_is_never_rendered(flags):
    with pytest.raises(ValueError, match="k3s agent has no flag"):
        config_text("agent", flags)


@pytest.mark.daemons
def test_haproxy_accepts_a_port_whose_backends_are_all_offline(daemon_check):
    config = haproxy(deployed(SEGMENT).balancers, {}, ["agent-1", "agent-2", "server-3"]).files[0]
    assert ("agent-" in config.content, "server-3" in config.content, "server-2" in config.content) == (0, 0, 1)
    done = daemon_check([*config.check, "/haproxy.cfg"], {"/haproxy.cfg": config.content})
    assert done.returncode == 0, done.stderr


def test_only_hosts_with_pods_or_closed_ports_track_connections():
    mesh = deployed(SEGMENT).mesh
    tracks = {role: " ct " in firewall(mesh, profile, 22).files[0].content for role, profile in mesh.profiles.items()}
    assert tracks == {"agent": True, "balancer": False, "server": True}


@pytest.mark.parametrize(("gigabytes", "least"), [(2, 2000 * 2 * 120), (0.5, 65536)])
def test_a_balancer_whose_owner_tracks_connections_makes_room_for_them(gigabytes, least):
    memory = int(gigabytes * 0.9 * 2**30)
    assert least < conntrack.entries_for(memory) < memory / 8 / 320
