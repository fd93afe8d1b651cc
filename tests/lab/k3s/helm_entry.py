"""What runs in a Helm Job's pod, deciding as klipper-helm does between install, upgrade, reinstall and giving up."""

import argparse
import os
import signal
import subprocess
import sys
from functools import reduce
from pathlib import Path

import yaml

from . import helm_yaml, paths, traefik_chart, traefik_values
from .addresses import host_port
from .client import Client, tls
from .helm_jobs import VALUES
from .helm_release import Release
from .objects import SYSTEM, Objects, new
from .process import Failure

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def main(arguments):
    signal.signal(signal.SIGTERM, lambda *_: os._exit(143))  # a pod's first process has no default for it
    address = host_port(os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"])
    token = (_ACCOUNT / "token").read_text()
    objects = Objects(Client(address, tls(_ACCOUNT / "ca"), {"Authorization": f"Bearer {token}"}), "helm")
    documents = [path.read_text() for path in sorted(Path(VALUES).glob("*.yaml"))]
    try:
        run(objects, arguments, os.environ, documents)
    except Failure as error:
        _say(error)
        Path("/dev/termination-log").write_text(f"{error}\n")
        sys.exit(1)


def _say(text):
    print(text, flush=True)


def _parse(arguments):
    parser = argparse.ArgumentParser()
    parser.add_argument("action")
    for flag in ("--namespace", "--version"):
        parser.add_argument(flag)
    for flag in ("--create-namespace", "--take-ownership"):
        parser.add_argument(flag, action="store_true")
    for flag in ("--set", "--set-string"):
        parser.add_argument(flag, action="append", default=[])
    return parser.parse_args(arguments)


def run(objects, arguments, environment, documents):
    options = _parse(arguments)
    release = Release(objects, environment["NAME"], environment["TARGET_NAMESPACE"])
    if options.action == "delete":
        release.uninstall()
        _say(f'release "{release.name}" uninstalled')
        return
    orders = objects.find(new("v1", "ConfigMap", "lab-helm", SYSTEM)) or {}
    if (order := orders.get("data", {}).get(release.name)) == "skip":  # as a retried job of spring 2026 may
        objects.patch(orders, {"data": {release.name: None}})
        return
    upgrade = _prepare(release, environment["FAILURE_POLICY"])
    _say(f"Upgrading {release.name}" if upgrade else "Installing helm chart")
    if paths.HELM.exists() and environment["REPO"].startswith("http://"):
        _real_helm("upgrade" if upgrade else "install", arguments[1:], environment)
        return
    try:
        _install(objects, release, options, environment["CHART"], documents, order)
    except Failure as error:
        raise Failure(f"Error: {'UPGRADE' if upgrade else 'INSTALLATION'} FAILED: {error}") from error
    _say("STATUS: deployed")


def _real_helm(verb, flags, environment):
    """For a chart in a repository of the lab's own."""
    name, chart = environment["NAME"], environment["CHART"].rpartition("/")[2]
    values = [f"--values={path}" for path in sorted(Path(VALUES).glob("*.yaml"))]
    command = [paths.HELM, verb, name, chart, f"--repo={environment['REPO']}", *flags, *values]
    if subprocess.run(command, env=dict(environment, HOME="/tmp")).returncode:
        raise Failure(f"helm {verb} failed")


def _prepare(release, policy):
    """Deal with what the last attempt left. Returns whether there is a release to upgrade."""
    status = release.status
    if status in ("pending-install", "pending-upgrade"):
        _say(f"Previous helm job was interrupted, updating status from {status} to failed")
        release.set_status("failed")
    if status in (None, "deployed", "pending-upgrade"):
        return status is not None
    if policy != "reinstall":
        raise Failure(
            f"Release status is 'failed' and failure policy is '{policy}', not 'reinstall';"
            " waiting for operator intervention"
        )
    _say("Uninstalling failed helm chart")
    release.uninstall()
    return False


def _install(objects, release, options, chart, documents, order):
    if order not in (None, "fail", "hang"):
        raise Failure(f"ConfigMap lab-helm says {order!r}; it may say fail, hang or skip")
    layers = [*map(_load, documents), *_set_layers(options)]
    manifest = []
    if chart == traefik_values.CHART:
        manifest = traefik_chart.render(traefik_values.resolve(layers), release.namespace)
    if not options.take_ownership:
        release.check_ownership(manifest)
    if options.create_namespace:
        objects.put(new("v1", "Namespace", release.namespace))
    release.roll_out(manifest, lambda: _obey(order), reduce(_merged, layers, {}), options.version)
    if not manifest:
        _say(f"The lab does not have the chart {chart}, so it was not really installed")


def _merged(lower, upper):
    if isinstance(lower, dict) and isinstance(upper, dict):
        return lower | {key: _merged(lower.get(key), value) for key, value in upper.items()}
    return upper


def _obey(order):
    if order == "fail":
        raise Failure("a hook failed, as ConfigMap lab-helm asks")
    while order == "hang":
        _say("Hanging, as ConfigMap lab-helm asks")
        signal.pause()


def _load(text):
    try:
        values = helm_yaml.load(text) or {}
    except yaml.YAMLError:
        values = None  # the parser's message would quote a line of it
    if not isinstance(values, dict):
        raise Failure("failed to parse values: not a YAML mapping")
    return values


def _set_layers(options):
    for pairs, convert in ((options.set, yaml.safe_load), (options.set_string, str)):
        for key, _, text in (pair.partition("=") for pair in pairs):
            value = convert(text)
            for name in reversed(key.split(".")):
                value = {name: value}
            yield value
