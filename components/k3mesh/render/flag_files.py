"""Where HAProxy's unit and the balancer's watch leave the files that keepalived tracks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FlagFiles:
    name: str
    """Of their folder in /run."""

    @property
    def folder(self) -> str:
        return f"/run/{self.name}"

    @property
    def haproxy_down(self) -> str:
        return f"{self.folder}/haproxy-down"

    @property
    def unfit(self) -> str:
        return f"{self.folder}/balancer-unfit"

    @property
    def runtime_directories(self) -> str:
        """Sockets and process ids stay in k3mesh."""
        return " ".join(dict.fromkeys(("k3mesh", self.name)))


USUAL = FlagFiles("k3mesh")
# SELinux lets keepalived read only files with its own label, which the policy gives to /run/keepalived*.
UNDER_SELINUX = FlagFiles("keepalived-k3mesh")
