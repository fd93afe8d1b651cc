"""Fetch Hetzner's price list, briefly: a plan never waits long for it."""

import json
import re
import threading
from concurrent.futures import Future
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from k3mesh.phases.jobs import HetznerApi
from k3mesh.phases.report import Failure
from k3mesh.plan.cost import PriceList

SECONDS = 4.0


def price_list(api: HetznerApi) -> PriceList:
    if not re.fullmatch(r"[!-~]{64}", api.token):
        raise Failure("the token is not 64 plain characters. Copy it again")
    if not api.endpoint.startswith(("https://", "http://")):
        raise Failure("the API's endpoint is not an http or https URL")
    answer: Future[PriceList] = Future()

    def fetch() -> None:
        try:
            answer.set_result(_fetch(api))
        except Failure as failure:
            answer.set_exception(failure)

    # A socket's timeout bounds neither the name lookup nor an answer that trickles.
    threading.Thread(target=fetch, daemon=True).start()
    try:
        return answer.result(SECONDS)
    except TimeoutError:
        raise Failure(f"Hetzner's API did not answer in {SECONDS:g} s") from None


def _fetch(api: HetznerApi) -> PriceList:
    try:
        request = Request(f"{api.endpoint.rstrip('/')}/pricing")
        request.add_unredirected_header("Authorization", f"Bearer {api.token}")
        with urlopen(request, timeout=2 * SECONDS) as response:
            return PriceList.model_validate(json.load(response)["pricing"])
    except HTTPError as error:
        raise Failure(f"Hetzner's API answered {error.code}" + (". Check the token" * (error.code == 401))) from None
    except (OSError, HTTPException) as error:
        raise Failure(f"Hetzner's API was not reached ({getattr(error, 'reason', error)})") from None
    except (ValueError, KeyError, TypeError):
        raise Failure("the API's endpoint gave no price list") from None
