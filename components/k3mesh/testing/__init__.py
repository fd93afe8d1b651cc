"""Unit-test a Pulumi program that uses k3mesh, with no Pulumi CLI, no plugin and no host."""

from k3mesh.testing.answers import HCLOUD_TOKEN
from k3mesh.testing.hosts import MockNode
from k3mesh.testing.resource import UNKNOWN, MockResource
from k3mesh.testing.stack import MockStack
from k3mesh.testing.up import mock_up

__all__ = ["HCLOUD_TOKEN", "UNKNOWN", "MockNode", "MockResource", "MockStack", "mock_up"]
