"""Have Hetzner route the floating IPs to this server, and believe it only when a read says so."""

import http.client
import json
import urllib.error
import urllib.request
from typing import Any

# One read of each address this often is 240 requests an hour, of the project's 3,600.
REST_SECONDS = 15.0
FIRST_RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 8.0
RATE_LIMITED_SECONDS = 2.0
_REQUEST_SECONDS = 5


class ApiError(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code


class Reconciler:
    """Call `step` again after the pause that it returns, for as long as this balancer is the holder."""

    def __init__(self, endpoint: str, token: str, server_id: int, floating_ips: list[str]) -> None:
        self._endpoint, self._token = endpoint.rstrip("/"), token
        self._server_id, self._floating_ips = server_id, floating_ips
        self._actions: dict[str, int] = {}
        self._unsettled_steps = 0
        self.routed_to: dict[str, int | None] = {}
        self.error: str | None = None

    def step(self, can_serve: bool) -> float:
        """A balancer with no backend takes only an address that nobody has: it may be the cut-off half of a split."""
        try:
            settled = [self._settle(floating_ip, can_serve) for floating_ip in self._floating_ips]
        except ApiError as error:
            self.error = str(error)
            return max(self._backoff(), RATE_LIMITED_SECONDS if error.code == "rate_limit_exceeded" else 0)
        if not all(settled):
            return self._backoff()
        self.error, self._unsettled_steps = None, 0
        return REST_SECONDS * len(self._floating_ips)

    def assignee(self, floating_ip: str) -> int | None:
        server: int | None = self._call("GET", f"/floating_ips/{floating_ip}")["floating_ip"]["server"]
        return server

    def _backoff(self) -> float:
        self._unsettled_steps += 1
        return min(FIRST_RETRY_SECONDS * 1.5 ** min(self._unsettled_steps - 1, 20), LONGEST_RETRY_SECONDS)

    def _settle(self, floating_ip: str, can_serve: bool) -> bool:
        # Forgotten before it is asked after, so that an action which has vanished cannot hold us for ever.
        if (action_id := self._actions.pop(floating_ip, None)) is not None:
            action = self._call("GET", f"/actions/{action_id}")["action"]
            if action["status"] == "running":
                self._actions[floating_ip] = action_id
                return False
            if action["status"] == "error":
                self.error = f"the assignment failed: {action['error']}"
        server = self.routed_to[floating_ip] = self.assignee(floating_ip)
        if server == self._server_id or (server is not None and not can_serve):
            return True
        answer = self._call("POST", f"/floating_ips/{floating_ip}/actions/assign", {"server": self._server_id})
        self._actions[floating_ip] = answer["action"]["id"]
        return False

    def _call(self, method: str, path: str, body: dict[str, int] | None = None) -> Any:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        data = json.dumps(body).encode() if body else None
        try:
            request = urllib.request.Request(self._endpoint + path, data, headers, method=method)
            with urllib.request.urlopen(request, timeout=_REQUEST_SECONDS) as response:
                return json.load(response)
        except urllib.error.HTTPError as refusal:
            raise _api_error(refusal) from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise ApiError("no answer", str(error)) from None


def _api_error(refusal: urllib.error.HTTPError) -> ApiError:
    try:
        error = json.load(refusal)["error"]
        return ApiError(error["code"], error["message"])
    except (OSError, ValueError, KeyError, TypeError, http.client.HTTPException):
        return ApiError(str(refusal.code), str(refusal.reason))
