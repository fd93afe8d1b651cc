"""The `cilium` key."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from k3mesh.spec.base import Settings
from k3mesh.spec.chart_values import ChartValues, chart_version
from k3mesh.spec.network_values import web_address

PINNED_VERSION = "1.20.5"


class CiliumSpec(Settings):
    """The chart that `cni: cilium` installs.

    Example: `CiliumSpec(version="1.20.5", values={"hubble": {"relay": {"enabled": True}}})`
    """

    version: Annotated[str, BeforeValidator(chart_version("Cilium", PINNED_VERSION))] = Field(
        PINNED_VERSION, description="The release. It moves one minor version at a time."
    )
    values: ChartValues = Field({}, description="Values of the chart, added to those of the plan.")
    repo: Annotated[str, web_address] = Field("https://helm.cilium.io", description="The Helm repository, or a mirror.")
