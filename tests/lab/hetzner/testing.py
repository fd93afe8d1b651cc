"""Shorthands for tests that call the double with the official client."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from hcloud import Client
from hcloud.images import Image
from hcloud.locations import Location
from hcloud.server_types import ServerType


def client_of(url, token):
    client = Client(token, url, api_endpoint_hetzner=url, poll_interval=0.02, poll_max_retries=1500, timeout=10)
    client._client._session.trust_env = False  # Never through a proxy.
    return client


def key_pair():
    """A new private and public key, in OpenSSH's formats."""
    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
    return private.decode(), key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()


def finish(*actions):
    for action in actions:
        action.wait_until_finished()


def order_server(client, name, server_type="cpx22", location="fsn1", **options):
    """Return the API's answer, whose actions are still running."""
    image = Image(name="debian-12")
    return client.servers.create(name, ServerType(name=server_type), image, location=Location(name=location), **options)


def create_server(client, name, **options):
    answer = order_server(client, name, **options)
    finish(answer.action, *answer.next_actions)
    return client.servers.get_by_id(answer.server.id)
