"""`python -m tests.release`: pin a release, or record how today's rendered files differ from the pinned ones."""

import argparse
import sys

from tests.lab.shell import CHECKOUT, LabError, say, write
from tests.release import golden, state
from tests.release.pins import PINS


def record(pins):
    for pin in pins:
        changes = golden.todays_changes(pin)
        heading = f"How today's files differ from {pin.commit}'s. Written by `python -m tests.release record`.\n"
        write(pin.changes, heading + "".join(changes))
        print(f"{pin.changes.relative_to(CHECKOUT)}: {len(changes)} differences")


def pin_files(pins):
    """What exists is never written again."""
    for pin in pins:
        if not pin.golden.exists():
            write(pin.golden, golden.rendered_by_the_release(pin))
    record(pins)


def pin_states(pins):
    for pin in pins:
        if not pin.deployed.exists():
            say(f"deploying {pin.stack} with {pin.commit}")
            state.keep(pin)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.release")
    commands = parser.add_subparsers(required=True)
    for name, action, text in (
        ("record", record, "rewrite tests/release/changes/ from today's rendering"),
        ("pin-files", pin_files, "render each tests/release/COMMIT/stacks/*.yaml that is new, with COMMIT's code"),
        ("pin-states", pin_states, "deploy each of those on the lab with COMMIT's code, and keep its state"),
    ):
        commands.add_parser(name, help=text).set_defaults(action=action)
    try:
        parser.parse_args().action(PINS)
    except LabError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
