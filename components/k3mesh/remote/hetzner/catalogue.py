"""Ask Hetzner whether it can create the VMs that a plan still lacks, and at what price."""

from datetime import UTC, datetime

from k3mesh.plan.credentials import HetznerApi
from k3mesh.plan.hetzner.catalogue import Catalogue, catalogue_problems
from k3mesh.plan.hetzner.cost import PriceList
from k3mesh.plan.hetzner.machines import CLUSTER_LABEL, HetznerPlan
from k3mesh.remote.hetzner.api import NOT_HETZNERS, HetznerClient
from k3mesh.remote.report import Failure
from k3mesh.spec import Problem

PRICE_SECONDS = 4.0


def check_catalogue(plan: HetznerPlan, hetzner: HetznerClient) -> list[Problem]:
    """A Failure if Hetzner cannot be asked."""
    now = datetime.now(UTC)
    try:
        catalogue = _catalogue(plan, hetzner)
        # Listing VMs takes a request for every 50, and is only needed to excuse a problem.
        if not any(catalogue_problems(plan, catalogue, (), now)):
            return []
        existing = {vm["name"] for vm in hetzner.all("servers", label_selector=f"{CLUSTER_LABEL}={plan.cluster}")}
    except (ValueError, KeyError, TypeError):
        raise Failure(NOT_HETZNERS) from None
    return list(catalogue_problems(plan, catalogue, existing, now))


def _catalogue(plan: HetznerPlan, hetzner: HetznerClient) -> Catalogue:
    server_types = list(hetzner.all("server_types"))
    images = list(hetzner.all("images", type=["system", "app"], include_deprecated="true"))
    ids = sorted({vm.image for vm in plan.vms.values() if vm.image.isdecimal()})
    images += filter(None, (hetzner.get(f"images/{image_id}", "image") for image_id in ids))
    return Catalogue(server_types=server_types, images=images)


def price_list(api: HetznerApi) -> PriceList:
    try:
        return PriceList.model_validate(HetznerClient(api, PRICE_SECONDS).get("pricing", "pricing"))
    except ValueError:
        raise Failure("the API's endpoint gave no price list") from None
