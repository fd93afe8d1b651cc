"""A Helm repository and an image registry in one, from a folder. Every image name and tag is the folder's one image."""

import json
import re
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from tests.lab.segments import MIRROR_URL
from tests.lab.wait import until

ADDRESS = urlsplit(MIRROR_URL).hostname, 5000
URL = "http://{}:{}".format(*ADDRESS)


def start(lab, folder):
    lab.spawn("registry", sys.executable, "-m", "tests.lab.registry", folder)
    until(lambda: lab.run("curl", "-fs", f"{URL}/index.yaml"), 30, "the registry")


class Handler(SimpleHTTPRequestHandler):
    def translate_path(self, path):
        path = re.sub(r"^/v2/.+/manifests/.*", "/manifest.json", path)
        return super().translate_path(re.sub(r"^/v2/.+/blobs", "", path))

    def guess_type(self, path):
        is_manifest = path.endswith("/manifest.json")
        return json.loads(Path(path).read_text())["mediaType"] if is_manifest else super().guess_type(path)


if __name__ == "__main__":
    ThreadingHTTPServer(ADDRESS, partial(Handler, directory=sys.argv[1])).serve_forever()
