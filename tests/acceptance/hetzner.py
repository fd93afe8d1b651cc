"""Two balancers and a server at Hetzner."""

import os

import hcloud

from tests.acceptance.project import Failed


class Hetzner:
    description = "Hetzner"
    loss = "The active balancer is powered off"

    def __init__(self, project, options):
        self.project = project
        self.options = options
        endpoint = {"api_endpoint": os.environ["HCLOUD_ENDPOINT"]} if "HCLOUD_ENDPOINT" in os.environ else {}
        self.client = hcloud.Client(os.environ["HCLOUD_TOKEN"], **endpoint)

    def write_project(self):
        def keep_three_vms(cluster):
            cluster["pools"]["server"]["count"] = 1
            del cluster["pools"]["web"]
            cluster["ingress"]["pools"] = ["server"]

        self.project.init(self.options, "--kind=hetzner", f"--location={self.options.location or 'fsn1'}")
        self.project.edit_cluster(keep_three_vms)

    def take_away(self, balancer):
        self._server(balancer).power_off().wait_until_finished()

    def bring_back(self, balancer):
        self._server(balancer).power_on().wait_until_finished()

    def check_destroyed(self):
        if left := self.client.servers.get_all(label_selector=f"k3mesh.io/cluster={self.project.name}"):
            raise Failed(f"Hetzner still has, and bills, {', '.join(server.name for server in left)}")

    def _server(self, node):
        return self.client.servers.get_by_name(f"{self.project.name}-{node}")
