"""Merging the admin's login into a kubeconfig that holds other things."""

import base64
import json

import pytest
import yaml

from k3mesh.cli.kubeconfig.merge import merge
from k3mesh.remote.report import Failure
from tests.lab.k3s import helm_yaml
from tests.unit.made_up_facts import certificate


def data(text):
    return base64.b64encode(text.encode()).decode()


def admin_of(authority, signer, server="https://192.0.2.100:6443", name="prod"):
    login = certificate(name="system:admin", issuer="k3s-client-ca@1", signer=signer)
    return yaml.safe_dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": {"server": server, "certificate-authority-data": data(authority)}}],
            "users": [{"name": name, "user": {"client-certificate-data": data(login), "client-key-data": "a2V5"}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }
    )


AUTHORITY = certificate()
OURS, RENEWED = admin_of(AUTHORITY, b"ours"), admin_of(AUTHORITY, b"ours", "https://192.0.2.101:6443")
# Bootstrapped in the same second, so even its CAs have the same names.
NAMESAKE = admin_of(certificate(), b"theirs", "https://192.0.2.200:6443")
HAND_WRITTEN = """\
# My clusters
apiVersion: v1
clusters:
  # the old one
  - name: 007
    cluster: {server: "https://192.0.2.7"}   # by VPN
contexts:
- context:
    cluster: 007
    user: on
  name: work
users: # none yet
current-context: work
preferences: {colors: yes}
x-mine: 2020-01-01"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "config"


def login(*files, context="prod"):
    """What kubectl would use."""
    documents = [yaml.safe_load(file.read_text()) for file in files]

    def named(kind, name):
        return next(one[kind] for each in documents for one in each.get(f"{kind}s") or [] if one["name"] == name)

    names = named("context", context)
    return named("cluster", names["cluster"]) | named("user", names["user"])


def login_in(admin):
    document = yaml.safe_load(admin)
    return document["clusters"][0]["cluster"] | document["users"][0]["user"]


@pytest.mark.parametrize("name", ["y", "1e3", "08"])
def test_a_name_that_kubectl_would_take_for_a_number_or_boolean_is_quoted(file, name):
    merge(admin_of(AUTHORITY, b"ours", name=name), [file], name, use=True)
    # kubectl reads with the same library as Helm.
    read = helm_yaml.load(file.read_text())
    assert read["current-context"] == read["clusters"][0]["name"] == read["contexts"][0]["context"]["user"] == name


def test_a_new_file_is_private_and_current_and_a_second_run_changes_nothing(tmp_path):
    file = tmp_path / ".kube/config"
    assert merge(OURS, [file], "prod", use=False).current
    assert yaml.safe_load(file.read_text()) == yaml.safe_load(OURS)
    assert (file.stat().st_mode & 0o777, list(file.parent.iterdir())) == (0o600, [file])
    assert not merge(OURS, [file], "prod", use=False).changed


def test_comments_and_spelling_stay_and_so_does_the_current_context(file):
    file.write_text(HAND_WRITTEN)
    assert not merge(OURS, [file], "prod", use=False).current
    assert merge(RENEWED, [file], "prod", use=False).changed
    assert login(file) == login_in(RENEWED)
    text = file.read_text()
    assert [line for line in HAND_WRITTEN.splitlines() if line.removeprefix("users:").strip() not in text] == []
    assert merge(RENEWED, [file], "prod", use=True).current
    assert file.read_text() == text.replace("current-context: work", "current-context: prod")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# nothing yet",
        "{}",
        json.dumps(yaml.safe_load(NAMESAKE.replace("prod", "other")), indent=2),
        "apiVersion: v1\nclusters: null\ncontexts: null\ncurrent-context: ''\nkind: Config\nusers: null\n",
        "---\r\nkind: Config\r\nusers:\r\n- name: é\r\n  user: {}\r\n",
        "x: &list [{name: a, user: {}}]\nusers: *list\n",
    ],
)
def test_any_shape_of_file_gains_the_context_and_loses_nothing(file, text):
    file.write_bytes(text.encode())
    merge(OURS, [file], "prod", use=False)
    merge(RENEWED, [file], "prod", use=False)
    assert login(file) == login_in(RENEWED)
    after = yaml.safe_load(file.read_text())
    for key, value in (yaml.safe_load(text) or {}).items():
        assert not value or after[key] == value or (key != "x" and after[key][1:] == value)


def test_a_refresh_keeps_what_the_user_added(file):
    file.write_text(OURS.replace("    user: prod", "    user: prod\n    namespace: shop"))
    file.write_text(file.read_text().replace("    server:", "    proxy-url: socks5://localhost:1080\n    server:"))
    merge(RENEWED, [file], "prod", use=False)
    assert login(file) == login_in(RENEWED) | {"proxy-url": "socks5://localhost:1080"}
    assert [len(yaml.safe_load(file.read_text())[key]) for key in ("clusters", "users", "contexts")] == [1, 1, 1]
    assert "namespace: shop" in file.read_text()


def test_another_clusters_entries_of_the_same_name_are_left_beside_ours(file):
    theirs = yaml.safe_load(NAMESAKE)
    theirs["contexts"][0]["name"] = "theirs"
    file.write_text(yaml.safe_dump(theirs))
    for admin in (OURS, RENEWED):
        merge(admin, [file], "prod", use=False)
        assert (login(file), login(file, context="theirs")) == (login_in(admin), login_in(NAMESAKE))
    assert len(yaml.safe_load(file.read_text())["users"]) == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (NAMESAKE, "is another cluster's"),
        (OURS.replace("client-certificate-data", "token"), "logs in as another user"),
        ("users: [secret-key\n", "is not valid YAML at line 2"),
        ("a: 1\n---\nb: 2\n", "is not valid YAML"),
        ("just words", "is not a kubeconfig"),
        ("kind: Pod", "is not a kubeconfig"),
        ("clusters: {a: b}", "clusters must list entries"),
    ],
    ids=lambda text: text[:20],
)
def test_what_cannot_be_merged_safely_is_refused_untouched(file, text, words):
    file.write_text(text)
    with pytest.raises(Failure, match=words) as refused:
        merge(OURS, [file], "prod", use=True)
    assert (file.read_text(), list(file.parent.iterdir())) == (text, [file])
    assert "secret-key" not in str(refused.value)


def test_a_folder_and_a_file_that_kubectl_has_locked_are_refused(file):
    with pytest.raises(Failure, match="is not a file"):
        merge(OURS, [file.parent], "prod", use=False)
    file.with_name("config.lock").touch()
    with pytest.raises(Failure, match="Another program is changing"):
        merge(OURS, [file], "prod", use=False)
    assert [path.name for path in file.parent.iterdir()] == ["config.lock"]


def test_a_symlink_stays_one(file, tmp_path):
    target = tmp_path / "dotfiles"
    target.write_text(HAND_WRITTEN)
    file.symlink_to(target.name)
    merge(OURS, [file], "prod", use=False)
    assert file.is_symlink()
    assert (login(target), target.stat().st_mode & 0o777) == (login_in(OURS), 0o600)


def test_a_list_of_files_is_read_as_kubectl_reads_it(tmp_path):
    absent, first, second, empty = files = [tmp_path / name for name in ("absent", "first", "second", "empty")]
    first.write_text("kind: Config\n")
    second.write_text(NAMESAKE)
    empty.touch()
    with pytest.raises(Failure, match=f"in {second} is another cluster's"):
        merge(OURS, files, "prod", use=False)

    done = merge(OURS, files, "new", use=False)
    assert (done.file, done.current) == (first, False)
    assert (absent.exists(), second.read_text(), empty.read_text()) == (False, NAMESAKE, "")
    assert merge(RENEWED, [second, first], "new", use=False).file == first
    assert (login(first, second, context="new"), login(first, second)) == (login_in(RENEWED), login_in(NAMESAKE))
