"""Change a running tunnel's peers and leave the rest alone.

`wg syncconf` takes every peer's addresses away and gives them back, and has wireguard-go open its socket anew.
Both lose packets.
"""

from collections.abc import Iterator

from ..system import run

_Section = dict[str, str]


def adjust(link: str, config: str) -> list[str] | None:
    """Returns the keys of the peers that it set or removed; or None, with nothing done, if more has to change."""
    shown = run("wg", "showconf", link, check=False)
    (interface, *wanted), (live_interface, *live) = _sections(config), _sections(shown.stdout) or [{}]
    if any(interface[key] != live_interface.get(key) for key in ("PrivateKey", "ListenPort")):
        return None
    if arguments := list(_changes(wanted, {peer["PublicKey"]: peer for peer in live})):
        run("wg", "set", link, *arguments)
    return [key for word, key in zip(arguments, arguments[1:]) if word == "peer"]


def _sections(config: str) -> list[_Section]:
    found: list[_Section] = []
    for line in config.splitlines():
        key, equals, value = line.partition(" = ")
        if line.startswith("["):
            found.append({})
        elif equals and not line.startswith("#"):
            found[-1][key] = value
    return found


def _changes(wanted: list[_Section], live: dict[str, _Section]) -> Iterator[str]:
    keys = {peer["PublicKey"] for peer in wanted}
    for peer in wanted:
        now, settings = live.get(peer["PublicKey"], {}), []
        if set(peer["AllowedIPs"].split(", ")) != set(now.get("AllowedIPs", "").split(", ")):
            settings += ["allowed-ips", peer["AllowedIPs"].replace(" ", "")]
        # Without one in the file, the peer is wherever it last called from.
        if peer.get("Endpoint") not in (None, now.get("Endpoint")):
            settings += ["endpoint", peer["Endpoint"]]
        if peer.get("PersistentKeepalive") != now.get("PersistentKeepalive"):
            settings += ["persistent-keepalive", peer.get("PersistentKeepalive", "off")]
        if "PresharedKey" in now:
            settings += ["preshared-key", "/dev/null"]
        yield from ["peer", peer["PublicKey"], *settings] if settings else ()
    for key in sorted(live.keys() - keys):
        yield from ("peer", key, "remove")
