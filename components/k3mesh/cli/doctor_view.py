"""Doctor's report for people: what was seen, then what is wrong, so that the findings stay on the screen."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from statistics import median

from rich.text import Text

from k3mesh.cli.table import Rows, plain_console, table
from k3mesh.diagnose.doctor.report import Report
from k3mesh.spec.problems import abridge

_MOST_IN_FULL = 12
_CELL_WIDTH = 10


def show(report: Report) -> None:
    console = plain_console()
    in_full = len(report["hosts"]) <= min(_MOST_IN_FULL, console.width // _CELL_WIDTH - 1)
    if report["mesh"]["paths"]:
        console.print(_address(report), soft_wrap=True)
        matrix = table(_matrix(report, in_full), f"Round trips in ms. The MTU is {report['mesh']['mtu']} unless named.")
        for section in (table(_hosts(report)), matrix, table(_frontends(report)), table(_servers(report))):
            console.print("", section)
        console.print()
    for note in report["notes"]:
        console.print(f"Note: {note}\n", style="yellow", soft_wrap=True)
    for finding in report["findings"]:
        console.print(f"{finding['code']}  {abridge(finding['hosts'])}".strip(), style="bold red", soft_wrap=True)
        console.print(f"  Cause: {finding['cause']}\n  Fix:   {finding['cure']}\n", soft_wrap=True)
    count = len(report["findings"])
    verdict = f"has {count} finding{'s' * (count > 1)}" if count else "is healthy"
    console.print(f"The cluster {report['cluster']} {verdict}.", style="bold red" if count else "bold green")


def _mark(text: str, good: bool) -> Text:
    return Text(text, style="" if good else "red")


def _tally(passed: Mapping[str, bool] | None, failing: str) -> Text:
    if not passed:
        return Text("?")
    bad = [name for name, good in passed.items() if not good]
    text = f"{len(passed) - len(bad)} of {len(passed)}"
    return _mark(f"{text}; {failing}: {abridge(bad)}" if bad else text, not bad)


def _address(report: Report) -> str:
    address = report["address"]
    if not any(host["balances"] for host in report["hosts"].values()):
        return f"{address['url']} is someone else's balancer."
    text = f"{address['url']} is held by {' and '.join(address['holders']) or 'no balancer that answers'}."
    routes = (f"{ip} to {server or 'nobody'}" for ip, server in (address["hetzner"] or {}).items())
    return f"{text} Hetzner routes {', '.join(routes)}." if address["hetzner"] else text


def _hosts(report: Report) -> Rows:
    """In a large cluster, hosts that are alike share a row."""
    yield "Host", "Role", "State", "Join URLs", "Certificates end"
    many = len(report["hosts"]) > _MOST_IN_FULL
    rows: dict[object, list[str]] = defaultdict(list)
    for name, host in report["hosts"].items():
        rows[(host["role"], host["state"], host["nodeReady"], *host["joinUrls"].items()) if many else name].append(name)
    for names in rows.values():
        host = report["hosts"][names[0]]
        state = {True: "Ready", False: "NotReady", None: "up"}[host["nodeReady"]]
        state = state if host["state"] == "examined" else host["state"]
        end = min(filter(None, (report["hosts"][name]["certificatesExpire"] for name in names)), default="")
        urls = _tally(host["joinUrls"], "fails") if host["joinUrls"] else ""
        yield abridge(names, 3), host["role"], _mark(state, state not in ("silent", "NotReady")), urls, end[:10]


def _matrix(report: Report, in_full: bool) -> Rows:
    """Between hosts, or else between roles."""
    mtu, paths = report["mesh"]["mtu"], report["mesh"]["paths"]
    groups: dict[str, list[str]] = defaultdict(list)
    for name, host in report["hosts"].items():
        if host["state"] != "offline":
            groups[name if in_full else f"{host['role']}s"].append(name)
    yield "Mesh", *groups
    for group, sources in groups.items():
        cells = (list(_between(paths, sources, targets)) for targets in groups.values())
        yield group, *(_cell(cell, mtu) for cell in cells)


def _between(paths: Report, sources: Iterable[str], targets: list[str]) -> Iterator[Report | None]:
    return (paths[source][target] for source in sources for target in targets if target in paths.get(source, ()))


def _cell(paths: list[Report | None], mtu: int) -> Text:
    working = [path for path in paths if path]
    if not working:
        return _mark("none" if paths else "", good=False)
    delays, least = [path["delayMs"] for path in working], min(path["mtu"] for path in working)
    parts = [f"{median(delays):.1f}" + (f", at most {max(delays):.1f}" if len(paths) > 1 else "")]
    parts += [f"MTU {least or '?'}"] if least < mtu else []
    parts += [f"{len(paths) - len(working)} of {len(paths)} silent"] if len(working) < len(paths) else []
    return _mark("\n".join(parts), len(parts) == 1)


def _frontends(report: Report) -> Rows:
    balancers = [name for name, host in report["hosts"].items() if host["balances"]]
    yield "Frontend", "Port", *(f"Up for {name}" for name in balancers)
    for name, frontend in report["frontends"].items():
        yield name, str(frontend["port"]), *(_tally(frontend["backends"].get(by), "down") for by in balancers)


def _servers(report: Report) -> Rows:
    yield "Server", "API", "etcd", "SANs", "Kubelets", "Newest snapshot (UTC)"
    for name in {**report["servers"], **report["etcd"]}:
        vote = report["etcd"].get(name, "no member" if report["etcd"] else "?")
        cells: list[str | Text] = ["?", _mark(vote, vote == "voter")]
        if server := report["servers"].get(name):
            cells[0] = _mark("ready" if server["ready"] else "not ready", server["ready"])
            cells += [
                _tally(server["sans"], "lacks"),
                _tally(server["kubelets"] if server["ready"] else None, "silent"),
            ]
            cells.append((server["newestSnapshot"] or "none")[:16].replace("T", " "))
        yield name, *cells
