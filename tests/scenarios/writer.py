"""Create ConfigMaps through the endpoint until killed, and log the name of each that was acknowledged.

With $TOKEN it logs in with that. Failures go in a second log.
"""

import base64
import http.client
import json
import os
import secrets
import ssl
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import yaml

LONGEST_SECONDS = 6 * 3600
TOKEN = os.environ.get("TOKEN")
HEADERS = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {TOKEN}"} if TOKEN else {})


def connect():
    kubeconfig = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
    cluster, user = kubeconfig["clusters"][0]["cluster"], kubeconfig["users"][0]["user"]
    context = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    if not TOKEN:
        with tempfile.NamedTemporaryFile() as file:
            file.write(base64.b64decode(user["client-certificate-data"]) + base64.b64decode(user["client-key-data"]))
            file.flush()
            context.load_cert_chain(file.name)
    return f"{cluster['server']}/api/v1/namespaces/default/configmaps", context


def write(log):
    url, context = connect()
    deadline = time.monotonic() + LONGEST_SECONDS
    while time.monotonic() < deadline:
        name = f"write-{secrets.token_hex(6)}"
        body = json.dumps({"metadata": {"name": name, "labels": {"written": "true"}}}).encode()
        try:
            request = urllib.request.Request(url, body, HEADERS)
            urllib.request.urlopen(request, timeout=20 if TOKEN else 3, context=context).close()
        except (OSError, http.client.HTTPException) as error:
            with open(f"{log.name}.failed", "a") as failures:
                print(time.strftime("%X"), error, file=failures)
        else:
            print(name, file=log, flush=True)
        time.sleep(0.5)


if __name__ == "__main__":
    with open(sys.argv[1], "a") as file:
        write(file)
