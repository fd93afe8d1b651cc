"""Call Hetzner's API, with a deadline on every request."""

import json
import re
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from http import HTTPStatus
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from k3mesh.plan.credentials import HetznerApi
from k3mesh.remote.report import Failure

_PER_PAGE = 50
NOT_HETZNERS = "the API's endpoint does not answer as Hetzner's does"


class _Answer(NamedTuple):
    status: int
    body: bytes
    remaining: str


class HetznerClient:
    """Every method raises a Failure that says why there is no answer."""

    def __init__(self, api: HetznerApi, seconds: float) -> None:
        self._api, self._seconds = api, seconds

    def get(self, path: str, key: str) -> Any:
        """None if there is no such thing."""
        answer = self._ask(path)
        return None if answer.status == HTTPStatus.NOT_FOUND else _fields(answer, key)[0]

    def all(self, kind: str, **query: str | list[str]) -> Iterator[Any]:
        page: int | None = 1
        while page:
            answer = self._ask(f"{kind}?{urlencode({**query, 'page': page, 'per_page': _PER_PAGE}, doseq=True)}")
            entries, meta = _fields(answer, kind, "meta")
            yield from entries
            page = meta["pagination"]["next_page"]

    def start(self, path: str, body: dict[str, object]) -> int:
        """Returns the id of the action."""
        return int(_fields(self._ask(path, json.dumps(body).encode()), "action")[0]["id"])

    def remaining_requests(self) -> int:
        """Of the project's hourly limit. Asking takes one."""
        answer = self._ask("locations?per_page=1")
        if answer.status == HTTPStatus.TOO_MANY_REQUESTS:
            return 0
        if not answer.remaining.isdecimal():
            raise Failure(NOT_HETZNERS)
        return int(answer.remaining)

    def _ask(self, path: str, body: bytes | None = None) -> _Answer:
        if not re.fullmatch(r"[!-~]{64}", self._api.token):
            raise Failure("the token is not 64 plain characters. Copy it again")
        if not self._api.endpoint.startswith(("https://", "http://")):
            raise Failure("the API's endpoint is not an http or https URL")
        answer: Future[_Answer] = Future()

        def fetch() -> None:
            try:
                answer.set_result(self._fetch(path, body))
            except (OSError, HTTPException, ValueError) as error:
                answer.set_exception(Failure(f"Hetzner's API was not reached ({getattr(error, 'reason', error)})"))

        # A socket's timeout bounds neither the name lookup nor an answer that trickles.
        threading.Thread(target=fetch, daemon=True).start()
        try:
            return answer.result(self._seconds)
        except TimeoutError:
            raise Failure(f"Hetzner's API did not answer in {self._seconds:g} s") from None

    def _fetch(self, path: str, body: bytes | None) -> _Answer:
        request = Request(f"{self._api.endpoint.rstrip('/')}/{path}", body, {"Content-Type": "application/json"})
        request.add_unredirected_header("Authorization", f"Bearer {self._api.token}")
        try:
            response = urlopen(request, timeout=2 * self._seconds)
        except HTTPError as refusal:
            response = refusal
        with response:
            return _Answer(response.status, response.read(), response.headers.get("RateLimit-Remaining", ""))


def _fields(answer: _Answer, *keys: str) -> list[Any]:
    if answer.status not in (HTTPStatus.OK, HTTPStatus.CREATED):
        fix = ". Check the token" if answer.status == HTTPStatus.UNAUTHORIZED else ""
        raise Failure(f"Hetzner's API answered {answer.status}{fix}")
    try:
        body = json.loads(answer.body)
        return [body[key] for key in keys]
    except (ValueError, KeyError, TypeError):
        raise Failure(NOT_HETZNERS) from None
