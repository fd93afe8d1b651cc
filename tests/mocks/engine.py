"""Shorthands on `k3mesh.testing`, for programs in which every resource has a name of its own."""

from k3mesh import Cluster, Credentials
from k3mesh.testing import HCLOUD_TOKEN, MockStack, mock_up
from k3mesh.testing.resource import COMMAND

SERVER = "hcloud:index/server:Server"


def name_in(urn):
    return urn.split("::")[3]


class Run(MockStack):
    @property
    def registered(self):
        by_name = {resource.name: resource for resource in self.resources}
        assert len(by_name) == len(self.resources), "two resources share a name"
        return by_name

    @property
    def phases(self):
        return {name.rpartition("-")[2]: resource for name, resource in self.of_type(COMMAND).items()}


def run(program, config=None, **options):
    return Run(**vars(mock_up(program, project="k3mesh", config=config, **options)))


def up(written, credentials=None, **options):
    supplied = Credentials(**{"hcloud_token": HCLOUD_TOKEN} | (credentials or {}))
    return run(lambda: Cluster("k3mesh", written, credentials=supplied).outputs(), **options)
