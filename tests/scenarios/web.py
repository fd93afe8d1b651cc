"""Apps behind the ingress, and their visitors."""

import re
import shutil
import subprocess
from contextlib import contextmanager

from tests.lab.shell import CHECKOUT
from tests.lab.wait import until
from tests.scenarios.deployment import IMAGE, pod

OPERATOR = "198.51.100.7"
MIRROR, HELLO = "mirror.example.com", "hello.example.com"
VISITOR = CHECKOUT / "tests/scenarios/visitor.py"
# Answers with the request's headers; after an upgrade, with whatever it is sent.
REFLECT = r"""
while read -r line && line=${line%?} && [ -n "$line" ]; do seen="$seen$line
"; done
case $seen in
*websocket*) printf 'HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n'; exec cat ;;
*) printf 'HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %s\r\n\r\n%s' ${#seen} "$seen" ;;
esac
"""


def service(name, *ports, **spec):
    spec = {"selector": {"app": name}, "ports": list(ports), **spec}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def ingress(name, host):
    path = {"path": "/", "pathType": "Prefix", "backend": {"service": {"name": name, "port": {"number": 8080}}}}
    spec = {"rules": [{"host": host, "http": {"paths": [path]}}]}
    return {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": name}, "spec": spec}


def run_mirror(site, node, probed=True):
    """An app at MIRROR that shows what reached it. If `probed`, it is unready for a moment when k3s restarts."""
    reflecting = pod("mirror", nodeName=node)
    if not probed:
        del reflecting["spec"]["containers"][0]["readinessProbe"]
    reflecting["spec"]["containers"][0]["command"] = ["nc", "-ll", "-p", "8080", "-e", "sh", "-c", REFLECT]
    site.apply(reflecting, service("mirror", {"port": 8080}), ingress("mirror", MIRROR))


def use_the_app_example(site):
    shutil.copy(CHECKOUT / "examples/app/__main__.py", site.lab.project)
    site.lab.edit_config(lambda config: config.update({"app:host": HELLO, "app:image": IMAGE}))


def fetch(site, url, host, *flags):
    return site.lab.run("curl", "-fsSk", "--max-time", "4", "-H", f"Host: {host}", *flags, url).stdout


def wait_until_it_answers(site, address, host):
    """Often enough in a row for every ingress node to have had its turn."""
    urls = [f"{scheme}://{address}" for scheme in ("http", "https") for _ in range(4)]
    until(lambda: all(fetch(site, url, host) for url in urls), 120, f"{host} to answer at {address}")


def client_seen(site, address):
    """The addresses that the app is told of, when the operator visits it over HTTP and HTTPS."""
    wait_until_it_answers(site, address, MIRROR)
    headers = "".join(fetch(site, f"{scheme}://{address}", MIRROR) for scheme in ("http", "https") for _ in range(3))
    return set(re.findall(r"X-Real-Ip: (\S+)", headers))


def resolves(site, address, port):
    """Whether the cluster's DNS answers the operator there."""
    return site.lab.run("python3", VISITOR, "resolve", address, str(port), check=False).returncode == 0


@contextmanager
def visited(site, address):
    """No request fails."""
    log = site.lab.folder / "visits"
    log.write_text("")
    wait_until_it_answers(site, address, MIRROR)
    with site.lab.popen("python3", VISITOR, "visit", address, MIRROR, log) as visitor:
        try:
            until(log.read_text, 30, "the first visit")
            yield
            so_far = log.read_text().count("\n")
            until(lambda: log.read_text().count("\n") > so_far + 20, 60, "visits after the change")
        finally:
            visitor.kill()
    failed = [line for line in log.read_text().splitlines() if not line.endswith(" 200")]
    assert not failed, f"{len(failed)} failed: {failed[:20]}"


@contextmanager
def silent_sessions(site, address):
    """A websocket, a watch and an exec say nothing throughout, and still work afterwards."""
    site.kubectl("create", "configmap", "watched")
    commands = {
        "101": ("python3", VISITOR, "socket", address, MIRROR),
        "ADDED": ("kubectl", "get", "--raw", "/api/v1/configmaps?watch=1&fieldSelector=metadata.name%3Dwatched"),
        "in": ("kubectl", "exec", "-i", "mirror", "--", "sh", "-c", "echo in; head -1"),
    }
    sessions = [site.lab.popen("timeout", "900", *argv, stdin=subprocess.PIPE) for argv in commands.values()]
    try:
        for greeting, session in zip(commands, sessions, strict=True):
            assert greeting in session.stdout.readline()
        yield
        websocket, watch, shell = sessions
        site.kubectl("delete", "configmap", "watched")
        assert "DELETED" in watch.stdout.readline()
        for session in (websocket, shell):
            assert session.communicate("still here\n", timeout=30)[0] == "still here\n"
    finally:
        for session in sessions:
            session.terminate()
            session.wait()


def own_controller(node):
    """A Traefik that its owner runs, with no routes, behind NodePorts 30080 and 30443."""
    folders = {"bin": "/opt/lab/bin", "loader": "/lib64", "libraries": "/lib"}
    controller = pod("own", nodeName=node, volumes=[{"name": n, "hostPath": {"path": p}} for n, p in folders.items()])
    controller["spec"]["containers"][0] |= {
        "command": [
            *("/opt/lab/bin/traefik", "--global.checknewversion=false", "--entrypoints.web.address=:8080"),
            *("--entrypoints.secure.address=:8443", "--entrypoints.secure.http.tls=true"),
        ],
        "volumeMounts": [{"name": name, "mountPath": path, "readOnly": True} for name, path in folders.items()],
    }
    ports = [
        {"name": "http", "port": 80, "targetPort": 8080, "nodePort": 30080},
        {"name": "https", "port": 443, "targetPort": 8443, "nodePort": 30443},
    ]
    kind = {"apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "metadata": {"name": "own"}}
    return controller, service("own", *ports, type="NodePort"), kind | {"spec": {"controller": "example.com/own"}}
