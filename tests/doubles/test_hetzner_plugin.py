"""The traps of pulumi-hcloud that its stand-in keeps, through the calls that the engine makes."""

import pytest
from pulumi.runtime import proto
from pulumi.runtime.rpc import UNKNOWN

from tests.lab.hetzner import serve_on_loopback
from tests.lab.hetzner.testing import client_of, finish, key_pair
from tests.lab.plugins.hcloud.servicer import RESOURCES, Servicer, decode, encode

SERVER = {"name": "a", "serverType": "cpx22", "image": "debian-12", "location": "fsn1"}
SSH_RULE = {"direction": "in", "protocol": "tcp", "port": "22", "sourceIps": ["192.0.2.7", "2001:db8::/32"]}


class Failed(Exception):
    pass


class Context:
    def abort(self, code, message):
        raise Failed(message)

    def set_trailing_metadata(self, metadata):
        pass


class Plugin:
    def __init__(self, **config):
        self.servicer = Servicer()
        self.call("Configure", args=config)

    def call(self, method, **fields):
        fields = {name: encode(value) if isinstance(value, dict) else value for name, value in fields.items()}
        return getattr(self.servicer, method)(getattr(proto, f"{method}Request")(**fields), Context())

    def invoke(self, name, /, **args):
        return decode(getattr(self.call("Invoke", tok=f"hcloud:index/{name}:{name}", args=args), "return"))


class Managed:
    """One resource, as the engine holds it. Edits are given as keyword arguments."""

    def __init__(self, plugin, kind, program, preview=False):
        (token,) = [token for token in RESOURCES if token.endswith(f":{kind}")]
        self.plugin, self.urn, self.program, self.inputs = plugin, f"urn:pulumi:s::p::x:y:Z${token}::it", program, {}
        self.inputs = self.check()
        answer = plugin.call("Create", urn=self.urn, properties=self.inputs, preview=preview)
        self.id, self.state = answer.id, decode(answer.properties)

    def check(self, **edit):
        answer = self.plugin.call("Check", urn=self.urn, olds=self.inputs, news=self.program | edit)
        if answer.failures:
            raise Failed(answer.failures[0].reason)
        return decode(answer.inputs)

    def diff(self, ignored=(), **edit):
        return self._call("Diff", olds=self.state, news=self.check(**edit), ignoreChanges=ignored)

    def update(self, preview=False, **edit):
        return decode(self._call("Update", olds=self.state, news=self.check(**edit), preview=preview).properties)

    def refresh(self):
        answer = self._call("Read", properties=self.state, inputs=self.inputs)
        self.state, self.inputs = decode(answer.properties), decode(answer.inputs)
        return answer.id

    def delete(self):
        self._call("Delete", properties=self.state)

    def _call(self, method, **fields):
        return self.plugin.call(method, urn=self.urn, id=self.id, **fields)


@pytest.fixture
def api(monkeypatch):
    monkeypatch.delenv("HCLOUD_ENDPOINT", raising=False)
    monkeypatch.delenv("HCLOUD_TOKEN", raising=False)
    with serve_on_loopback() as api:
        api.set_action_delay(0)
        yield api


@pytest.fixture
def plugin(api):
    return Plugin(endpoint=api.url, token=api.token, pollInterval="10ms")


def test_it_needs_a_lab_endpoint_and_a_whole_token(api, monkeypatch):
    # Configuring sends no request.
    with pytest.raises(Failed, match="never calls the real API"):
        Plugin(token=api.token)
    with pytest.raises(Failed, match="only calls loopback or the lab"):
        Plugin(token=api.token, endpoint="https://api.invalid/v1")
    with pytest.raises(Failed, match="exactly 64 characters") as caught:
        Plugin(token=api.token[:-1], endpoint=api.url)
    assert api.token[:-1] not in str(caught.value)
    monkeypatch.setenv("HCLOUD_ENDPOINT", api.url)
    monkeypatch.setenv("HCLOUD_TOKEN", api.token)
    assert Plugin().invoke("getServers")["servers"] == []


@pytest.mark.parametrize(
    ("kind", "program", "reason"),
    [
        ("Server", SERVER | {"firewallIds": ["1001"]}, "must be a whole number"),
        ("Server", SERVER | {"sshKeys": [1001]}, "must be a string"),
        ("Server", SERVER | {"datacenter": "fsn1-dc14"}, "does not implement the input 'datacenter'"),
        ("Server", SERVER | {"labels": {"a": "b c"}}, "not correctly formatted"),
        ("Firewall", {"rules": [SSH_RULE | {"sourceIps": ["192.0.2.7/24"]}]}, "not the start of the cidr block"),
        ("Firewall", {"rules": [SSH_RULE | {"protocol": "vrrp"}]}, "vrrp is not one of"),
    ],
)
def test_bad_inputs_fail_in_preview(plugin, kind, program, reason):
    with pytest.raises(Failed, match=reason):
        Managed(plugin, kind, program, preview=True)


def test_previews_call_nothing_and_keep_addresses_known_in_place(api, plugin):
    planned = Managed(plugin, "Server", SERVER | {"firewallIds": [UNKNOWN], "userData": UNKNOWN}, preview=True)
    assert (planned.id, planned.state["ipv4Address"], planned.state["name"], api.count()) == ("", UNKNOWN, "a", 0)
    server = Managed(plugin, "Server", SERVER)
    before = api.count()
    state = server.update(preview=True, labels={"a": UNKNOWN})
    assert (state["ipv4Address"], state["ipv6Address"]) == ("203.0.113.10", "2001:db8:100:10::1")
    assert api.count() == before


def test_what_replaces_a_server(plugin):
    keys = [Managed(plugin, "SshKey", {"publicKey": key_pair()[1]}).id for _ in range(2)]
    server = Managed(plugin, "Server", SERVER | {"sshKeys": keys, "userData": "abc"})
    assert server.state["userData"] == "qZk+NkcGgWq6PiVxeFDCbJzQ2J0="
    assert server.refresh()
    assert (server.diff().diffs, server.inputs["userData"]) == ([], "abc")
    for name, value in {"sshKeys": keys[::-1], "userData": UNKNOWN, "image": "debian-13", "location": "nbg1"}.items():
        diff = server.diff(**{name: value})
        assert (diff.replaces, diff.deleteBeforeReplace) == ([name], True)
        assert server.diff(ignored=[name], **{name: value}).diffs == []
    diff = server.diff(name="b", serverType="cpx32", placementGroupId=1, labels={"a": "b"})
    assert (len(diff.diffs), diff.replaces) == (4, [])


def test_only_a_named_server_is_deleted_first(plugin):
    server = Managed(plugin, "Server", SERVER | {"name": None})
    assert (server.state["name"][:3], len(server.state["name"]), server.diff().diffs) == ("it-", 10, [])
    assert not server.diff(image="debian-13").deleteBeforeReplace
    public = key_pair()[1]
    diff = Managed(plugin, "SshKey", {"name": "k", "publicKey": public}).diff(publicKey=key_pair()[1])
    assert (diff.replaces, diff.deleteBeforeReplace) == (["publicKey"], False)
    with pytest.raises(Failed, match=r"fingerprint is already used \(uniqueness_error"):
        Managed(plugin, "SshKey", {"publicKey": public})


def test_updates_that_cut_the_power_or_need_it_off(api, plugin):
    server = Managed(plugin, "Server", SERVER)
    state = server.update(serverType="cpx32", keepDisk=True)
    assert (state["serverType"], state["primaryDiskSize"], state["status"]) == ("cpx32", 80, "running")
    server.update(publicNets=[{"ipv4Enabled": True}])
    assert api.count("POST", "/poweroff") == 2
    with pytest.raises(Failed, match="server_not_stopped"):
        server.update(placementGroupId=int(Managed(plugin, "PlacementGroup", {"type": "spread"}).id))


def test_deleting_a_server_fails_if_protected_locked_or_gone(api, plugin):
    server = Managed(plugin, "Server", SERVER | {"deleteProtection": True, "rebuildProtection": True})
    with pytest.raises(Failed, match=r"deletion is protected \(protected"):
        server.delete()
    server.update(deleteProtection=False, rebuildProtection=False)
    api.inject("locked", "DELETE")
    with pytest.raises(Failed, match="locked"):
        server.delete()
    assert api.count("DELETE") == 2
    api.delete_server("a")
    with pytest.raises(Failed, match="not_found"):
        server.delete()
    assert server.refresh() == ""


def test_a_failover_is_no_diff_unless_the_program_names_the_server(api, plugin):
    first, second = (int(Managed(plugin, "Server", SERVER | {"name": name}).id) for name in "ab")
    free = Managed(plugin, "FloatingIp", {"type": "ipv6", "homeLocation": "fsn1"})
    pinned = Managed(plugin, "FloatingIp", {"type": "ipv4", "serverId": first})
    assert (free.state["ipAddress"], free.state["ipNetwork"]) == ("2001:db8:100:240::", "2001:db8:100:240::/64")
    client = client_of(api.url, api.token)
    for ip in (free, pinned):
        finish(client.floating_ips.get_by_id(int(ip.id)).assign(client.servers.get_by_id(second)))
        ip.refresh()
    assert (free.state["serverId"], free.diff().diffs, pinned.diff().diffs) == (second, [], ["serverId"])
    assert free.diff(homeLocation="nbg1").replaces == ["homeLocation"]
    free.delete()
    assert list(api.state()["floating_ips"]) == [pinned.state["name"]]


def test_rules_are_a_set_and_drift_shows_after_a_refresh(api, plugin):
    rules = [SSH_RULE, {"direction": "in", "protocol": "icmp", "sourceIps": ["::/0", "0.0.0.0/0"]}]
    firewall = Managed(plugin, "Firewall", {"rules": rules})
    assert firewall.state["rules"][0]["sourceIps"] == ["192.0.2.7/32", "2001:db8::/32"]
    assert firewall.diff(rules=rules[::-1]).diffs == []
    assert firewall.diff(rules=[SSH_RULE | {"sourceIps": [UNKNOWN]}]).diffs == ["rules"]
    finish(*client_of(api.url, api.token).firewalls.get_by_id(int(firewall.id)).set_rules([]))
    firewall.refresh()
    assert firewall.diff().diffs == ["rules"]
    assert len(firewall.update()["rules"]) == 2


def test_an_attachment_fights_firewall_ids_unless_remote_ones_are_ignored(api, plugin):
    own, other = Managed(plugin, "Firewall", {}), Managed(plugin, "Firewall", {})
    server = Managed(plugin, "Server", SERVER | {"firewallIds": [int(own.id)]})
    attachment = Managed(plugin, "FirewallAttachment", {"firewallId": int(other.id), "serverIds": [int(server.id)]})
    for resource in (server, other, attachment):
        resource.refresh()
    assert (server.diff().diffs, other.diff().diffs, attachment.diff().diffs) == (["firewallIds"], [], [])
    assert "firewallIds" not in server.diff(ignoreRemoteFirewallIds=True).diffs
    assert server.update()["firewallIds"] == [int(own.id)]
    attachment.delete()
    own.delete()
    assert api.state()["servers"]["a"]["public_net"]["firewalls"] == []


def test_lookups_and_a_sold_out_type(api, plugin):
    api.sell_out("cpx22", "fsn1", after=1)
    server = Managed(plugin, "Server", SERVER | {"labels": {"cluster": "x"}})
    with pytest.raises(Failed, match=r"error during placement \(resource_unavailable"):
        Managed(plugin, "Server", SERVER | {"name": "b"})
    stock = plugin.invoke("getServerType", name="cpx22")["locations"]
    assert [entry["name"] for entry in stock if not entry["available"]] == ["fsn1"]
    assert [found["id"] for found in plugin.invoke("getServers", withSelector="cluster=x")["servers"]] == [
        int(server.id)
    ]
    assert plugin.invoke("getServers", withSelector="cluster=y")["servers"] == []
    assert plugin.invoke("getServer", name="a")["serverType"] == "cpx22"
    with pytest.raises(Failed, match="server not found"):
        plugin.invoke("getServer", name="b")
