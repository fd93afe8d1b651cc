"""Turns config.yaml, its drop-ins and the command line into one list of flags, as k3s does."""

import os
import socket
from pathlib import Path

import yaml

from . import flags, paths
from .process import Fatal, log

_TRUE, _FALSE = ("1", "t", "true"), ("0", "f", "false")
_ENVIRONMENT = {"token": "K3S_TOKEN", "agent-token": "K3S_AGENT_TOKEN", "server": "K3S_URL"}
_DEFAULTS = {
    "cluster-cidr": "10.42.0.0/16",
    "cluster-domain": "cluster.local",
    "egress-selector-mode": "agent",
    "flannel-backend": "vxlan",
    "secrets-encryption-provider": "aescbc",
    "service-cidr": "10.43.0.0/16",
    "service-node-port-range": "30000-32767",
    "write-kubeconfig-mode": "600",
}


class Settings:
    """Flags as (name, text) pairs: the last one wins, except that lists add up."""

    def __init__(self, role, pairs):
        self.role = role
        self.pairs = pairs
        self.minor = 0  # of Kubernetes, as this release claims it

    def _given(self, name):
        return [value for flag, value in self.pairs if flag == name]

    def get(self, name):
        if given := self._given(name):
            return given[-1]
        return os.environ.get(_ENVIRONMENT.get(name, ""), _DEFAULTS.get(name, ""))

    def enabled(self, name):
        return self.get(name).lower() in _TRUE

    def list(self, name):
        values = self._given(name) or [self.get(name)]
        if not name.endswith("-arg"):
            values = [part.strip() for value in values for part in value.split(",")]
        return [value for value in values if value]

    def secret(self, name):
        file = self.get(f"{name}-file")
        return Path(file).read_text().strip() if file else self.get(name)

    @property
    def node_name(self):
        return (self.get("node-name") or socket.gethostname()).lower()

    def ignored(self):
        return sorted({name for name, _ in self.pairs} - flags.ACTED_ON)

    def masked_arguments(self):
        words = [self.role]
        for name, value in self.pairs:
            words += [f"--{name}", "********" if name in flags.SECRET else value]
        return words


def load(role, arguments):
    known = flags.SERVER if role == "server" else flags.AGENT
    typed = _parse(arguments, known)
    pairs = []
    for name, values in _read_files(Path(dict(typed).get("config", paths.CONFIG))).items():
        if role == "server" and name not in known:
            log(f"Unknown flag --{name} found in config.yaml, skipping", "warning")
        else:
            pairs += [(name, _text(name, value)) for value in values]
    for name, value in pairs + typed:
        _check(name, value, known.get(name))
    return Settings(role, pairs + typed)


def _read_files(main):
    drop_ins = sorted(path for path in Path(f"{main}.d").glob("*") if path.suffix in (".yaml", ".yml"))
    merged = {}
    for path in filter(Path.exists, [main, *drop_ins]):
        try:
            document = yaml.safe_load(path.read_text()) or {}
        except yaml.YAMLError:
            raise Fatal(f"{path} is not valid YAML") from None  # the parser's message would quote a line of it
        for key, value in document.items():
            name = key.removesuffix("+")
            earlier = merged.get(name, []) if key.endswith("+") else []
            merged[name] = earlier + (value if isinstance(value, list) else [value])
    return merged


def _text(name, value):
    if isinstance(value, dict):
        raise Fatal(f"invalid value for flag -{name}: maps are not supported")
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def _parse(arguments, known):
    pairs, words = [], iter(arguments)
    for word in words:
        if not word.startswith("-"):
            raise Fatal("unexpected argument among the flags")
        name, equals, value = word.lstrip("-").partition("=")
        if not equals:
            value = "true" if known.get(name) == "switch" else next(words, "")
        pairs.append((name, value))
    return pairs


def _check(name, value, kind):
    if kind is None:
        raise Fatal(f"flag provided but not defined: -{name}")
    if (kind == "switch" and value.lower() not in _TRUE + _FALSE) or (kind == "number" and not value.isdigit()):
        raise Fatal(f"invalid value {value!r} for flag -{name}")


def shared(settings):
    """What a server tells joiners: agents take their network from it, and a new server must agree with all of it."""
    lists = ("cluster-cidr", "service-cidr", "cluster-dns")
    texts = ("cluster-domain", "egress-selector-mode", "flannel-backend", "secrets-encryption-provider")
    switches = (
        *("disable-cloud-controller", "disable-helm-controller", "disable-network-policy", "embedded-registry"),
        *("flannel-external-ip", "flannel-ipv6-masq", "secrets-encryption"),
    )
    return {
        **{name: settings.list(name) for name in lists},
        **{name: settings.get(name) for name in texts},
        **{name: settings.enabled(name) for name in switches},
        "disable servicelb": "servicelb" in settings.list("disable"),
    }
