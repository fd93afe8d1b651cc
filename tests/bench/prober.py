"""The client beyond the router, run as the operator: `prober.py SETTINGS`, a JSON object.

Each target gets a new connection at a fixed rate, whatever became of the last. A line of JSON reports each outcome.
"""

import asyncio
import json
import sys
import time
from itertools import count

from tests.scenarios.writer import connect

# A read that etcd's leader has to confirm.
READ = "/api/v1/namespaces/default/configmaps/kube-root-ca.crt"
WATCH = "/api/v1/namespaces/default/configmaps?watch=1&fieldSelector=metadata.name%3Dnone"
HOST = "bench.example.com"


def say(**entry):
    print(json.dumps(entry), flush=True)


async def request(target, path, context):
    reader, writer = await asyncio.open_connection(target["address"], target["port"], ssl=context)
    try:
        writer.write(f"GET {path} HTTP/1.1\r\nHost: {HOST}\r\nConnection: close\r\n\r\n".encode())
        if b" 200 " not in (status := await reader.readline()):
            raise ConnectionError(status.decode().strip() or "closed")
    except BaseException:
        writer.transport.abort()
        raise
    return reader, writer


async def probe(name, target, context, patience):
    start, error = time.time(), None
    try:
        async with asyncio.timeout(patience):
            _, writer = await request(target, *((READ, context) if target["api"] else ("/etc/hostname", None)))
            writer.transport.abort()
    except OSError as failure:
        error = repr(failure)
    say(target=name, start=start, end=time.time(), error=error)


async def keep_probing(name, target, context, patience):
    first = time.monotonic()
    async with asyncio.TaskGroup() as probes:
        for number in count():
            # A client that has fallen behind must not catch up in a burst.
            if (wait := first + number * target["interval"] - time.monotonic()) > -target["interval"]:
                await asyncio.sleep(wait)
                probes.create_task(probe(name, target, context, patience))


async def hold(target, context):
    reader, writer = await request(target, WATCH, context)
    port = writer.get_extra_info("sockname")[1]
    say(session=port, closed=None)
    await asyncio.gather(reader.read(), return_exceptions=True)
    say(session=port, closed=time.time())


async def main(targets, patience, watches):
    _, context = connect()
    # The baseline's address is in no certificate.
    context.check_hostname = False
    held = [hold(targets["API"], context) for _ in range(watches)]
    await asyncio.gather(*held, *(keep_probing(*named, context, patience) for named in targets.items()))


if __name__ == "__main__":
    asyncio.run(main(**json.loads(sys.argv[1])))
