"""registries.yaml, turned into containerd's configuration."""

import json
from urllib.parse import urlsplit

import yaml

from . import shapes
from .process import Fatal, log

_TLS = {"ca_file": str, "cert_file": str, "key_file": str, "insecure_skip_verify": bool}
# k3s's documentation also names `token`. Its parser has no such field, so that one is accepted and has no effect.
_AUTH = {"username": "username", "password": "password", "auth": "auth", "identity_token": "identitytoken"}
_SHAPE = {
    "mirrors": {str: {"endpoint": [str], "rewrite": {str: str}}},
    "configs": {str: {"auth": dict.fromkeys([*_AUTH, "token"], str), "tls": _TLS}},
}


def load(path):
    """Returns the mirrors and the configs, each by registry."""
    try:
        document = (yaml.safe_load(path.read_text()) if path.exists() else None) or {}
    except yaml.YAMLError:
        raise Fatal(f"{path} is not valid YAML") from None  # the parser's message would quote a line of it
    for place, problem in shapes.faults(document, _SHAPE):
        raise Fatal(f"{path}: {place}: {problem}")
    if document:
        log(f"Using private registry config file at {path}")
    return [{name: entry or {} for name, entry in (document.get(part) or {}).items()} for part in _SHAPE]


def credentials(configs):
    """Tables for config.toml."""
    tables = []
    for name, entry in configs.items():
        if auth := entry.get("auth"):
            title = f'plugins."io.containerd.grpc.v1.cri".registry.configs.{_toml(name)}.auth'
            tables.append(_table(title, {theirs: auth.get(key) for key, theirs in _AUTH.items()}))
    return "".join(tables)


def hosts_files(mirrors, configs):
    """The text of each hosts.toml, by folder. The registry itself comes after its mirrors."""
    files = {}
    for name in {**configs, **mirrors}:
        mirror = mirrors.get(name, {})
        server = {"*": None, "docker.io": "https://registry-1.docker.io/v2"}.get(name, f"https://{name}/v2")
        text = _table(None, {"server": server} | _tls(configs, name))
        for endpoint in mirror.get("endpoint") or []:
            url = urlsplit(endpoint if "://" in endpoint else f"https://{endpoint}")
            path = url.path.rstrip("/") or "/v2"
            title = f"host.{_toml(f'{url.scheme}://{url.netloc}{path}')}"
            options = {"capabilities": ["pull", "resolve"], "override_path": not path.endswith("/v2") or None}
            text += _table(title, options | _tls(configs, url.netloc))
            if mirror.get("rewrite"):  # only k3s's own containerd reads it
                text += _table(f"{title}.rewrite", mirror["rewrite"])
        files["_default" if name == "*" else name] = text
    return files


def _tls(configs, host):
    tls = configs.get(host, configs.get("*", {})).get("tls") or {}
    pair = [[tls["cert_file"], tls.get("key_file") or ""]] if tls.get("cert_file") else None
    return {"ca": tls.get("ca_file"), "client": pair, "skip_verify": tls.get("insecure_skip_verify")}


def _table(title, options):
    lines = [f"{_toml(key)} = {_toml(value)}\n" for key, value in options.items() if value is not None]
    return (f"[{title}]\n" if title else "") + "".join(lines)


def _toml(value):
    return json.dumps(value, ensure_ascii=False)
