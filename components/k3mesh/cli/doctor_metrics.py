"""Doctor's report in Prometheus's text format."""

import time
from collections.abc import Iterable
from datetime import datetime

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from k3mesh.diagnose.doctor.report import Report


def metrics(report: Report) -> str:
    """What is not known has no sample."""
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, labels: Iterable[str], values: dict[tuple[str, ...], float | None]) -> None:
        made = Gauge(f"k3mesh_{name}", meaning, ("cluster", *labels), registry=registry)
        for key, value in values.items():
            if value is not None:
                made.labels(report["cluster"], *key).set(value)

    def by_host(name: str, meaning: str, hosts: Report, key: str) -> None:
        gauge(name, meaning, ["host"], {(host,): _number(seen[key]) for host, seen in hosts.items()})

    hosts = {name: seen for name, seen in report["hosts"].items() if seen["state"] != "offline"}
    findings = ((one["code"], host) for one in report["findings"] for host in one["hosts"] or [""])
    gauge("doctor_timestamp_seconds", "When doctor ran.", (), {(): time.time()})
    gauge("healthy", "1 if doctor has no finding.", (), {(): report["healthy"]})
    gauge("finding", "1 for each finding and host.", ("code", "host"), dict.fromkeys(findings, 1))
    answered = {(name,): seen["state"] == "examined" for name, seen in hosts.items()}
    gauge("host_up", "1 if it answers SSH. Offline hosts are left out.", ["host"], {**answered})
    by_host("host_needs_reboot", "1 if it runs something that an upgrade has replaced.", hosts, "needsReboot")
    by_host("certificate_expiry_timestamp_seconds", "When its first certificate ends.", hosts, "certificatesExpire")
    by_host("newest_snapshot_timestamp_seconds", "Of those on its disk.", report["servers"], "newestSnapshot")
    return generate_latest(registry).decode()


def _number(value: str | bool | None) -> float | None:
    return datetime.fromisoformat(value).timestamp() if isinstance(value, str) else value
