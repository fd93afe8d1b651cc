"""The live commands on Hetzner's double, with agents behind NAT, a relay and a jump host."""

import json

import pytest

from tests.scenarios.doctor_faults import BALANCERS, await_findings, examine

pytestmark = [pytest.mark.lab, pytest.mark.full]

STACK = "hybrid"


def lasting_notes(report):
    """The lab's own load can have a backend deprioritised for a moment."""
    return [note for note in report["notes"] if not note.startswith("Deprioritised")]


def test_doctor_finds_nothing_and_check_skips_the_vms(site, hetzner):
    with site.edit() as cluster:
        pools = cluster["pools"]
        pools["server"]["count"] = 1
        del pools["web"], pools["office"]["hosts"]["nuc-2"]
        pools["cloud"]["hosts"] = {"six-1": pools["cloud"]["hosts"]["six-1"] | {"jump": "root@[2001:db8:5::21]"}}
    for host in ("four-1", "mapped-1", "nuc-2"):
        site.lab.remove_host(host)
    site.up()

    report = examine(site)
    assert (report["findings"], lasting_notes(report)) == ([], [])
    assert report["address"]["hetzner"] == {site.outputs()["floatingIp"]: report["address"]["holders"][0]}
    assert report["mesh"]["paths"]["home-1"]["nuc-1"]["mtu"] == 1420
    verdict = json.loads(site.lab.run("k3mesh", "check", "--json").stdout)
    assert (verdict["examined"], verdict["skipped"]) == (["home-1", "nuc-1", "six-1"], [*BALANCERS, "server-1"])
    for node in ("server-1", "six-1"):
        assert site.lab.run("k3mesh", "ssh", node, "cat /etc/machine-id").stdout.strip() == site.out(
            node, "cat /etc/machine-id"
        )


def test_a_failover_that_hetzner_refuses_is_named_and_an_offline_host_is_no_fault(site, hetzner):
    holder = hetzner.holder("hybrid-ipv4").removeprefix("hybrid-")
    (standby,) = set(BALANCERS) - {holder}
    hetzner.inject(503, method="POST", path="assign", times=None)
    site.lab.kill(holder)
    report = await_findings(site, [("host-down", [holder]), ("hetzner-disagrees", [standby])])
    assert f"to {holder}. Its last try ended in" in report["findings"][1]["cause"]

    hetzner.clear_faults()
    await_findings(site, [("host-down", [holder])])
    site.set(offline=[holder])
    site.up()
    assert lasting_notes(await_findings(site, [])) == [f"Listed in offline, so not examined: {holder}."]
