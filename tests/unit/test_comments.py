"""A changed comment has no effect on a service, and any other change has."""

import pytest

from k3mesh.node import services, system
from k3mesh.plan import plan_settings
from k3mesh.render.k3s import k3s_service
from k3mesh.render.service import File, Service
from tests.unit.layouts import SEGMENT, edited


@pytest.fixture
def effect(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "STATE", tmp_path)

    def of(old, new):
        path = tmp_path / new.path.rpartition("/")[2]
        system.write(path, old, new.mode)
        service = Service(unit="any.service", files=[new.model_copy(update={"path": str(path)})])
        return services.needed_effect(service.model_dump())

    return of


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("a.service", "# one\n[Service]\nType=exec\n", "[Service]\n\n# two\nType=exec\n", None),
        ("a.cfg", "global\n    # one\n    user a\n", "global\n    # two\n    user a\n", None),
        ("a.cfg", "global\n    user a\n", "global\n    # user a\n", "restart"),
        ("a.yaml", "# one\nkey: a\n", "# two\nkey: a\n", None),
        ("a.yaml", "password: 'long\n  #one'\n", "password: 'long\n  #two'\n", "restart"),
        ("a.yaml", 'key: "a #one"\n', 'key: "a #two"\n', "restart"),
        ("a.py", '"""One."""\ndef f():\n    return 1  # one\n', 'def f():\n    """Two."""\n    return 1\n', None),
        ("a.py", 'text = """\n# one\n"""\n', 'text = """\n# two\n"""\n', "restart"),
        ("a.py", "def damaged(\n", "pass\n", "restart"),
    ],
)
def test_only_settings_count(effect, name, old, new, expected):
    assert effect(old, File(path=name, content=new)) == expected


def test_k3s_restarts_for_the_mtu_though_only_a_comment_holds_it(effect):
    def config(mtu):
        return k3s_service(plan_settings(edited(SEGMENT, {"network.mtu": mtu})).k3s, "agent-1", {}, {}).files[0]

    assert effect(config(1420).content, config(1380)) == "restart"
    assert effect(config(1420).content.replace("# flannel", "# Flannel"), config(1420)) is None
