"""`python -m tests.bench.hetzner_requests VMS`: what building and destroying them takes of Hetzner's rate limit."""

import sys
import tempfile
import time
from pathlib import Path

from tests.doubles.hetzner_stack import HetznerStack
from tests.lab.hetzner import cloud, serve_on_loopback
from tests.unit.layouts import HETZNER, edited

# A VM takes two actions, and users report about 20 s for both.
ACTION_SECONDS = 10


def main(size):
    # More than the lab's network has. These VMs are only records.
    cloud.ADDRESSES["servers", "ipv4"] = [f"198.18.{n // 125}.{n % 125 * 2 + 1}" for n in range(size)]
    cloud.ADDRESSES["servers", "ipv6"] = [f"2001:db8:200:{n}::/64" for n in range(size)]
    with serve_on_loopback() as api, tempfile.TemporaryDirectory() as folder:
        api.set_action_delay(ACTION_SECONDS)
        stack = HetznerStack(api, Path(folder))
        stack.configure(edited(HETZNER, {"pools.web.count": size - 5, "network.podCidr": "10.40.0.0/15"}))
        for command in ("up", "destroy"):
            api.set_budget(3600)
            start = time.time()
            stack.pulumi(command, "--yes", "--skip-preview", "--parallel=32", timeout=4 * 3600)
            requests = api.requests(since=start)
            print(
                f"{command}: {time.time() - start:.0f} s, {len(requests)} requests, "
                f"{sum(request['status'] == 429 for request in requests)} refused, "
                f"never under {min(request['remaining'] for request in requests)} left, "
                f"state {stack.state_file.stat().st_size / 1e6:.2f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]))
