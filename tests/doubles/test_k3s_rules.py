"""The k3s stand-in's decisions that need no host: configuration, addresses, names, tokens and how a server starts."""

import hashlib
import subprocess
import sys

import pytest

from tests.lab.k3s import addresses, config, etcd, process, serving, tokens
from tests.lab.k3s.addresses import Interface
from tests.lab.k3s.bootstrap import Start, how_to_start
from tests.lab.k3s.build import build
from tests.lab.k3s.process import Fatal

INTERFACES = [
    Interface("lo", []),
    Interface("wg0", ["10.44.0.1"], mtu=1420),
    Interface("eth0", ["192.0.2.11", "2001:db8:1::11"], has_default_route=True),
]


@pytest.fixture
def load(tmp_path):
    def load(text, *arguments, role="server", drop_ins=None):
        (tmp_path / "config.yaml").write_text(text)
        (tmp_path / "config.yaml.d").mkdir(exist_ok=True)
        for name, content in (drop_ins or {}).items():
            (tmp_path / "config.yaml.d" / name).write_text(content)
        return config.load(role, ["--config", str(tmp_path / "config.yaml"), *arguments])

    return load


@pytest.mark.parametrize(
    ("drop_ins", "expected"),
    [
        ({"1.yaml": "tls-san: [b]"}, ["b"]),
        ({"2.yml": "tls-san+: c", "1.yaml": "tls-san+: [b]"}, ["a", "b", "c"]),
        ({"1.yaml": "tls-san+: [b]", "2.yaml": "tls-san: [c]"}, ["c"]),
        ({"1.yaml": "tls-san: []"}, []),
        ({"1.conf": "tls-san: [b]"}, ["a"]),
    ],
)
def test_later_files_replace_unless_they_append(load, drop_ins, expected):
    assert load("tls-san: a", drop_ins=drop_ins).list("tls-san") == expected


def test_the_command_line_wins(load):
    settings = load("{node-name: file, etcd-s3: true}", "--cluster-reset", "--node-name", "Typed", "--etcd-s3=false")
    assert settings.node_name == "typed"
    assert settings.enabled("cluster-reset")
    assert not settings.enabled("etcd-s3")


def test_an_unquoted_mode_is_a_number_first(load):
    assert load("write-kubeconfig-mode: 0644").get("write-kubeconfig-mode") == "420"


def test_an_unknown_key_only_warns_on_a_server(load, capsys):
    assert "--tls-sans" not in load("tls-sans: [a]").masked_arguments()
    assert "Unknown flag --tls-sans" in capsys.readouterr().err


def test_a_servers_key_stops_an_agent(load):
    with pytest.raises(Fatal, match="not defined: -tls-san"):
        load("tls-san: [a]", role="agent")


def test_flags_without_effect_are_named(load):
    assert load("{etcd-s3: true, node-name: a}").ignored() == ["etcd-s3"]


def test_a_token_file_beats_the_token_and_tokens_are_masked(load, tmp_path):
    (tmp_path / "token").write_text("filed\n")
    settings = load(f"{{token: inline, token-file: {tmp_path}/token}}")
    assert settings.secret("token") == "filed"
    assert settings.masked_arguments()[:3] == ["server", "--token", "********"]


def test_component_arguments_replace_defaults_and_keep_their_commas(load):
    extra = load("kubelet-arg: ['v=2', 'feature-gates=A=true,B=true']").list("kubelet-arg")
    argv = process.command_line("kubelet", {"v": 0, "port": 1}, extra)
    assert argv == ["kubelet", "--port=1", "--v=2", "--feature-gates=A=true,B=true"]


@pytest.mark.parametrize(
    ("text", "node_ip", "advertised", "flannel"),
    [
        ("", "192.0.2.11", "192.0.2.11", "eth0"),
        ("node-ip: 10.44.0.1", "10.44.0.1", "10.44.0.1", "eth0"),
        ("flannel-iface: wg0", "10.44.0.1", "10.44.0.1", "wg0"),
        ("{node-ip: 10.44.0.1, node-external-ip: 203.0.113.1}", "10.44.0.1", "203.0.113.1", "eth0"),
        ("{node-external-ip: 203.0.113.1, advertise-address: 10.44.0.1}", "192.0.2.11", "10.44.0.1", "eth0"),
    ],
)
def test_default_addresses(load, text, node_ip, advertised, flannel):
    chosen = addresses.choose(load(text), INTERFACES)
    assert (chosen.node_ip, chosen.advertised, chosen.flannel.name) == (node_ip, advertised, flannel)


def test_impossible_addresses(load):
    with pytest.raises(Fatal, match="unable to find interface wg1"):
        addresses.choose(load("flannel-iface: wg1"), INTERFACES)
    with pytest.raises(Fatal, match="same IP version"):
        addresses.check_families(["2001:db8:1::11"], ["10.42.0.0/16"])


def test_the_join_address_is_not_among_the_certificates_names(load):
    settings = load("{node-name: s1, flannel-iface: wg0, server: 'https://192.0.2.10:6443', tls-san: k8s.example}")
    assert serving.own_names(settings, addresses.choose(settings, INTERFACES)) == {
        *("127.0.0.1", "::1", "localhost", "s1", "10.44.0.1", "10.43.0.1", "k8s.example"),
        *("kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"),
    }


def test_tokens():
    digest = hashlib.sha256(b"PEM\n").hexdigest()
    assert tokens.secure("PEM\n", "node", "a:b") == f"K10{digest}::node:a:b"
    assert tokens.parse(f"K10{digest}::node:a:b") == (digest, "node", "a:b")
    assert tokens.parse("plain") == ("", "", "plain")
    with pytest.raises(Fatal, match="invalid token format"):
        tokens.parse("K10plain")


@pytest.mark.parametrize(
    ("has_data", "cluster_init", "server", "expected"),
    [
        (False, False, "", Start.STANDALONE),
        (False, True, "", Start.FOUND),
        (False, False, "https://a", Start.JOIN),
        (False, True, "https://a", Start.JOIN),
        (True, True, "", Start.RESTART),
        (True, False, "https://a", Start.RESTART),
        (True, False, "", Start.RESTART),
    ],
)
def test_how_a_server_starts(has_data, cluster_init, server, expected):
    assert how_to_start(has_data, cluster_init, server) is expected


def test_a_joiner_resumes_its_seat_but_not_its_namesakes():
    members = [{"name": "db-1-00000000", "peerURLs": ["https://a:2380"]}, {"peerURLs": ["https://b:2380"]}]
    assert etcd.seat(members, "db-2-11111111", "https://b:2380") is members[1]
    assert etcd.seat(members, "db-11111111", "https://c:2380") is None
    with pytest.raises(Fatal, match="duplicate node name found"):
        etcd.seat(members, "db-1-11111111", "https://c:2380")


def test_a_broken_release_tells_its_version_and_nothing_more(tmp_path):
    build("v1.36.9+k3s1", tmp_path / "k3s", broken=True)
    version, server = (
        subprocess.run([sys.executable, "-IS", tmp_path / "k3s", word], capture_output=True, text=True)
        for word in ("--version", "server")
    )
    assert version.stdout.startswith("k3s version v1.36.9+k3s1 (")
    assert server.returncode == 1
    assert "broken on purpose" in server.stderr
