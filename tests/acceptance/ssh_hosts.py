"""Machines that already answer SSH."""

from tests.acceptance.project import Failed


class SshHosts:
    description = "existing hosts"
    loss = "The active balancer reboots"

    def __init__(self, project, options):
        self.project = project
        self.options = options

    def write_project(self):
        roles = ("balancer", "server", "agent")
        hosts = [f"--{role}={host}" for role in roles for host in getattr(self.options, role)]
        self.project.init(self.options, "--kind=onprem", f"--vip={self.options.vip}", *hosts)

    def take_away(self, balancer):
        # From a timer, so that the login ends before sshd does.
        reboot = "systemd-run --quiet --on-active=1 --timer-property=AccuracySec=100ms systemctl reboot"
        self.project.k3mesh("ssh", balancer, as_root(reboot))

    def bring_back(self, balancer):
        """It boots by itself."""

    def check_destroyed(self):
        """Preflight finds what a cluster left behind."""
        try:
            self.project.k3mesh("check")
        except Failed as error:
            raise Failed(f"the hosts are not fit for another cluster: {error}") from None


def as_root(command):
    return f'$([ "$(id -u)" = 0 ] || echo sudo -n) {command}'
