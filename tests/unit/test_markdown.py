"""`k3mesh plan --markdown`, as a Markdown parser reads it."""

import pytest
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from k3mesh.cli.main import app
from k3mesh.cli.plan.markdown import markdown
from k3mesh.cli.plan.report import Report
from k3mesh.plan import plan_settings
from tests.unit.layouts import HETZNER, ROOT, SEGMENT, edited
from tests.unit.test_forecast import foresee

html = MarkdownIt("commonmark").enable("table").render


@pytest.mark.parametrize(
    ("changes", "first"),
    [
        ({}, "No edit calls for"),
        ({"version": "v1.37.0+k3s1"}, "<td>restart</td>\n<td>server-1</td>"),
        ({"network.podCidr": "10.48.0.0/16"}, "<li>network.podCidr: is fixed at bootstrap"),
    ],
)
def test_what_would_happen_comes_before_the_layout(changes, first):
    page = html(markdown(Report(plan_settings(edited(SEGMENT, changes)), foresee(SEGMENT, changes))))
    assert page.index(first) < page.index("<details><summary>Nodes</summary>")


def test_users_text_stays_text():
    page = html(markdown(Report(plan_settings(edited(SEGMENT, {"pools.agent.site": "<b>a|b</b> *c* [d](e)"})))))
    assert "<td>192.0.2.31<br>&lt;b&gt;a|b&lt;/b&gt; *c* [d](e)</td>" in page


def test_500_nodes_fit_a_comment():
    text = markdown(Report(plan_settings(edited(HETZNER, {"pools.web.count": 495, "network.podCidr": "10.48.0.0/14"}))))
    assert ("And 450 more." in text, len(text) < 65_536) == (True, True)


def test_a_refused_file_is_markdown_too(tmp_path):
    (file := tmp_path / "Pulumi.a.yaml").write_text((ROOT / "stacks/Pulumi.three.yaml").read_text())
    assert CliRunner().invoke(app, ["plan", "--markdown", str(file)]).stdout.startswith("### Cluster three")
    file.write_text(file.read_text().replace("role: server", "role: sever"))
    result = CliRunner().invoke(app, ["plan", "--markdown", str(file)])
    assert (result.exit_code, "<li>pools.node.role: " in html(result.stdout)) == (2, True)
