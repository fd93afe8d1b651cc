"""The provider's configuration, and the API client that it gives."""

import os
import re
import time
from urllib.parse import urlsplit

from hcloud import APIException, Client, constant_backoff_function, exponential_backoff_function
from hcloud.actions import ActionFailedException

ALLOWED_HOSTS = ("127.0.0.1", "::1", "localhost", "198.51.100.2", "2001:db8:5::2")
SETTINGS = ("token", "endpoint", "pollInterval", "pollFunction", "version", "__internal")


class ProviderError(Exception):
    """A failure that the engine shows as it is."""


def connect(config):
    for name in config:
        if name not in SETTINGS:
            raise ProviderError(f"the lab's stand-in does not implement the setting '{name}'")
    endpoint = config.get("endpoint") or os.environ.get("HCLOUD_ENDPOINT")
    if not endpoint:
        raise ProviderError("the lab's stand-in never calls the real API: set hcloud:endpoint or HCLOUD_ENDPOINT")
    if not any(re.fullmatch(rf"\[?{re.escape(host)}\]?(:\d+)?", urlsplit(endpoint).netloc) for host in ALLOWED_HOSTS):
        raise ProviderError(f"the lab's stand-in only calls loopback or the lab's API, not {endpoint}")
    token = config.get("token") or os.environ.get("HCLOUD_TOKEN")
    if not token:
        raise ProviderError("Missing Hetzner Cloud API token: set hcloud:token or HCLOUD_TOKEN")
    if len(token) != 64:
        raise ProviderError("entered token is invalid (must be exactly 64 characters long)")
    client = Client(token, endpoint, api_endpoint_hetzner=endpoint, poll_interval=_poll_interval(config), timeout=90)
    client._client._session.trust_env = False  # A proxy named in the environment would take requests out of the lab.
    return client


def _poll_interval(config):
    match = re.fullmatch(r"(\d+(?:\.\d+)?)(ms|s)", config.get("pollInterval", "500ms"))
    function = config.get("pollFunction", "exponential")
    if not match or function not in ("constant", "exponential"):
        raise ProviderError("pollInterval must be like 500ms or 2s, and pollFunction constant or exponential")
    seconds = float(match[1]) / (1000 if match[2] == "ms" else 1)
    if function == "constant":
        return constant_backoff_function(seconds)
    # The client counts polls from 1.
    return exponential_backoff_function(base=seconds / 2, multiplier=2, cap=60)


def wait(*actions):
    """As Hetzner's Go client does, which pauses before each poll, the first too, and never gives up."""
    for action in filter(None, actions):
        polls = 0
        while action.status == "running":
            polls += 1
            time.sleep(action._client._client._poll_interval_func(polls))
            action.reload()
        if action.status == "error":
            raise ActionFailedException(action)


def find(collection, id_):
    """The resource, or None if the API says that it is gone."""
    try:
        return collection.get_by_id(int(id_))
    except APIException as error:
        if error.code != "not_found":
            raise
        return None


def by_id_or_name(collection, key, what):
    found = find(collection, key) if str(key).isdecimal() else collection.get_by_name(key)
    if not found:
        raise ProviderError(f"{what} not found: {key}")
    return found


def describe(error):
    """The API's message and code, and what it says about single fields."""
    fields = (getattr(error, "details", None) or {}).get("fields", [])
    reasons = [f"{field['name']}: {message}" for field in fields for message in field.get("messages", [])]
    return "; ".join([str(error), *reasons])
