"""A change of peers touches only those that differ."""

from types import SimpleNamespace

import pytest

from k3mesh.node.network import peers

INTERFACE = "# A comment = no setting\n[Interface]\nPrivateKey = own=\nListenPort = 51820\n"
NEAR = "[Peer]\nPublicKey = near=\nAllowedIPs = 10.44.0.1/32, 10.44.0.9/32\nEndpoint = 192.0.2.1:51820\n"
BEHIND_NAT = "[Peer]\nPublicKey = nat=\nAllowedIPs = 10.44.0.2/32\n"
ROAMED = BEHIND_NAT + "Endpoint = 198.51.100.9:4000\n"
NEAR_ALONE = NEAR.replace(", 10.44.0.9/32", "")


@pytest.fixture
def adjust(monkeypatch):
    def adjusted(live, wanted):
        commands = []

        def run(*argv, check=True):
            commands.append(" ".join(argv[3:]))
            return SimpleNamespace(stdout=live)

        monkeypatch.setattr(peers, "run", run)
        if (keys := peers.adjust("k3mesh", wanted)) is None:
            return None
        assert keys == [command.split()[1] for command in commands[1:]]
        return commands[1:]

    return adjusted


@pytest.mark.parametrize(
    ("live", "wanted", "expected"),
    [
        (NEAR.replace("1/32, 10.44.0.9", "9/32, 10.44.0.1") + ROAMED, NEAR + BEHIND_NAT, []),
        (NEAR, NEAR + BEHIND_NAT, ["peer nat= allowed-ips 10.44.0.2/32"]),
        (NEAR + ROAMED, NEAR, ["peer nat= remove"]),
        (NEAR_ALONE, NEAR, ["peer near= allowed-ips 10.44.0.1/32,10.44.0.9/32"]),
        (NEAR.replace("2.1:", "2.7:"), NEAR, ["peer near= endpoint 192.0.2.1:51820"]),
        (NEAR + "PersistentKeepalive = 15\n", NEAR, ["peer near= persistent-keepalive off"]),
        (NEAR + "PresharedKey = by-hand=\n", NEAR, ["peer near= preshared-key /dev/null"]),
    ],
)
def test_only_what_differs_is_set(adjust, live, wanted, expected):
    assert adjust(INTERFACE + live, INTERFACE + wanted) == expected


@pytest.mark.parametrize("live", ["", INTERFACE.replace("51820", "7"), INTERFACE.replace("own", "other")])
def test_another_key_or_port_is_left_to_a_reload(adjust, live):
    assert adjust(live, INTERFACE + NEAR) is None
