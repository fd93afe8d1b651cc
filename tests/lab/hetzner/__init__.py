"""A double of Hetzner Cloud's API: alone on loopback (`loopback`), or with machines in the lab (`service`)."""

from .loopback import serve_on_loopback

__all__ = ["serve_on_loopback"]
