"""Traffic that a firewall lets in, or must."""

from typing import Any, TypedDict


class Traffic(TypedDict, total=False):
    """A key that is left out means any."""

    routed: bool
    protocol: str
    port: int
    source: str
    link: str


def allow(**limits: Any) -> dict[str, Any]:
    """As `Traffic`, with `ports` in the firewall's own words."""
    return {key: value for key, value in limits.items() if value not in ("any", "0.0.0.0/0", "::/0", "", None)}
