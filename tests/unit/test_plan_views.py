"""What `k3mesh plan` says of a layout, against what the files rendered for its hosts would do."""

import json
import random
import re
from collections import Counter
from contextlib import suppress
from itertools import combinations, permutations

import pytest

from k3mesh.cli.plan.report import Report, summary
from k3mesh.cli.plan.tables import listing
from k3mesh.plan import plan_settings
from k3mesh.render.diagram import diagram
from k3mesh.render.firewall import firewall
from k3mesh.render.haproxy import haproxy
from k3mesh.render.wireguard import tunnel
from k3mesh.spec import Refusal
from tests.unit.layouts import HETZNER, SEGMENT, deployed, edited, hosts, vms
from tests.unit.test_plan_properties import random_layout
from tests.unit.test_stack_files import run_plan, stack_text


@pytest.fixture(scope="module")
def layouts():
    dice, found = random.Random(7), []
    while len(found) < 60:
        written = random_layout(dice)
        for pool in (pool for pool in written["pools"].values() if "count" in pool):
            pool["location"] = dice.choice(["fsn1", "nbg1"])
        written["ingress"] = dice.choice(
            [False, {"pools": "edge"}, {"pools": "far", "allowCidrs": "10.1.0.0/16"}, True]
        )
        written["forward"] = dice.choice([{}, {"db": {"port": 5432, "pools": "web"}}])
        written["offline"] += dice.choice([[], [], ["edge-0x"], ["cp-0x"]])
        with suppress(Refusal):
            plan = deployed(written)
            found.append((plan, json.loads(json.dumps(summary(Report(plan))))))
    return found


def peers_of(plan, name):
    """Each peer's section of the host's WireGuard config."""
    members = plan.mesh.members
    text = tunnel(name, plan.mesh, members, plan.paths, dict.fromkeys(members, "key")).files[0].content
    return dict(re.findall(r"^# (\S+)\n\[Peer\]\n(.*?)(?:\n\n|\Z)", text, re.S | re.M))


def next_hops(plan):
    names = {f"{member.mesh_address}/32": name for name, member in plan.mesh.members.items()}
    return {
        (name, names[address]): peer
        for name in plan.mesh.members
        for peer, section in peers_of(plan, name).items()
        for address in re.findall(r"[\d.]+/32", section)
    }


def by_brute_force(plan, hops, lost):
    """Walk packets through the tunnels, with each balancer in turn holding the address."""
    alive = set(plan.mesh.members) - set(plan.spec.offline) - set(lost)
    config = haproxy(plan.balancers, {}).files[0].content

    def arrives(at, goal):
        return at in alive and (at == goal or arrives(hops[at, goal], goal))

    def answers(frontend, fit):
        section = config.partition(f"backend {frontend}_ready\n")[2].partition("\n\n")[0]
        backends = [name for name in re.findall(r"^ +server (\S+)", section, re.M) if fit(name)]
        holders = alive & set(plan.balancers.balancers)
        return bool(holders) and all(any(arrives(one, to) and arrives(to, one) for to in backends) for one in holders)

    servers = plan.k3s.named("server")
    survives = {"api": answers("api", lambda name: 2 * sum(arrives(name, peer) for peer in servers) > len(servers))}
    for service, frontend in {"ingress": "https", "tcp-db": "tcp-db"}.items():
        if f"frontend {frontend}\n" in config:
            survives[service] = answers(frontend, lambda _: True)
    cut = sum(not arrives(one, other) for one, other in combinations(alive, 2))
    return survives | {"relays": not cut}, cut


def test_each_loss_is_judged_as_the_packets_would_fare(layouts):
    reasons = Counter()
    for plan, said in layouts:
        hops, places = next_hops(plan), {}
        for name, node in said["nodes"].items():
            for kind, place in {"host": name, "site": node["site"], "location": node["location"]}.items():
                places.setdefault((kind, place), []).append(name)
        listed = {(loss["kind"], loss["name"]): loss["nodes"] for loss in said["failures"]}
        assert listed == {place: nodes for place, nodes in places.items() if place[1]}
        for loss in said["failures"]:
            assert (loss["survives"], loss["cutPairs"]) == by_brute_force(plan, hops, loss["nodes"])
            reasons.update(reason.split()[-1] for reason in loss["reasons"].values())
    assert set(reasons) == {"left", "quorum", "nodes"}, "the layouts must reach every kind of outage"


def test_a_host_dials_the_peers_that_have_an_endpoint_in_its_config(layouts):
    for plan, said in layouts:
        hops = next_hops(plan)
        for name, node in said["nodes"].items():
            assert node["dials"] == [peer for peer, section in peers_of(plan, name).items() if "Endpoint" in section]
        for one, other in permutations(said["nodes"], 2):
            assert said["nodes"][one]["peers"][other] == ("direct" if hops[one, other] == other else hops[one, other])


def test_the_ports_of_an_existing_host_are_those_of_its_firewall(layouts):
    for plan, said in layouts:
        for name, member in plan.mesh.members.items():
            if member.login.provisioned:
                continue
            rules = firewall(plan.mesh, plan.mesh.profiles[member.role], 22, member.serves.values()).files[0].content
            admitted = {port: ["mesh"] for port in re.findall(r"(tcp|udp) dport (\S+) drop", rules)}
            for port, sources in re.findall(r"tcp dport (\d+) ip6? saddr \{ (.*) \} accept", rules):
                admitted["tcp", port][-1:-1] = sources.split(", ")
            if member.role == "balancer":
                bound = re.search(r"bind [\d.]+:(\d+) transparent", haproxy(plan.balancers, {}).files[0].content)
                admitted["tcp", bound[1]] = ["mesh"]
            listed = {(one["protocol"], one["port"]): one["from"] for one in said["ports"] if name in one["nodes"]}
            assert {port: sources for port, sources in listed.items() if "mesh" in sources} == admitted


def test_at_hetzner_its_firewall_narrows_the_ports():
    written = edited(HETZNER, {"forward.db": {"port": 5432, "allowCidrs": "10.1.0.0/16"}})
    ports = summary(Report(plan_settings(written)))["ports"]

    def from_outside(name):
        return {one["port"]: one["from"] for one in ports if name in one["nodes"] and one["from"] != ("mesh",)}

    admin, anyone = ("198.51.100.7/32",), ("anyone",)
    assert from_outside("server-1") == from_outside("web-1") == {"22": admin, "51820": anyone, None: anyone}
    limited = {"6443": (*admin, "<new-vms>", "mesh"), "5432": ("10.1.0.0/16", *admin, "<new-vms>", "mesh")}
    assert from_outside("lb-1") == from_outside("web-1") | {"80": anyone, "443": anyone} | limited


LABEL = r'"(?:[A-Za-z0-9.,/ -]|#\d+;|<br/>)+"'
IDS = r"n\d+(?: & n\d+)*"
STATEMENT = re.compile(
    rf"clients\(\[clients\]\) --> address\(\[{LABEL}\]\)|n\d+\[{LABEL}\]|subgraph place\d+\[{LABEL}\]|end"
    rf"|address --> {IDS}|{IDS} (?:-->|==>|-\.-)\|{LABEL}\| n\d+"
)


def drawn(plan):
    header, *lines = diagram(plan).splitlines()
    assert header == "flowchart TB"
    assert [line for line in lines if not STATEMENT.fullmatch(line.strip()) or "direction " in line] == []
    return "\n".join(lines)


def test_the_diagram_has_each_node_of_a_small_layout_and_its_relays(layouts):
    for plan, said in layouts:
        text = drawn(plan)
        names = dict(re.findall(r'(n\d+)\["([^<]+)', text))
        assert sorted(names.values()) == list(said["nodes"])
        relays = {(names[end], names[relay]) for end, relay in re.findall(r'(\w+) -\.-\|"relay"\| (\w+)', text)}
        assert relays == {
            (name, hop) for name, node in said["nodes"].items() for hop in node["peers"].values() if hop != "direct"
        }


def test_names_and_sites_stay_text_in_the_diagram():
    site = '"]; click n0 `<b>%%{büro}#35;'
    odd = hosts(
        "agent", end={"address": "192.0.2.31", "site": site}, o={"address": "192.0.2.32", "site": "direction tb"}
    )
    titles = re.findall(r'subgraph \w+\["site (.*)"\]', drawn(plan_settings(edited(SEGMENT, {"pools.agent": odd}))))
    assert [re.sub(r"#(\d+);", lambda found: chr(int(found[1])), title) for title in titles] == [site, "direction tb"]


def test_a_large_diagram_groups_its_pools():
    plan = plan_settings(edited(HETZNER, {"pools.web": vms("agent", 495), "network.podCidr": "10.48.0.0/14"}))
    assert re.findall(r'n\d+\["(.*)"', drawn(plan)) == [
        "lb<br/>2 balancers",
        "server<br/>3 servers",
        "web<br/>495 agents",
    ]


def test_a_long_list_is_shown_by_its_runs():
    assert listing(["b", "a-10", "a-9", "a-8", "a-7", "a-1", "a-2"]) == "a-1, a-2, a-7 to a-10, b"
    assert listing(["a", "b-1", "b-2", "b-3", "b-4", "c"], most=1) == "a and 5 more"


def test_the_tables_name_the_loss_that_is_not_survived(tmp_path):
    written = edited(HETZNER, {"pools.server.location": "nbg1"})
    assert re.search(
        r"location nbg1 +NO: 0 of 3 servers are no quorum +yes +yes", run_plan(tmp_path, stack_text(written)).stdout
    )
    assert run_plan(tmp_path, stack_text(written), "--diagram").stdout == diagram(plan_settings(written))
    assert "n0" in json.loads(run_plan(tmp_path, stack_text(written), "--diagram", "--json").stdout)["diagram"]
