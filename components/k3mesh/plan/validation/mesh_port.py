"""WireGuard's port."""

from collections.abc import Iterator

from k3mesh.plan.validation.findings import Caution


def mesh_port_cautions(port: int) -> Iterator[Caution]:
    if port < 1024:
        text = f"{port} is under 1024. Under the AppArmor profile of Ubuntu 25.04 and newer, the mesh then works only"
        yield Caution("network.port", f"{text} until a host's next boot. Pick a higher one, like 51820.")
