"""Fetch Hetzner's price list, briefly: a plan never waits long for it."""

from pydantic import ValidationError

from k3mesh.plan.credentials import HetznerApi
from k3mesh.plan.hetzner.cost import PriceList
from k3mesh.remote.hetzner.api import HetznerReader
from k3mesh.remote.report import Failure

SECONDS = 4.0


def price_list(api: HetznerApi) -> PriceList:
    try:
        return PriceList.model_validate(HetznerReader(api, SECONDS).get("pricing", "pricing"))
    except ValidationError:
        raise Failure("the API's endpoint gave no price list") from None
