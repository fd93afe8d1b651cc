"""What each pool's hosts are given before k3s starts: the cluster's `setup`, then the pool's."""

from collections.abc import Mapping

from k3mesh.plan.record import Record, digest
from k3mesh.spec import ClusterSpec, Pool

# The kubelet sets these itself, unless protect-kernel-defaults makes it end if one differs.
KUBELET_SYSCTLS = {
    "kernel.keys.root_maxbytes": "25000000",
    "kernel.keys.root_maxkeys": "1000000",
    "kernel.panic": "10",
    "kernel.panic_on_oops": "1",
    "vm.overcommit_memory": "1",
    "vm.panic_on_oom": "0",
}


class HostFile(Record):
    mode: int
    content: str = ""
    secret: str | None = None
    """The name of its content, which no plan holds."""


class HostSetup(Record):
    packages: tuple[str, ...] = ()
    files: dict[str, HostFile] = {}
    scripts: tuple[str, ...] = ()
    sysctl: dict[str, str] = {}


def host_setup(spec: ClusterSpec, pool: Pool, flags: Mapping[str, object]) -> HostSetup:
    common, own = spec.setup, pool.setup
    files = {
        path: HostFile(
            mode=int(file.mode or ("600" if file.secret else "644"), 8), content=file.content or "", secret=file.secret
        )
        for path, file in sorted((common.files | own.files).items())
    }
    demanded = KUBELET_SYSCTLS if flags.get("protect-kernel-defaults") else {}
    return HostSetup(
        packages=tuple(sorted({*common.packages, *own.packages})),
        files=files,
        scripts=tuple(filter(None, (common.script, own.script))),
        sysctl=dict(sorted((demanded | common.sysctl | own.sysctl).items())),
    )


def plan_setups(spec: ClusterSpec, pool_flags: Mapping[str, Mapping[str, object]]) -> dict[str, HostSetup]:
    """By pool, for those that have any."""
    setups = {name: host_setup(spec, pool, pool_flags.get(name, {})) for name, pool in sorted(spec.pools.items())}
    return {name: setup for name, setup in setups.items() if setup != HostSetup()}


def files_read_by_k3s(setup: HostSetup | None, flags: Mapping[str, object]) -> dict[str, str]:
    """A digest of each file that a flag names. k3s reads them only when it starts."""
    values = [item for value in flags.values() for item in (value if isinstance(value, list) else [value])]
    named = {str(value).rpartition("=")[2] for value in values}
    return {path: digest(file) for path, file in (setup.files if setup else {}).items() if path in named}
