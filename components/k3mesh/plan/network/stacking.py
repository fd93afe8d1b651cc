"""HAProxy on a server, where k3s and Traefik have the endpoint's ports already.

It listens on others, and the host firewall redirects what is bound for the endpoint. That keeps the client's address.
"""

from collections.abc import Iterator, Mapping, Sequence

from k3mesh.spec import Problem

ANYWHERE = ("0.0.0.0/0", "::/0")
# Above the ports that Linux gives to outgoing connections.
FIRST_LISTENER = 61000
# A prime, so that ports which people pair, like 443 and 8443, stay apart.
_ROOM = 4507


def listener(port: int) -> int:
    """HAProxy's port for one of the endpoint's. It follows from that alone, so no edit sends traffic astray."""
    return FIRST_LISTENER + port % _ROOM


def listener_clashes(ports: Mapping[int, str], node_ports: Sequence[int]) -> Iterator[Problem]:
    """`ports` has the key path of each of the endpoint's. `node_ports` are in use on the servers."""
    owners = dict.fromkeys(node_ports, "another service")
    for port, path in ports.items():
        if (owner := owners.setdefault(listener(port), f"port {port}")) != f"port {port}":
            text = f"on the servers {port} is redirected to {listener(port)}, which {owner} needs too. Pick another."
            yield Problem(f"{path}.port", text)
