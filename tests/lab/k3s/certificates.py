"""Certificates, by the openssl command. A pair is named by its path without `.crt` and `.key`."""

import base64
import time
from ipaddress import ip_address

import yaml

from . import paths
from .process import Failure, run

_RENEWAL_SECONDS = 120 * 24 * 3600
_HEADER = "-----BEGIN CERTIFICATE-----"


def crt(pair):
    return pair.with_suffix(".crt")


def key(pair):
    return pair.with_suffix(".key")


def _generate(subject, days, extensions, *signer):
    pem = run(
        *("openssl", "req", "-x509", "-config", "/dev/null", "-subj", subject, "-days", days, *signer),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", "-"),
        *(word for extension in ["subjectKeyIdentifier=hash", *extensions] for word in ("-addext", extension)),
    )
    private_key, header, rest = pem.partition(_HEADER)
    return {"key": private_key, "crt": header + rest}


def save(pair, pems):
    paths.write(key(pair), pems["key"])
    paths.write(crt(pair), pems["crt"], 0o644)
    return pair


def ensure_authority(pair, name):
    if not crt(pair).exists():
        extensions = ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,digitalSignature,keyCertSign"]
        save(pair, _generate(f"/CN={name}@{int(time.time())}", 3650, extensions))


def issue(authority, user, groups=(), names=()):
    """A year's certificate and its key: for a client, and for a server too if it has names."""
    fields = [*(("O", group) for group in groups), ("CN", user)]
    subject = "".join(f"/{field}=" + value.replace("/", r"\/").replace("+", r"\+") for field, value in fields)
    extensions = ["keyUsage=critical,digitalSignature", "authorityKeyIdentifier=keyid"]
    extensions.append("extendedKeyUsage=clientAuth" + (",serverAuth" if names else ""))
    if names:
        extensions.append("subjectAltName=" + ",".join(map(_alternative_name, sorted(set(names)))))
    pems = _generate(subject, 365, extensions, "-CA", crt(authority), "-CAkey", key(authority))
    # The first certificate of the authority's file signs, and the whole file goes along as the chain.
    return pems | {"crt": pems["crt"] + crt(authority).read_text()}


def verify_successor(old_file, new_text):
    if new_text.count(_HEADER) == 1:
        raise Failure("new CA bundle contains only a single certificate but should include root or intermediate CAs")
    run("openssl", "verify", "-trusted", old_file, input=new_text)


def _alternative_name(name):
    try:
        return f"IP:{ip_address(name)}"
    except ValueError:
        return f"DNS:{name}"


def ensure_client(pair, authority, user, groups=()):
    """Keep a certificate unless it is missing, from another authority, or within 120 days of its end."""
    try:
        signer = _HEADER + crt(authority).read_text().split(_HEADER)[1]
        later = int(time.time()) + _RENEWAL_SECONDS
        run("openssl", "verify", "-partial_chain", "-trusted", "/dev/stdin", "-attime", later, crt(pair), input=signer)
    except Failure:
        save(pair, issue(authority, user, groups))
    return pair


def write_kubeconfig(path, url, authority, pair, mode=0o600):
    def data(file):
        return base64.b64encode(file.read_bytes()).decode()

    cluster = {"server": url, "certificate-authority-data": data(crt(authority))}
    user = {"client-certificate-data": data(crt(pair)), "client-key-data": data(key(pair))}
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "default", "cluster": cluster}],
        "users": [{"name": "default", "user": user}],
        "contexts": [{"name": "default", "context": {"cluster": "default", "user": "default"}}],
        "current-context": "default",
    }
    return paths.write(path, yaml.safe_dump(document), mode)
