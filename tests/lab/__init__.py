"""The local lab: real hosts in namespaces with no way out. See docs/lab.md."""

from tests.lab.lab import Lab
from tests.lab.shell import LabError

__all__ = ["Lab", "LabError"]
