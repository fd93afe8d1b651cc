"""Hetzner's CSI driver."""

import pulumi
from pulumi import Output

from k3mesh.plan.credentials import HetznerApi
from k3mesh.plan.hetzner.volumes import CHART, VolumesPlan
from k3mesh.render.hetzner.volumes import TOKEN_KEY, TOKEN_SECRET, api_values, volume_values
from k3mesh.resources.addons import Addons
from k3mesh.resources.charts import Installation


class HetznerVolumes(pulumi.ComponentResource):
    """Puts the token in the cluster, installs the driver, and waits for it."""

    def __init__(
        self,
        name: str,
        addons: Addons,
        plan: VolumesPlan,
        api: Output[HetznerApi],
        offline: Output[int],
        opts: pulumi.ResourceOptions,
    ) -> None:
        super().__init__("k3mesh:index:HetznerVolumes", name, None, opts)
        driver, token = Installation(self, name, addons, CHART), api.apply(lambda api: api.token)
        driver.secret("token", CHART.namespace, TOKEN_SECRET, token.apply(lambda token: {TOKEN_KEY: token}))
        secret_values = api.apply(lambda api: api_values(api.token, api.endpoint))
        driver.install(volume_values(plan), secret_values, hidden=[token], offline=offline)
        self.register_outputs({})
