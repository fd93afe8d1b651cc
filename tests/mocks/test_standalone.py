"""Mesh, BalancerPair and HostCommand without a Cluster."""

import json
import re

import pulumi
import pytest
from pulumi_command import local

from k3mesh import BalancerPair, BalancerPairArgs, Host, HostCommand, HostCommandArgs, Mesh, MeshArgs
from k3mesh.plan import plan_settings
from k3mesh.remote.keys import new_key
from k3mesh.testing import UNKNOWN
from k3mesh.testing.answers import GENERATED
from tests.mocks.engine import COMMAND, name_in, run
from tests.unit.layouts import REMOVED, SEGMENT, edited

HAPROXY, FIREWALL = "/etc/k3mesh/haproxy.cfg", "/etc/k3mesh/firewall.nft"
PLAIN = {"hosts": {"db-1": "192.0.2.21", "db-2": "192.0.2.22", "app": "192.0.2.31"}}
BALANCED = {
    "hosts": PLAIN["hosts"] | {"lb-1": "192.0.2.11", "lb-2": "192.0.2.12"},
    "balancers": ["lb-1", "lb-2"],
    "endpoint": {"vip": "192.0.2.100/24", "dnsNames": "db.example.com"},
    "ports": {"sql": {"port": 5432, "backends": ["db-1", "db-2"], "allowCidrs": "203.0.113.0/24"}},
}


def up(settings, **options):
    def program():
        mesh = Mesh("net", MeshArgs(**settings))
        outputs = {"addresses": mesh.addresses}
        if "balancers" in settings:
            endpoint = BalancerPair("front", BalancerPairArgs(mesh)).endpoint
            outputs |= {"sql": endpoint.host_port("sql"), "sans": endpoint.sans}
        for name, output in outputs.items():
            local.Command(f"user-{name}", stdin=output.apply(str))
        HostCommand("motd", HostCommandArgs(mesh, "db-1", "cat >/etc/motd", "a secret", on_delete="rm /etc/motd"))
        return outputs

    return run(program, **options)


@pytest.fixture(scope="module")
def balanced():
    return up(BALANCED)


def test_names_stay(balanced):
    def commands(done):
        return {
            f"{name_in(one.request.parent)}/{name}"
            for name, one in done.of_type(COMMAND).items()
            if one.phase is not None
        }

    common = {"motd/motd-script", "motd/motd-undo"}
    common |= {f"net/net-{name}" for name in ("secrets", "preflight", "cleanup", "connect", "ready")}
    assert commands(balanced) == common | {"front/front-balance", "front/front-prune"}
    assert commands(up(PLAIN)) == common | {"net/net-prune"}


def test_packages_firewalls_and_backends_follow_from_one_statement_of_the_ports(balanced):
    addresses, balancer = balanced.outputs["addresses"], balanced.node("lb-1")
    assert balanced.outputs["sql"] == "192.0.2.100:5432"
    assert balanced.outputs["sans"] == ["192.0.2.100", "db.example.com", addresses["lb-1"], addresses["lb-2"]]
    assert set(re.findall(r"^ +server (\S+) (\S+)", balancer.files[HAPROXY], re.M)) == {
        (name, f"{addresses[name]}:5432") for name in ("db-1", "db-2")
    }
    assert re.search(
        r"5432 ip saddr .*192.0.2.31/32, 203.0.113.0/24 } accept\s+tcp dport 5432 drop", balancer.files[FIREWALL]
    )
    assert "tcp dport 5432 drop" in balanced.node("db-1").files[FIREWALL]
    assert "5432" not in balanced.node("app").files[FIREWALL]
    mesh = balanced.phases["preflight"].job["mesh"]
    assert 5432 in mesh["members"]["lb-1"]["claims"]
    assert mesh["profiles"]["balancer"]["packages"] == ["haproxy", "keepalived"]
    assert mesh["profiles"]["balancer"]["shared_address"] == "192.0.2.100/24"


def test_nothing_of_k3s_reaches_a_job_or_a_firewall(balanced):
    told = json.dumps(balanced.phases["prune"].job["mesh"]) + balanced.node("db-1").files[FIREWALL]
    assert re.findall(r"k3s|rancher|flannel|6443|10\.4[23]\.0\.0", told) == []


@pytest.mark.daemons
@pytest.mark.parametrize(
    ("listener", "words"),
    [
        ({"httpsCheck": "/readyz?a=b&c"}, "uri /readyz?a=b&c ver"),
        ({"httpCheck": "/up", "targetPort": 6432, "proxyProtocol": True}, "send-proxy-v2"),
    ],
)
def test_the_real_daemons_accept_the_files(daemon_check, listener, words):
    inner = {
        "inner_links": "cali*, vxlan.calico",
        "network": {"podCidr": "10.244.0.0/16"},
        "private_tcp": ["1-2", 5432],
    }
    done = up(edited(BALANCED, {f"ports.sql.{key}": value for key, value in listener.items()}) | inner)
    haproxy, firewall = done.node("lb-1").files[HAPROXY], done.node("db-1").files[FIREWALL]
    assert words in haproxy
    assert all(word in firewall for word in ('"cali*" accept', "10.244.0.0/16 } drop", "tcp dport 1-2 drop"))
    for argv, text in ((["haproxy", "-c", "-f"], haproxy), (["nft", "-c", "-f"], firewall)):
        checked = daemon_check([*argv, "/tmp/file"], {"/tmp/file": text})
        assert checked.returncode == 0, checked.stderr


def test_users_wait_for_the_phases_but_are_never_replaced_with_them(balanced):
    for user, phase in (
        ("user-addresses", "net-connect"),
        ("user-sql", "front-balance"),
        ("motd-script", "net-connect"),
    ):
        assert phase in balanced.waits_for(balanced.resource(user))
        direct = (balanced.resource(name_in(urn)) for urn in balanced.resource(user).request.dependencies)
        assert not any(one.request.deleteBeforeReplace for one in direct)


def test_another_host_reruns_the_phases_and_no_script(balanced):
    after = up(edited(BALANCED, {"hosts.app": REMOVED})).phases
    changed = {
        name for name in ("connect", "prune", "script", "undo") if after[name].inputs != balanced.phases[name].inputs
    }
    assert changed == {"connect", "prune"}


def test_scripts_and_keys_are_secret():
    key = new_key()
    done = up(PLAIN | {"ssh_private_key": key})
    assert done.phases["script"].job["access"]["keyring"]["supplied_key"] == key.strip()
    visible = json.dumps([resource.visible_inputs for resource in done.resources])
    assert [text for text in ("a secret", "/etc/motd", GENERATED["seed"], "PRIVATE KEY") if text in visible] == []
    assert done.secret_outputs == set()


def test_a_host_may_be_an_output_and_is_checked_once_it_is_known():
    def with_vm(address, **options):
        def program():
            vm = local.Command("vm", dir=address)
            hosts = BALANCED["hosts"] | {
                "db-1": Host(address=vm.dir, generation=vm.id),
                "app": vm.id.apply(lambda _: "192.0.2.9"),
            }
            mesh = Mesh("net", MeshArgs(**BALANCED | {"hosts": hosts}))
            return {"address": BalancerPair("front", BalancerPairArgs(mesh)).endpoint.address}

        return run(program, **options)

    previewed, done = with_vm("192.0.2.77", preview=True), with_vm("192.0.2.77")
    assert (previewed.registered.keys(), previewed.outputs["address"]) == (done.registered.keys(), UNKNOWN)
    assert "Endpoint = 192.0.2.77:51820" in done.node("app").files["/etc/wireguard/k3mesh.conf"]
    with pytest.raises(pulumi.RunError, match=r"endpoint\.vip: is the own address of db-1"):
        with_vm("192.0.2.100")


def test_hosts_behind_two_nats_are_relayed_by_a_balancer():
    done = up(edited(BALANCED, {f"hosts.db-{n}": {"address": f"192.168.{n}.2", "nat": True} for n in (1, 2)}))
    tunnel = done.node("db-1").files["/etc/wireguard/k3mesh.conf"]
    assert re.search(rf"# lb-\d\n.*\n.*\nAllowedIPs = .*{done.outputs['addresses']['db-2']}/32", tunnel)
    assert any("db-1 <-> db-2" in warning for warning in done.warnings)


@pytest.mark.parametrize(
    ("base", "changes", "words"),
    [
        (PLAIN, {"hosts": {}}, "hosts: must name 1 to"),
        (PLAIN, {"hosts": ["192.0.2.1"]}, "hosts: must map each"),
        (PLAIN, {"hosts.app": "ops@192.0.2.31"}, r"hosts.app.address\[0\]: .* neither an IP"),
        (PLAIN, {"hosts.app": {"adress": "192.0.2.31"}}, "hosts.app.adress: .* Did you mean address"),
        (PLAIN, {"hosts.app": "192.0.2.21"}, "hosts.db-1.address: 192.0.2.21 is a duplicate"),
        (PLAIN, {"hosts.app": {"address": "192.0.2.31", "labels": {"a": "b"}}}, "hosts.app.labels: has no effect"),
        (PLAIN, {"hosts.app": {"address": "192.0.2.31", "meshAddress": "10.9.0.2"}}, "hosts.app.meshAddress: "),
        (PLAIN, {"hosts.app": "2001:db8::1"}, "hosts.db-1: db-1 has no direct path to app"),
        (PLAIN, {"network": {"meshCidr": "192.0.2.0/24"}}, "network.meshCidr: .* overlaps the address of"),
        (PLAIN, {"network": {"podCidr": "10.44.0.0/20"}}, r"network.podCidr: .* overlaps[^$]*innerLinks: is missing"),
        (PLAIN, {"inner_links": ['a" accept']}, r"innerLinks\[0\]: .* Name a link"),
        (PLAIN, {"private_tcp": ["90-80"]}, r"privateTcp\[0\]: .* like 10250 or 2379-2380"),
        (PLAIN, {"offline": ["db-3"]}, "offline: db-3 is not one of hosts"),
        (PLAIN, {"ssh_private_key": "~/.ssh/id_ed25519"}, "sshPrivateKey: is not a private key"),
        (PLAIN, {"balancers": ["app"]}, r"2 problems:\s+- ports: is missing.*\s+- endpoint.vip: is missing"),
        (PLAIN, {"balancers": []}, "front: give the mesh balancers, endpoint and ports"),
        (PLAIN, {"hosts.db-1": REMOVED}, "db-1 is not a host of the mesh. Did you mean db-2"),
        (PLAIN, {"plan": plan_settings(SEGMENT).mesh}, "net: a plan already holds hosts"),
        (BALANCED, {"balancers": ["lb1", "lb-2"]}, "balancers: lb1 is not one of hosts. Did you mean lb-1"),
        (BALANCED, {"offline": "lb-1, lb-2"}, "offline: lists every balancer"),
        (BALANCED, {"endpoint.port": 6443}, "endpoint.port: has no effect"),
        (BALANCED, {"endpoint.ipv6": True}, "endpoint.ipv6: is for a Cluster"),
        (BALANCED, {"ports.sql.port": 22}, "ports.sql.port: 22 is taken by SSH on lb-"),
        (BALANCED, {"ports.two": BALANCED["ports"]["sql"]}, "ports.two.port: 5432 is taken by ports.sql"),
        (BALANCED, {"ports.sql.backends": []}, "ports.sql.backends: is empty"),
        (BALANCED, {"ports.sql.backends": ["192.0.2.21"]}, "ports.sql.backends: 192.0.2.21 is not one of hosts"),
        (BALANCED, {"ports.sql.backends": ["lb-1"]}, "ports.sql.targetPort: HAProxy has port 5432 on lb-1"),
        (BALANCED, {"ports.sql.httpsCheck": "/a #b"}, "ports.sql.httpsCheck: .* Give a path"),
        (BALANCED, {"ports.sql.thoroughCheck": "/a"}, "ports.sql.thoroughCheck: has no effect"),
        (BALANCED, {"ports.sql.httpsCheck": "/a", "ports.sql.httpCheck": "/a"}, "ports.sql.httpCheck: cannot go"),
        (BALANCED, {"ports.sql.httpsCheck": "/a", "ports.sql.proxyProtocol": True}, "sql.proxyProtocol: cannot go"),
        (BALANCED, {"ports.sql": 5432}, "ports.sql: must be a mapping"),
        (BALANCED, {"ports": {"pg": BALANCED["ports"]["sql"]}}, "sql is not one of the balancers' ports"),
    ],
)
def test_what_cannot_work_is_refused_by_key_path(base, changes, words):
    with pytest.raises(pulumi.RunError, match=words):
        up(edited(base, changes))


def test_no_script_gets_its_last_output_back_in_a_variable_and_none_runs_on_an_offline_host(balanced):
    script = balanced.phases["script"].inputs
    assert (script["addPreviousOutputInEnv"], script["create"]) == (False, "script")
    resting = up(BALANCED | {"offline": ["db-1"]})
    assert "create" not in resting.phases["script"].inputs
    assert "db-1 is offline. The script runs once it is back." in resting.warnings


def test_a_stack_that_a_newer_k3mesh_deployed_is_refused():
    with pytest.raises(pulumi.RunError, match="in format 3"):
        up(PLAIN, outputs={"net-secrets": {"format": 3}})
