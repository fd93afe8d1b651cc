"""The stack `rhel` of examples/kubeadm."""


def test_it_differs_from_the_example_only_in_opening_every_firewall(mock_up):
    invitation = "kubeadm join 192.0.2.100:6443 --token TOKEN --discovery-token-ca-cert-hash HASH \nKEY\n"
    outputs = {"k3mesh:index:HostCommand": {"stdout": invitation}}
    plain, rhel = (
        mock_up("examples/kubeadm", stack=stack, outputs=outputs).resource("mesh-connect").job["mesh"]["members"]
        for stack in ("example", "rhel")
    )
    assert len(plain) == 5
    assert rhel == {name: member | {"open_firewall": True} for name, member in plain.items()}
