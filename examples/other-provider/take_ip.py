#!/usr/bin/env python3
"""The `moveCommand`. It succeeds only once a read says that the address is here; until then k3mesh runs it again."""

import json
import os
import sys
from pathlib import Path
from urllib.request import Request, urlopen

settings = json.loads(Path(sys.argv[1]).read_text())
url = f"{settings['api']}/reserved_ips/{os.environ['K3MESH_ADDRESS']}"
headers = {"Authorization": f"Bearer {settings['token']}", "Content-Type": "application/json"}
own_id = int(settings["droplets"][os.environ["K3MESH_NODE"]])

with urlopen(Request(url, headers=headers), timeout=10) as answer:
    droplet = json.load(answer)["reserved_ip"]["droplet"]
if not droplet or droplet["id"] != own_id:
    action = json.dumps({"type": "assign", "droplet_id": own_id}).encode()
    urlopen(Request(f"{url}/actions", action, headers), timeout=10).close()
    sys.exit("The address is being assigned.")
