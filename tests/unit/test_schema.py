"""`k3mesh schema`, as the jsonschema library reads it."""

import json

import pytest
import yaml
from jsonschema import Draft7Validator
from typer.testing import CliRunner

from k3mesh.cli.main import app
from k3mesh.plan import plan_settings
from k3mesh.spec import ClusterSpec
from k3mesh.spec.stack_file import SECRET_KEYS
from tests.docs.test_examples import PAGES, blocks
from tests.unit.layouts import HETZNER, REMOVED, SEGMENT, STACKS, edited, problems_of

HOST = "pools.agent.hosts.agent-1"
SHORTHANDS = [
    {HOST: "192.0.2.31"},
    {HOST: ["192.0.2.31", "2001:db8::31"]},
    {f"{HOST}.generation": 2, f"{HOST}.nat": "no", f"{HOST}.site": "Büro 2"},
    {"adminCidrs": "198.51.100.7"},
    {"adminCidrs": "198.51.100.7/32, 2001:db8::/32"},
    {"adminCidrs": REMOVED, "admin_cidrs": ["198.51.100.7"], "drain-timeout": 60},
    {"endpoint.dnsNames": "K8s.example.com.", "offline": "agent-1", "network": None, "name": "Prod"},
    {"version": "1.36.2"},
    {"pools.agent.labels": {"tier": "edge", "rack": 7, "gpu": True, "bare": None}},
    {"pools.agent.labels": ["tier=edge"], "pools.agent.taints": "gpu=yes:NoSchedule"},
    {"pools.agent.taints": [{"key": "gpu", "effect": "NoExecute"}]},
    {"k3s": {"disable": "metrics-server", "kubelet_arg": ["max-pods=200"], "v": 2, "etcd-s3-timeout": "5m"}},
    {"ingress": False, "forward.db": 5432},
    {"ingress": "unmanaged"},
    {"rancher": False},
    {"ingress": "own", "forward.db": {"port": 5432, "pools": "agent"}},
    {"ingress": {"controller": True, "values": {"logs": {"access": {"enabled": True}}}}},
    {"registries": {"mirrors": {"docker.io": "mirror.example.com", "*": None, "ghcr.io": ["https://example.com"]}}},
    {"backups": {"schedule": "0 */6 * * *", "s3": {"bucket": "mine"}}},
]
MISTAKES = [
    {"adminCidr": ["198.51.100.7/32"]},
    {"adminCidrs": ["198.51.100"]},
    {"version": REMOVED},
    {"version": "latest"},
    {"name": "my_cluster"},
    {"network.mtu": 900},
    {"network.port": 70000},
    {"endpoint.virtualMac": "maybe"},
    {"pools.agent.role": "worker"},
    {"pools.agent.role": REMOVED},
    {"pools.agent.taints": ["gpu=yes:Never"]},
    {"pools.web": {"role": "agent", "count": 1, "type": "cpx22", "location": "fsn2"}},
    {"pools.my_pool": {"role": "agent", "count": 1, "type": "cpx22", "location": "fsn1"}},
    {HOST: {"adress": "192.0.2.31"}},
    {f"{HOST}.port": "ssh"},
    {"k3s.kubelet-args": ["max-pods=200"]},
    {"pools.agent.k3s.node-ip": "192.0.2.31"},
    {"ingress": "nginx"},
    {"rancher": {"hostnme": "rancher.example.com"}},
    {"forward.db": {"prot": 5432}},
    {"backups.s3": {"buckett": "mine"}},
]


@pytest.fixture(scope="module")
def schema():
    return json.loads(CliRunner().invoke(app, ["schema", "--json"]).stdout)


@pytest.fixture(scope="module")
def validator(schema):
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


def stack(cluster, **others):
    return {"config": {"k3mesh:cluster": cluster} | others}


@pytest.mark.parametrize("path", STACKS, ids=lambda path: path.name)
def test_every_example_is_valid(validator, path):
    validator.validate(yaml.safe_load(path.read_text()))


def test_every_setting_in_the_manual_is_valid(validator):
    for fragment in blocks("yaml", PAGES[1:]):
        validator.validate(stack(HETZNER | yaml.safe_load(fragment)))


@pytest.mark.parametrize("changes", SHORTHANDS, ids=str)
def test_a_shorthand_that_the_plan_takes_is_valid(validator, changes):
    plan_settings(written := edited(SEGMENT, changes))
    validator.validate(stack(written))


@pytest.mark.parametrize("changes", MISTAKES, ids=str)
def test_a_mistake_that_the_plan_refuses_is_invalid(validator, changes):
    assert problems_of(written := edited(SEGMENT, changes))
    assert not validator.is_valid(stack(written))


def test_secrets_and_the_keys_of_others_are_allowed_but_no_typo_of_ours(validator):
    secrets = {f"k3mesh:{key}": {"secure": "v1:abc"} for key in SECRET_KEYS} | {"hcloud:token": {"secure": "v1:abc"}}
    whole = stack(SEGMENT, **secrets, **{"aws:tags": {"a": [1]}}) | {"encryptionsalt": "v1:a", "environment": ["x"]}
    validator.validate(whole)
    validator.validate(stack(SEGMENT, registryPasswords={"ghcr.io": {"secure": "v1:abc"}}))
    validator.validate(stack(SEGMENT) | {"defaults": {"user": "ops"}})
    validator.validate({"config": {"cluster": json.dumps(SEGMENT)}})
    for key in ("k3mesh:sshPrivatKey", "k3mesh:clusters", "pools"):
        assert not validator.is_valid(stack(SEGMENT, **{key: "x"}))
    assert not validator.is_valid(stack(SEGMENT) | {"pools": {}})
    assert not validator.is_valid({"config": {"cluster": edited(SEGMENT, {"nmae": "x"})}})


def test_every_key_of_the_models_is_offered_once_with_a_description(schema):
    definitions = schema["definitions"]
    assert set(definitions["ClusterSpec"]["properties"]) == set(ClusterSpec.spellings().values())
    for name, definition in definitions.items():
        assert [key for key, one in definition["properties"].items() if not one.get("description")] == [], name
    assert definitions["Network"]["properties"]["mtu"]["default"] == 1420
