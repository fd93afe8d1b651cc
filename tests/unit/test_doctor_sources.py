"""Where doctor's facts come from: Hetzner's API (its double), a host's probes, and the snapshot schedule."""

import threading
from datetime import UTC, datetime

import pytest

from k3mesh.diagnose.doctor.hetzner import ask_hetzner
from k3mesh.node import checkup
from k3mesh.plan.credentials import HetznerApi
from k3mesh.spec.schedule import last_due
from tests.lab.hetzner import serve_on_loopback
from tests.lab.hetzner.testing import client_of, create_server, finish
from tests.unit import layouts
from tests.unit.made_up_facts import NOW, World


def test_hetzners_own_answer_is_held_against_the_election(monkeypatch):
    with serve_on_loopback() as api:
        api.set_action_delay(0)
        api.set_assignment_delay(0)
        client = client_of(api.url, api.token)
        servers = {name: create_server(client, name) for name in ("lb-1", "lb-2")}
        ip = client.floating_ips.create("ipv4", home_location=servers["lb-1"].location).floating_ip
        provisioned = layouts.Provisioned

        def with_these_ids(vms, floating_ips):
            vms |= {name: vms[name].model_copy(update={"id": str(server.id)}) for name, server in servers.items()}
            return provisioned(vms=vms, floating_ips={str(ip.id): ip.ip})

        monkeypatch.setattr(layouts, "Provisioned", with_these_ids)
        world, token = World(layouts.HETZNER), api.add_token(read_only=True)

        def said():
            world.hetzner = ask_hetzner(
                world.job.model_copy(update={"hetzner": HetznerApi(token=token, endpoint=api.url)})
            )
            report = world.report()
            return [f"{finding['code']}: {finding['cause']}" for finding in report["findings"]] + report["notes"]

        assert said() == [f"hetzner-disagrees: lb-1 is the active balancer, but Hetzner routes {ip.ip} to nobody."]
        finish(ip.assign(servers["lb-2"]))
        assert said() == [f"hetzner-disagrees: lb-1 is the active balancer, but Hetzner routes {ip.ip} to lb-2."]
        finish(ip.assign(servers["lb-1"]))
        assert said() == []
        assert world.report()["address"]["hetzner"] == {ip.ip: "lb-1"}
        api.inject("hang", seconds=0)
        assert said()[0].startswith("Hetzner could not be asked from this machine")
        api.revoke_token(token)
        assert said()[0].startswith("hetzner-api: Hetzner's API refuses to show the floating IP (unauthorized")


def test_a_probe_that_hangs_or_fails_costs_only_its_own_fact(monkeypatch):
    never = threading.Event()
    probes = {
        ("units",): dict,
        ("files",): never.wait,
        ("firewall",): lambda: 1 / 0,
        ("kubelets", "frozen"): never.wait,
        ("kubelets", "well"): lambda: None,
    }
    monkeypatch.setattr(checkup, "_server", lambda: probes)
    facts = checkup.gather(0.5, {"server": {}})
    never.set()
    assert facts["units"] == {}
    assert facts["gaps"] == {"files": "no answer in time", "firewall": "division by zero"}
    assert facts["kubelets"] == {"frozen": "no answer in time", "well": None}


@pytest.mark.parametrize("limit", [1419, 1340, 1001])
def test_the_largest_packet_is_found_to_the_byte(monkeypatch, limit):
    limits = {"wide": 1420, "narrow": limit, "dead": 0}
    monkeypatch.setattr(
        checkup.probe, "echo", lambda peers, size, _: {peer: 1.0 for peer in peers if size <= limits[peer]}
    )
    assert checkup._paths([*limits], 1420, 30) == {
        "wide": {"delay": 1, "mtu": 1420},
        "narrow": {"delay": 1, "mtu": limit},
    }


@pytest.mark.parametrize(
    ("schedule", "due"),
    [
        # It is Wednesday 10 June 2026, 15:30.
        ("0 */12 * * *", "2026-06-10 12:00"),
        ("30 15 * * *", "2026-06-10 15:30"),
        ("31 15 ? * *", "2026-06-09 15:31"),
        ("5/20 1-3,22 * * *", "2026-06-10 03:45"),
        ("0 4 * * SAT,sun", "2026-06-07 04:00"),
        ("0 4 1 * mon-tue", "2026-06-09 04:00"),
        ("0 4 8 * fri", "2026-06-08 04:00"),
        ("0 0 29 feb *", "2024-02-29 00:00"),
        ("@weekly", "2026-06-07 00:00"),
        ("@every 1h30m", "2026-06-10 14:00"),
        ("0 0 30 2 *", None),
        ("0 25 * * *", None),
        ("*/0 * * * *", None),
        ("@every day", None),
    ],
)
def test_when_a_schedule_was_last_due(schedule, due):
    assert last_due(schedule, NOW) == (due and datetime.fromisoformat(due).replace(tzinfo=UTC))
