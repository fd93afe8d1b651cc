"""What k3mesh writes for Helm and kubectl is read back as it was meant."""

import pytest
import yaml
from hypothesis import given, strategies as st

from k3mesh.plan import plan_settings
from k3mesh.render import packaged
from k3mesh.render.yaml_text import yaml_text
from tests.lab.k3s import helm_yaml
from tests.unit.layouts import SEGMENT, edited, seeded

# As sigs.k8s.io/yaml v1.4.0 read them without quotes.
NOT_TEXT = {"y": True, "N": False, "1e3": 1000, "08": 8, "0o17": 15, "0X1F": 31, "-.5": -0.5, "1_e3": 1000}
NOT_TEXT |= {"0812345678901234": 812345678901234, "12345678901234e5": 1.2345678901234e18, "0e12345678901234": 0}
TEXT = ["123e456789012345", "1e", "e3", "yEs", "2026-1-2", "10.0.0.1", "3600s", "0x", "_1", "v1.10", "inf"]


def traefik_text(values):
    plan = plan_settings(edited(SEGMENT, {"ingress.values": values}))
    return packaged.traefik_config(plan.ingress, plan.spec.version, plan.addons)["spec"]["valuesContent"]


@pytest.mark.parametrize("word", NOT_TEXT)
def test_text_that_helm_would_misread_is_quoted(word):
    assert helm_yaml.load(f"k: {word}") == {"k": NOT_TEXT[word]}
    assert yaml_text({word: [word]}) == f"'{word}':\n- '{word}'\n"
    assert helm_yaml.load(traefik_text({"podLabels": {"a": word}}))["podLabels"] == {"a": word}


@pytest.mark.parametrize("word", TEXT)
def test_other_text_keeps_its_bytes(word):
    assert helm_yaml.load(f"k: {word}") == {"k": word}
    assert yaml_text({"k": word}) == f"k: {word}\n"


@seeded(300)
@given(st.text("0189_.eE+-xob:yn", min_size=1, max_size=6))
def test_any_text_stays_text(word):
    assert helm_yaml.load(yaml_text({word: word})) == yaml.safe_load(yaml_text({word: word})) == {word: word}


def test_a_revision_that_looks_like_a_number_stays_text(monkeypatch):
    monkeypatch.setattr(packaged, "digest", lambda _: "1234567890123e45")
    annotations = helm_yaml.load(traefik_text({}))["deployment"]["podAnnotations"]
    assert annotations == {packaged.REVISION: "1234567890123e45"}
