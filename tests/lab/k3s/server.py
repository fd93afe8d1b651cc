"""`k3s server`, from top to bottom."""

import threading
import time

from . import (
    addresses,
    bootstrap,
    config,
    control_plane,
    etcd,
    membership,
    node_passwords,
    packaged,
    paths,
    runtime,
    serving,
    tokens,
)
from .agent import Node
from .bootstrap import Start
from .client import Watch
from .process import background, log, notify_ready, retry
from .supervisor import Supervisor
from .tunnel import Sessions


def start(settings):
    own = addresses.choose(settings, addresses.host_interfaces())
    addresses.check_families(own.node_ips, settings.list("cluster-cidr"))
    paths.SERVER.mkdir(0o700, parents=True, exist_ok=True)
    was_reset = paths.RESET_FLAG.exists()
    paths.RESET_FLAG.unlink(missing_ok=True)
    if paths.TOMBSTONE.exists():
        log("tombstone file has been detected, setting the data aside to rejoin the cluster")
        etcd.set_data_aside()
    how = bootstrap.how_to_start(paths.WAL.exists(), settings.enabled("cluster-init"), settings.get("server"))
    log(f"Starting as {how.value}")

    token = bootstrap.server_token(settings)
    peer = None
    if how is Start.JOIN:
        peer = bootstrap.fetch(settings, token)
    else:
        if how is Start.RESTART:
            bootstrap.reconcile_with_own_data(settings, token)
        bootstrap.check_own(token)
    bootstrap.generate(settings)
    passwords = bootstrap.write_tokens(settings, token)
    control_plane.write_credentials(settings)
    controllers = control_plane.Controllers(settings)

    # The port opens before there is anything behind it.
    member = etcd.Member(settings, own.node_ip, standalone=how is Start.STANDALONE)
    certificate = serving.ServingCertificate(serving.own_names(settings, own))
    sessions, shared = Sessions(), bootstrap.Shared(member, token.password)
    supervisor = Supervisor(settings, passwords, certificate, member, sessions, shared)
    sessions.listen()
    supervisor.listen()
    images_imported = runtime.start_containerd(settings, config.shared(settings))

    member.start(peer)
    retry("Waiting to save bootstrap data", lambda: shared.store_once(must_match=member.standalone))
    api = control_plane.start_apiserver(settings, own)
    nodes = sessions.nodes = Watch(api, "/api/v1/nodes")
    certificate.share(api)
    node_passwords.forget_with_nodes(api, nodes)
    leading = threading.Event()
    background(_lead, member, controllers, membership.Membership(member, api, was_reset), nodes, leading)
    background(packaged.deploy, api, settings)
    background(packaged.control, api, settings, leading)
    supervisor.api = api
    notify_ready()  # which says nothing of the kubelet, nor of the packaged components

    node = Node(settings, own)
    node.enrol("127.0.0.1:6443", tokens.Token("", "node", passwords["node"]))
    node.run(control_plane.APISERVER, images_imported, metadata=membership.node_metadata(member), nodes=nodes)


def _lead(member, controllers, members, nodes, leading):
    """Do, while this server's member leads etcd, what only one server may do."""

    def step():
        own, leader = member.leadership()
        if own == leader:
            controllers.start()
            leading.set()
            members.reconcile(nodes.items)
        elif leader:
            leading.clear()
            controllers.stop()

    while True:
        retry("Waiting for etcd", step)
        time.sleep(1)
