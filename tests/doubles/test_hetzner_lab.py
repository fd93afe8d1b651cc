"""The API double's machines and network, on the lab."""

import json

import pytest

from tests.lab import Lab
from tests.lab.hetzner import service
from tests.lab.hetzner.testing import key_pair
from tests.lab.segments import OPERATOR
from tests.lab.wait import until

FIRST, SECOND = ["203.0.113.10", "2001:db8:100:10::1"], ["203.0.113.11", "2001:db8:100:11::1"]
FLOATING = ["203.0.113.240", "2001:db8:100:240::1"]


@pytest.fixture
def lab():
    with Lab.start() as lab:
        yield lab


def request(lab, method, path, **body):
    """Call the API as the operator, and wait for the actions that this starts."""
    api = service.control(lab)
    curl = ["curl", "-sS", "--fail-with-body", "-X", method, "-H", f"Authorization: Bearer {api.token}", "-d", "@-"]
    answer = json.loads(lab.run(*curl, api.url + path, input=json.dumps(body)).stdout)
    until(lambda: all(action["finished"] for action in api.state()["actions"]), 60, "the actions to end", 0.05)
    assert [action["error"] for action in api.state()["actions"] if action["error"]] == []
    return answer


def rule(protocol, sources, port=None):
    return {"direction": "in", "protocol": protocol, "port": port, "source_ips": sources}


def pings(lab, host, address, source=None):
    ping = f"ping -c1 -w2 -i0.2 {f'-I {source}' if source else ''} {address}"
    return lab.sh(host, ping, check=False).returncode == 0


@pytest.mark.lab
def test_servers_boot_behind_firewalls_and_floating_ips_follow_the_api(lab):
    service.start(lab)
    api = service.control(lab)
    private, public = key_pair()
    config = {"ssh_keys": {"ed25519_private": private, "ed25519_public": public}, "runcmd": ["hostname >/root/ran"]}
    login_key = (lab.operator.home / ".ssh/id_ed25519.pub").read_text()
    ssh_rule = rule("tcp", [f"{OPERATOR[0]}/32", f"{OPERATOR[1]}/128"], "22")
    firewall = request(lab, "POST", "/firewalls", name="f", rules=[ssh_rule])["firewall"]["id"]
    order = {
        "server_type": "cpx22",
        "image": "debian-12",
        "ssh_keys": [request(lab, "POST", "/ssh_keys", name="k", public_key=login_key)["ssh_key"]["id"]],
        "user_data": f"#cloud-config\n{json.dumps(config)}",
        "firewalls": [{"firewall": firewall}],
    }
    servers = {name: request(lab, "POST", "/servers", name=name, **order)["server"]["id"] for name in "ab"}
    (lab.operator.home / ".ssh/known_hosts").write_text(f"* {public}\n")

    def ssh(address, command="cat /root/ran"):
        options = ["-oStrictHostKeyChecking=yes", "-oBatchMode=yes", "-oConnectTimeout=5"]
        return lab.run("ssh", *options, f"root@{address}", command).stdout.strip()

    for name, address in (("a", FIRST[0]), ("b", SECOND[1])):
        until(lambda address=address: ssh(address, "echo up"), 90, f"SSH on {name}")
        assert ssh(address, "cloud-init status --wait >/dev/null && cat /root/ran") == name
    assert api.count(source=OPERATOR[0]) == 4

    # Closed by default, also between servers; the answers to a server's own traffic get in.
    assert not any(pings(lab, "a", address) for address in SECOND)
    assert all(pings(lab, "a", address) for address in OPERATOR)
    ping_rule = rule("icmp", [f"{FIRST[0]}/32", f"{FIRST[1]}/128"])
    request(lab, "POST", f"/firewalls/{firewall}/actions/set_rules", rules=[ssh_rule, ping_rule])
    assert all(pings(lab, "a", address) for address in SECOND)

    # Both hold the floating IPs. Only the assigned one is heard or reached, whatever the other says in ARP.
    ips = [
        request(lab, "POST", "/floating_ips", type=family, server=servers["a"])["floating_ip"]["id"]
        for family in ("ipv4", "ipv6")
    ]
    for name in servers:
        lab.sh(name, f"ip address add {FLOATING[0]}/32 dev eth0; ip address add {FLOATING[1]}/128 dev eth0 nodad")
    assert pings(lab, "a", OPERATOR[0], source=FLOATING[0])
    lab.sh("b", "ip neighbour flush dev eth0")  # Its next ARP request claims the floating IP.
    assert not pings(lab, "b", OPERATOR[0], source=FLOATING[0])
    assert [ssh(address) for address in FLOATING] == ["a", "a"]
    lab.kill("a")
    for ip in ips:
        request(lab, "POST", f"/floating_ips/{ip}/actions/assign", server=servers["b"])
    assert [ssh(address) for address in FLOATING] == ["b", "b"]

    request(lab, "DELETE", f"/servers/{servers['b']}")
    api.delete_server("a")
    assert (lab.host_names(), api.holder(FLOATING[0])) == ([], None)
