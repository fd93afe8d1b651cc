"""Today's k3mesh and the release, in turns on the same lab. It needs the git history."""

from tests.release.pins import unpack

RELEASE, TODAY = "cb13ab2", "today"


def in_turns(site, run):
    """The name of each, and its environment. They take turns at going first, which may warm the disk for the other."""
    both = [(TODAY, {}), (RELEASE, unpack(RELEASE, site.lab.folder / RELEASE))]
    return both[::-1] if run % 2 else both


def compare(figures, name, seconds, most=None):
    figures.record(name, "s", seconds[TODAY], seconds[RELEASE])
    figures.record(f"{name}, over {RELEASE}", "x", seconds[TODAY] / seconds[RELEASE], most=most)
