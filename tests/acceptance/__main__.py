"""Build a small cluster, serve an app, take away the active balancer, destroy it all, and write a report.

With --balancer, --server and --vip it uses machines of yours. It installs packages and k3s there and reboots one
balancer, so use only machines that you can spare. Without them it creates three VMs and a floating IP in the project of
$HCLOUD_TOKEN, which Hetzner bills.
"""

import argparse
import os
import secrets
import shutil
import sys
from pathlib import Path

from k3mesh.scaffold.answers import HOST_FORM
from k3mesh.spec.kubernetes_values import EXAMPLE_VERSION
from tests.acceptance.hetzner import Hetzner
from tests.acceptance.project import Project
from tests.acceptance.report import Report
from tests.acceptance.ssh_hosts import SshHosts
from tests.acceptance.trial import Trial


def parse():
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(prog="scripts/acceptance", description=__doc__, formatter_class=formatter)
    parser.add_argument("admin_cidr", help="this machine's address, as the cluster sees it")
    parser.add_argument("--version", default=EXAMPLE_VERSION, help="the k3s release (default: %(default)s)")
    parser.add_argument("--mirror", help="a release mirror, instead of GitHub")
    parser.add_argument("--image", help="a busybox image for the app, instead of Docker Hub's")
    parser.add_argument("--report", type=Path, default="acceptance-report.md", help="(default: %(default)s)")
    own = parser.add_argument_group("your machines", f"Each HOST is {HOST_FORM}. Repeat an option for more.")
    for role, advice in (("balancer", "two, on one segment"), ("server", "one or three"), ("agent", "any number")):
        own.add_argument(f"--{role}", action="append", default=[], metavar="HOST", help=advice)
    own.add_argument("--vip", help="a free address on the balancers' segment")
    parser.add_argument_group("Hetzner").add_argument("--location", help="(default: fsn1)")
    options = parser.parse_args()
    options.own = bool(options.balancer or options.server or options.agent or options.vip)
    if options.own and not (options.balancer and options.server and options.vip):
        parser.error("your own machines need --balancer, --server and --vip")
    if options.own and options.location:
        parser.error("--location is for Hetzner, and has no effect on your own machines")
    if not options.own and "HCLOUD_TOKEN" not in os.environ:
        parser.error("name your machines, or set HCLOUD_TOKEN to a read-write token of a project that you can spare")
    if missing := [program for program in ("pulumi", "kubectl", "ssh") if not shutil.which(program)]:
        parser.error(f"install {' and '.join(missing)} first")
    if options.report.is_dir() or not os.access(options.report.parent, os.W_OK):
        parser.error(f"cannot write {options.report}")
    return options


def main():
    options = parse()
    report = Report()
    project = Project(f"accept-{secrets.token_hex(3)}")
    place = (SshHosts if options.own else Hetzner)(project, options)
    try:
        Trial(project, place, report).run(options.image)
    finally:
        options.report.write_text(report.text())
    print(f"{'Passed' if report.passed else 'Failed'}. Read {options.report}, and please send it to us.")
    return 0 if report.passed else 1


if __name__ == "__main__":
    sys.exit(main())
