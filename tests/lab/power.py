"""A host's power supply: one process that runs it, and runs it again when it reboots."""

import sys

from tests.lab.hosts import open_host
from tests.lab.sandbox import Sandbox


def main(lab_name, host_name):
    host = open_host(Sandbox(lab_name), host_name)
    while not host.switched_off.exists() and host.run():
        pass


if __name__ == "__main__":
    main(*sys.argv[1:])
