"""What the `cni` phase would do with Cilium's chart, and where it would refuse."""

from collections.abc import Iterator

from k3mesh.forecast.change import Change, Step
from k3mesh.plan.charts.cilium_versions import skip_fault
from k3mesh.spec import Problem


def skipped_minor(change: Change) -> Iterator[Problem]:
    was, now = change.before.k3s.cilium, change.after.k3s.cilium
    if was and now and (text := skip_fault([was.chart.version], now.chart.version)):
        yield Problem("cilium.version", text)


def cni_steps(change: Change) -> Iterator[Step]:
    was, now = change.before.k3s.cilium, change.after.k3s.cilium
    if not was or not now:
        return
    if change.bootstrapping:
        yield Step("install", tuple(change.arriving("server", "agent")), "Cilium", now.chart.version)
        return
    reasons = [f"{was.chart.version} to {now.chart.version}"] if was.chart.version != now.chart.version else []
    # Never the values themselves, which may hold keys.
    reasons += (f"value {key}" for key in sorted(was.values | now.values) if was.values.get(key) != now.values.get(key))
    reasons += ["network.mtu"] if was.mtu != now.mtu else []
    reasons += ["flag service-node-port-range"] if was.node_ports != now.node_ports else []
    if reasons:
        detail = f"{', '.join(reasons)}; agents that it affects restart {now.at_once} at a time"
        yield Step("upgrade", tuple(change.staying("server", "agent")), "Cilium", detail)
