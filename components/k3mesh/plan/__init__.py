"""spec -> Plan: the one source of every address, path, port and flag. No I/O."""

from k3mesh.plan.build import Plan, build_plan, plan_settings
from k3mesh.plan.nodes import Provisioned, Vm

__all__ = ["Plan", "Provisioned", "Vm", "build_plan", "plan_settings"]
