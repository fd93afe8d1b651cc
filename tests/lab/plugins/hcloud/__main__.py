"""Serve the stand-in to the Pulumi engine."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
from pulumi.runtime.proto import provider_pb2_grpc

from .servicer import Servicer

server = grpc.server(ThreadPoolExecutor(max_workers=64))
provider_pb2_grpc.add_ResourceProviderServicer_to_server(Servicer(), server)
port = server.add_insecure_port("127.0.0.1:0")
server.start()
print(port, flush=True)
with suppress(KeyboardInterrupt):
    server.wait_for_termination()
