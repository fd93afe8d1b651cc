"""Install and upgrade RPM packages. dnf itself waits for whoever holds its locks."""

import re

from ..system import HostError, run, tail

# One broken third-party repository would stop it, though ours may install well.
_LENIENT = "--setopt=*.skip_if_unavailable=true"
# A repository that cannot be read may otherwise be only a warning, and the host would pass for up to date.
_STRICT = "--setopt=*.skip_if_unavailable=false"
_UPGRADES_EXIST = 100


def is_installed(package: str) -> bool:
    """By its name, with or without a version, or by something that it provides."""
    return any(run("rpm", "--query", *how, package, check=False).returncode == 0 for how in ((), ("--whatprovides",)))


def is_offered(package: str) -> bool:
    return bool(_dnf("repoquery", _LENIENT, package).strip())


def ensure(packages: list[str]) -> list[str]:
    """Returns those that had to be installed."""
    if missing := [package for package in packages if not is_installed(package)]:
        _dnf("install", _LENIENT, "--setopt=install_weak_deps=false", "--setopt=strict=true", *missing)
    return missing


def upgradable() -> list[str]:
    listed = _dnf("check-update", "--refresh", _STRICT).partition("Obsoleting")[0]
    # name.architecture, the version and the repository. A long name has a line to itself.
    return sorted(set(re.findall(r"^(\S+)\.\w+\s+\S+-\S+\s+\S+ *$", listed, re.M)))


def upgrade() -> list[str]:
    before = _installed()
    _dnf("upgrade", _STRICT, seconds=3600)
    return sorted({name for name, _ in _installed() - before} - {"gpg-pubkey"})


def _installed() -> set[tuple[str, str]]:
    listed = run("rpm", "--query", "--all", "--queryformat", "%{NAME} %{EVR}\n").stdout
    return {(name, version) for name, version in map(str.split, listed.splitlines())}


def _dnf(*arguments: str, seconds: float = 1200) -> str:
    done = run("dnf", "--assumeyes", "--quiet", "--color=never", *arguments, check=False, seconds=seconds)
    if done.returncode not in (0, _UPGRADES_EXIST):
        command = " ".join(argument for argument in arguments if not argument.startswith("--"))
        raise HostError(f"`dnf {command}` failed. Check its repositories and network:\n{tail(done.stderr)}")
    return done.stdout
