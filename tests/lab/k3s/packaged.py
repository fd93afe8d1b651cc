"""The packaged components: what each server applies when it starts, and the controllers that one server runs."""

import time

import yaml

from . import config, coredns, helm_controller, helm_crds, pods, servicelb, traefik_values
from .client import MERGE, STRATEGIC
from .objects import SYSTEM, Objects, difference, marked, new
from .process import retry

_OWNER = "objectset.rio.cattle.io/owner-name"
_POLL_SECONDS = 2


def deploy(api, settings):
    objects = Objects(api, f"deploy@{settings.node_name}")
    for definition in helm_crds.definitions():
        retry("Waiting to create the CRDs", lambda item=definition: objects.put(item))
    for name, manifest in {"coredns": coredns.manifest(config.shared(settings)), "traefik": [traefik_chart()]}.items():
        step = _remove if name in settings.list("disable") else _apply
        for item in manifest:
            retry(f"Failed to process {name}.yaml", lambda call=step, name=name, item=item: call(objects, name, item))


def _apply(objects, name, item):
    item = marked(item, annotations={_OWNER: name})
    if not (present := objects.find(item)):
        objects.create(item)
    elif change := difference(present, item):
        objects.patch(item, change, MERGE if item["apiVersion"] == helm_crds.VERSION else STRATEGIC)


def _remove(objects, name, item):
    present = objects.find(item)
    if present and present["metadata"].get("annotations", {}).get(_OWNER) == name:
        objects.delete(item)


def traefik_chart():
    values = {
        "deployment": {"podAnnotations": {"prometheus.io/port": "8082", "prometheus.io/scrape": "true"}},
        "providers": {"kubernetesIngress": {"publishedService": {"enabled": True}}},
        "priorityClassName": "system-cluster-critical",
        "image": traefik_values.IMAGE,
        "tolerations": pods.ON_SERVERS_TOO,
        "service": {"spec": {"ipFamilyPolicy": "PreferDualStack"}},
    }
    spec = {
        "chart": traefik_values.CHART,
        "set": {"global.systemDefaultRegistry": ""},
        "valuesContent": yaml.safe_dump(values),
    }
    return new(helm_crds.VERSION, "HelmChart", "traefik", SYSTEM, spec=spec)


def control(api, settings, leading):
    """Run the Helm controller and ServiceLB whenever the event `leading` is set."""
    helm = Objects(api, f"helm-controller@{settings.node_name}")
    cloud = Objects(api, "k3s")
    has_servicelb = "servicelb" not in settings.list("disable")

    def step():
        if leading.is_set() and not settings.enabled("disable-helm-controller"):
            helm_controller.reconcile(helm)
        if leading.is_set() and has_servicelb:
            servicelb.reconcile(cloud)

    while leading.wait():
        if not has_servicelb:
            retry("Failed to clean up ServiceLB's DaemonSets", lambda: servicelb.remove_daemon_sets(cloud))
        while leading.is_set():
            began = time.monotonic()
            retry("Waiting to run the packaged controllers", step, _POLL_SECONDS)
            # k3s watches, which costs nothing. This asks, and so must leave a slow server some time.
            time.sleep(min(max(_POLL_SECONDS, 5 * (time.monotonic() - began)), 15))
