"""Reading the roster, on which it depends whether a departing VM is drained before it is deleted."""

import pytest

from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.plan.mesh import Login
from k3mesh.remote.access import Access, Keyring
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure, HostFailure

SILENT, BLANK = "silent", None


class Keepers(Fleet):
    """Each host answers with a roster of the given serial. Those named `old-*` have left the plan."""

    def __init__(self, serials):
        contacts = {name: Login(address=name) for name in serials}
        planned = {name: login for name, login in contacts.items() if not name.startswith("old")}
        super().__init__(Access(keyring=Keyring(owner="", seed="", vm_key=""), logins=planned, contacts=contacts))
        self.serials = serials

    def call(self, name, verb, **_):
        if self.serials[name] == SILENT:
            raise HostFailure(name, "no answer")
        return self.serials[name] and {"serial": self.serials[name]}


@pytest.mark.parametrize(
    ("serials", "newest"),
    [
        ({"a": 3, "b": 7, "c": SILENT}, 7),
        ({"a": BLANK, "old-1": 4}, 4),
        ({"a": BLANK, "old-1": SILENT}, 0),
    ],
)
def test_the_newest_copy_wins(serials, newest):
    with Keepers(serials) as fleet:
        assert read_roster(fleet).serial == newest


def test_silence_is_not_taken_for_an_empty_roster():
    with Keepers({"a": SILENT, "b": SILENT}) as fleet:
        with pytest.raises(Failure, match="could not be read"):
            read_roster(fleet)
        assert read_roster(fleet, best_effort=True).serial == 0
