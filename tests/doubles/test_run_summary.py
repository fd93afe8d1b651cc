"""What `pulumi preview` and the end of `up` say under the real engine. No phase runs, so nothing is dialled."""

import json
from contextlib import contextmanager

import pytest

from tests.doubles.hetzner_stack import HetznerStack
from tests.lab.hetzner import serve_on_loopback
from tests.lab.shell import CHECKOUT
from tests.unit.layouts import HETZNER, SEGMENT, SINGLE, edited, hosts

pytestmark = [pytest.mark.engine, pytest.mark.full]

UPGRADED = HETZNER | {"version": "v1.37.2+k3s1"}
ROLL = "server-1, server-2, server-3: restart in turn, v1.36.2 to v1.37.2"
TWO_CLUSTERS = """\
import json, os, pulumi
from pulumi_command import local
from k3mesh import Cluster

settings = json.loads(os.environ["CLUSTERS"])
ours = pulumi.ComponentResource("theirs:index:Platform", "platform")
if "RANGE" in os.environ:
    made = local.Command("range", triggers=[os.environ["RANGE"]])
    settings["a"]["adminCidrs"] = [made.id.apply(lambda _: os.environ["RANGE"])]
for name, spec in settings.items():
    aliases = [pulumi.Alias(name="a")] if name == "renamed" else []
    Cluster(name, spec | {"applyOverSsh": True}, pulumi.ResourceOptions(parent=ours, aliases=aliases))
"""


@contextmanager
def new_stack(folder):
    with serve_on_loopback() as api:
        yield HetznerStack(api, folder)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """Its tests are steps."""
    with new_stack(tmp_path_factory.mktemp("stack")) as stack:
        # An `up` reads the state when it has already written some of it.
        del stack.environment["PULUMI_SKIP_CHECKPOINTS"]
        yield stack


def told(said, cluster="k3mesh"):
    """The lines under that cluster in Pulumi's diagnostics."""
    section = (
        said.partition("Diagnostics:")[2].partition(f"k3mesh:index:Cluster ({cluster}):\n")[2].partition("\n\n")[0]
    )
    return [line.strip() for line in section.splitlines()]


def preview(stack, written, *flags):
    stack.configure(written)
    return told(stack.pulumi("preview", *flags).stdout)


def test_the_first_up_ends_with_what_changed_and_what_to_run(stack):
    assert "server-2, server-3, web-1, web-2: new VM (cpx22 in fsn1), and joins the cluster" in preview(stack, HETZNER)
    assert told(stack.up()) == [
        "Changed in this run:",
        "lb-1, lb-2: starts balancing",
        "server-1: starts the cluster, with v1.36.2+k3s1",
        "server-2, server-3, web-1, web-2: joins the cluster",
        "Next: k3mesh kubeconfig --stack test, then k3mesh doctor --stack test",
    ]


def test_with_no_changes_nothing_is_said_and_the_state_keeps_its_resources(stack):
    def urns():
        return {one["urn"] for one in json.loads(stack.state_file.read_text())["checkpoint"]["latest"]["resources"]}

    before = urns()
    assert told(stack.up("--expect-no-changes")) == []
    assert urns() == before


def test_a_saved_plan_holds_for_a_label(stack, tmp_path):
    labelled, plan = edited(HETZNER, {"pools.web.labels": {"tier": "web"}}), tmp_path / "plan.json"
    stack.environment["PULUMI_EXPERIMENTAL"] = "true"
    assert preview(stack, labelled, f"--save-plan={plan}") == ["On the hosts:", "web-1, web-2: label tier=web"]
    assert "web-1, web-2: label tier=web" in told(stack.up(f"--plan={plan}"))
    del stack.environment["PULUMI_EXPERIMENTAL"]


def test_what_is_destroyed_is_a_warning_as_the_docs_show(stack):
    shown = (CHECKOUT / "docs/operations.md").read_text().partition("```text\n")[2].partition("```")[0]
    edit = {"version": "v1.36.3+k3s1", "pools.web.count": 1, "pools.web.labels": {"tier": "front"}}
    said = preview(stack, edited(HETZNER, edit))
    assert said == told(shown)
    assert said[-2:] == ["warning: THIS DESTROYS:", "web-2: drained, and its VM and disk deleted"]


def test_a_preview_refuses_what_the_hosts_would(stack):
    stack.configure(HETZNER | {"version": "v1.35.0+k3s1"})
    stack.pulumi("config", "set", "--secret", "serverToken", input="another-token-altogether")
    said = stack.failing("preview")
    assert "serverToken: is not the one that the cluster has" in said
    assert "version: v1.35.0+k3s1 is a downgrade" in said
    assert "record it with pulumi up --skip-preview" in said
    assert "another-token" not in said


def test_a_quorum_at_risk_is_only_a_warning_since_a_restore_may_have_made_etcd_smaller(stack):
    said = preview(stack, HETZNER | {"offline": ["server-2", "server-3"]})
    assert "pulumi up will stop at the servers: only 1 of etcd's 3 members" in said[-1]


def test_after_a_failed_upgrade_the_preview_has_it_still_and_lets_it_be_taken_back(stack):
    stack.configure(UPGRADED)
    stack.environment["FAILING_PHASE"] = "servers"
    assert told(stack.failing_up()) == []
    del stack.environment["FAILING_PHASE"]
    assert ROLL in preview(stack, UPGRADED)
    assert ROLL.replace("v1.36.2 to v1.37.2", "v1.37.2 to v1.36.2") in preview(stack, HETZNER)


def test_a_rotation_and_a_removal_are_told_at_the_end(stack):
    stack.configure(edited(HETZNER, {"rotate": 1, "pools.web.count": 1}))
    said = told(stack.up())
    assert "server-1, server-2, server-3: new credentials; restarts twice, in turn" in said
    assert said[-2:] == [
        "web-2: drained, and its VM and disk deleted",
        "Next: k3mesh kubeconfig --stack test, then k3mesh doctor --stack test",
    ]


def test_each_cluster_of_another_program_has_its_own(tmp_path):
    other = edited(SINGLE, {"name": "other", "pools.server": hosts("server", server_1="192.0.2.77")})
    with new_stack(tmp_path) as stack:
        (tmp_path / "__main__.py").write_text(TWO_CLUSTERS)

        def run(*argv, clusters, **environment):
            stack.environment |= {"CLUSTERS": json.dumps(clusters), **environment}
            return stack.pulumi(*argv).stdout

        said = run("up", "--yes", "--skip-preview", clusters={"a": SEGMENT, "a-b": other})
        assert told(said, "a-b")[-1].endswith("k3mesh doctor --stack test --cluster other")

        said = run("preview", clusters={"a": SEGMENT, "a-b": edited(other, {"pools.server.labels": {"a": "b"}})})
        assert (told(said, "a"), told(said, "a-b")[-2:]) == ([], ["On the hosts:", "server-1: label a=b"])

        said = run("preview", clusters={"renamed": SEGMENT | {"drainTimeout": 9}, "a-b": other})
        assert told(said, "renamed")[0].endswith("The state has the cluster under another name.")

        said = run("preview", clusters={"a": SEGMENT, "a-b": other}, RANGE="198.51.100.8/32")
        assert told(said, "a")[0].startswith("Some settings are not known until pulumi up")
