"""How long it takes to go through nodes in turn. These are estimates, since no host is asked."""

from math import ceil

from k3mesh.plan.k3s import K3sPlan

RESTART_SECONDS = 30
"""Until k3s is healthy again, and the node's pods are ready."""
DRAIN_SECONDS = 60
RESIZE_SECONDS = 180
MOST_AT_ONCE = 24
"""A phase works on no more hosts than this, whatever `maxUnavailable` allows."""


def turns(agents: int, plan: K3sPlan) -> int:
    whole, rest = divmod(agents, plan.max_unavailable)
    return whole * ceil(plan.max_unavailable / MOST_AT_ONCE) + ceil(rest / MOST_AT_ONCE)


def of_upgrade(plan: K3sPlan) -> int:
    """The seconds in which every online node restarts."""
    roles = [node.role for node in plan.nodes.values() if not node.offline]
    return (roles.count("server") + turns(roles.count("agent"), plan)) * RESTART_SECONDS


def about(seconds: int) -> str:
    hours, minutes = divmod(ceil(seconds / 60), 60)
    return " ".join(("about", *([f"{hours} h"] if hours else ()), *([f"{minutes} min"] if minutes else ())))
