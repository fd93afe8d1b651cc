"""An HTTPS client for supervisors, etcd and the Kubernetes API."""

import json
import queue
import ssl
import threading
import time
from http.client import HTTPConnection, HTTPSConnection

from . import tokens
from .certificates import crt, key
from .process import TRANSIENT, Failure, background, retry

MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
APPLY = "application/apply-patch+yaml"


class Refused(Failure):
    def __init__(self, path, status, body):
        super().__init__(f"{path}: {status} {body.strip()[:300]}")
        self.status = status


def tls(authority, pair=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(crt(authority))
    if pair:
        context.load_cert_chain(crt(pair), key(pair))
    return context


class Client:
    """Keeps connections open between calls: handshakes would be most of an idle node's work."""

    def __init__(self, address, context, headers=None, timeout=10):
        self.address = address
        self._context = context
        self._headers = headers or {}
        self._timeout = timeout
        self._idle = queue.LifoQueue()

    def _connect(self, timeout):
        if self._context:
            return HTTPSConnection(self.address, context=self._context, timeout=timeout)
        return HTTPConnection(self.address, timeout=timeout)

    def exchange(self, method, path, body=None, headers=None):
        """The status and text of the answer, whatever they are."""
        try:
            connection, reused = self._idle.get_nowait(), True
        except queue.Empty:
            connection, reused = self._connect(self._timeout), False
        try:
            connection.request(method, path, body, self._headers | (headers or {}))
            response = connection.getresponse()
            text = response.read().decode()
        except TRANSIENT as error:
            connection.close()
            if reused and not isinstance(error, TimeoutError):  # the other end may have closed it long ago
                return self.exchange(method, path, body, headers)
            raise Failure(f"{self.address}{path}: {error}") from error
        self._idle.put(connection)
        return response.status, text

    def text(self, path, method="GET", body=None, headers=None):
        status, text = self.exchange(method, path, body, headers)
        if status >= 300:
            raise Refused(self.address + path, status, text)
        return text

    def get(self, path, headers=None):
        return json.loads(self.text(path, headers=headers))

    def post(self, path, body):
        return json.loads(self.text(path, "POST", json.dumps(body), {"Content-Type": "application/json"}))

    def patch(self, path, body, kind=MERGE):
        query = "?fieldManager=k3s" + ("&force=true" if kind == APPLY else "")
        self.text(path + query, "PATCH", json.dumps(body), {"Content-Type": kind})

    def events(self, path):
        connection = self._connect(timeout=330)
        try:
            connection.request("GET", f"{path}&watch=true&timeoutSeconds=300")
            response = connection.getresponse()
            if response.status != 200:
                raise Refused(path, response.status, response.read().decode())
            yield from (json.loads(line) for line in response if line.endswith(b"\n"))
        finally:
            connection.close()


class Watch:
    """A live copy of a Kubernetes collection, by name."""

    def __init__(self, api, path, name=None):
        self._api = api
        self._path = f"{path}?fieldSelector=" + (f"metadata.name%3D{name}" if name else "")
        self._changed = threading.Condition()
        self.items = retry(f"Waiting to list {path}", self._list)[0]
        background(self._follow)

    def _list(self):
        listing = self._api.get(self._path)
        return {item["metadata"]["name"]: item for item in listing["items"]}, listing["metadata"]["resourceVersion"]

    def _follow(self):
        while True:
            retry(f"Watch of {self._path} failed", self._follow_once)
            time.sleep(0.5)

    def _follow_once(self):
        items, version = self._list()
        self._publish(items)
        for event in self._api.events(f"{self._path}&resourceVersion={version}"):
            if event["type"] == "ERROR":
                return
            name = event["object"]["metadata"]["name"]
            items = {**self.items, name: event["object"]}
            if event["type"] == "DELETED":
                del items[name]
            self._publish(items)

    def _publish(self, items):
        with self._changed:
            self.items = items  # a new dict each time, so readers need no lock
            self._changed.notify_all()

    def wait_for(self, condition):
        with self._changed:
            return self._changed.wait_for(lambda: condition(self.items))

    def on_change(self, what, function):
        """Call `function(items)` now and after changes, each time until it works."""

        def follow():
            while True:
                seen = self.items
                retry(what, lambda: function(self.items))
                self.wait_for(lambda items, seen=seen: items is not seen)

        background(follow)


def join(address, token, user):
    """Trust a supervisor as far as the token allows. Returns a client for it and its CA certificate."""
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
    try:
        authority = Client(address, unverified).text("/cacerts")
    except Failure as error:
        raise Failure(f"failed to get CA certs: {error}") from error
    if token.ca_hash not in ("", tokens.ca_hash(authority)):
        raise Failure("token CA hash does not match the Cluster CA certificate hash")
    headers = {"Authorization": tokens.basic(user, token.password)}
    client = Client(address, ssl.create_default_context(cadata=authority), headers)
    try:
        client.text("/cacerts")
    except Failure as error:
        raise Failure(f"CA cert validation failed: {error}") from error
    return client, authority


def address_of(url):
    if not url.startswith("https://"):
        raise Failure(f"only https:// URLs are supported, invalid scheme: {url}")
    return url.removeprefix("https://").partition("/")[0]
