"""What a request passes before its handler: the token check, the rate limit and injected faults."""

import re
import secrets
import time
from dataclasses import dataclass

from .errors import ApiError

REQUESTS_PER_HOUR = 3600

ERROR_FAULTS = {
    "locked": "locked",
    409: "conflict",
    429: "rate_limit_exceeded",
    500: "server_error",
    502: "bad_gateway",
    503: "unavailable",
    504: "timeout",
}
FAULTS = (*ERROR_FAULTS, "hang", "action_fails")


def matches(request, method=None, path=None, source=None):
    return (
        method in (None, request["method"])
        and source in (None, request["source"])
        and re.search(path or "", request["path"]) is not None
    )


@dataclass
class Fault:
    kind: str | int
    pattern: dict
    times: float
    seconds: float


class Gate:
    def __init__(self):
        self.tokens = {}
        self.faults = []
        self.log = []
        self.set_budget(REQUESTS_PER_HOUR)

    def add_token(self, read_only=False):
        token = secrets.token_hex(32)
        self.tokens[token] = {"read_only": read_only}
        return token

    def set_budget(self, remaining):
        self._remaining, self._counted_at = remaining, time.monotonic()

    def budget(self):
        """It refills at one request a second."""
        return min(REQUESTS_PER_HOUR, self._remaining + time.monotonic() - self._counted_at)

    def headers(self):
        return {
            "RateLimit-Limit": REQUESTS_PER_HOUR,
            "RateLimit-Remaining": int(self.budget()),
            "RateLimit-Reset": int(time.time() + REQUESTS_PER_HOUR - self.budget()),
            "X-Correlation-Id": secrets.token_hex(8),
        }

    def admit(self, request, authorization):
        """Raise the error that the request is due; else return the fault that it has yet to suffer, if any."""
        scheme, _, token = authorization.partition(" ")
        if scheme != "Bearer" or token not in self.tokens:
            raise ApiError("unauthorized", "unable to authenticate")
        if self.budget() < 1:
            raise ApiError("rate_limit_exceeded", f"limit of {REQUESTS_PER_HOUR} requests per hour reached")
        self.set_budget(self.budget() - 1)
        if self.tokens[token]["read_only"] and request["method"] != "GET":
            raise ApiError("token_readonly", "the token is only allowed to perform GET requests")
        fault = self._take_fault(request)
        if fault and fault.kind in ERROR_FAULTS:
            code = ERROR_FAULTS[fault.kind]
            raise ApiError(code, code.replace("_", " "))
        return fault

    def _take_fault(self, request):
        for fault in self.faults:
            starts_no_action = fault.kind == "action_fails" and request["method"] in ("GET", "PUT")
            if fault.times > 0 and matches(request, **fault.pattern) and not starts_no_action:
                fault.times -= 1
                request["fault"] = fault.kind
                return fault
        return None
