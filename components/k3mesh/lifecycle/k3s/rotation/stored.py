"""The credentials in etcd: read them, have the servers follow them, and replace them.

Nothing remembers how far a rotation got. Each run reads that from etcd's file, which works with k3s down too.
"""

from collections.abc import Callable

from k3mesh.lifecycle.k3s.bootstrap_data import BootstrapData, opened
from k3mesh.lifecycle.k3s.control_plane import ControlPlane
from k3mesh.lifecycle.k3s.membership import Survey
from k3mesh.lifecycle.k3s.rotation import client_ca
from k3mesh.node.k3s import datastore, rotation, snapshots
from k3mesh.plan.credentials import Tokens
from k3mesh.remote.fleet import LONG_SECONDS
from k3mesh.remote.keys import as_pem
from k3mesh.remote.report import Failure, poll, progress
from k3mesh.render.k3s import UNITS

# etcd writes its file a moment after it has answered.
_WRITE_SECONDS = 15


def _read(servers: ControlPlane, names: list[str]) -> BootstrapData:
    copies, failures = servers.fleet.attempt(names, lambda name: servers.fleet.call(name, datastore.bootstrap_data))
    if not copies:
        raise Failure.of("etcd's file could not be read:", failures.values())
    newest = max(filter(None, copies.values()), key=lambda sealed: sealed["revision"], default=None)
    if not newest or not (data := opened(newest, servers.tokens.server_passwords)):
        raise Failure(
            f"None of this stack's server tokens opens the data on {', '.join(names)}. If one was changed with "
            "k3s token rotate, change it back in the same way."
        )
    return data


def _follow(servers: ControlPlane, names: list[str], data: BootstrapData) -> None:
    passwords = {"server_password": data.server_password, "agent_password": data.agent_password}
    servers.installer.tokens = tokens = servers.tokens.model_copy(update=passwords)
    servers.installer.client_ca = data.client_ca
    expected = UNITS["server"], tokens.token("server"), data.server_password, data.agent_password
    servers.fleet.each(names, lambda name: servers.fleet.call(name, rotation.expect, *expected))


def follow(servers: ControlPlane, survey: Survey) -> BootstrapData | None:
    """From now on servers start with the tokens that etcd has. None if those can only be the planned ones."""
    if not servers.tokens.former_passwords or not survey.with_data:
        return None
    _follow(servers, survey.with_data, data := _read(servers, survey.ready or survey.with_data))
    return data


def is_outdated(data: BootstrapData, tokens: Tokens) -> bool:
    if (data.server_password, data.agent_password) != (tokens.server_password, tokens.agent_password):
        return True
    return bool(tokens.client_ca_seed and not client_ca.signs(data.client_ca, tokens.client_ca_seed))


def replace(servers: ControlPlane, data: BootstrapData) -> str:
    """Store the planned tokens, and the new CA beside the old one. Returns a note. Every server then owes a restart."""
    fleet, tokens, survey = servers.fleet, servers.tokens, servers.survey()
    if unfit := [name for name in survey.members if name not in survey.ready or name not in survey.planned]:
        raise Failure(
            f"The credentials were not replaced, since {', '.join(unfit)} could not follow. A rotation needs every "
            "server: bring it online, or keep it in the stack file for one more pulumi up. If it is dead, remove it."
        )
    name, seed = survey.ready[0], tokens.client_ca_seed
    snapshot = fleet.call_within(LONG_SECONDS, name, snapshots.save, name="before-rotation", upload=False)

    def store() -> None:
        progress(name, "storing the new credentials in etcd")
        fleet.call(name, rotation.store_tokens, tokens.server_passwords, tokens.server_password, tokens.agent_password)
        if seed and not client_ca.signs(data.client_ca, seed):
            bundle = client_ca.cross_signed(seed, data.client_ca, data.client_ca_key)
            fleet.call(
                name, rotation.store_client_ca, tokens.server_passwords, bundle, as_pem(client_ca.key(seed)), False
            )

    _change(servers, survey, store, lambda now: not is_outdated(now, tokens))
    return (
        f"{name} saved the snapshot {snapshot['name']}, and the tokens were replaced. Now run k3mesh kubeconfig, and "
        "k3mesh snapshot export-secrets: an earlier file does not open new snapshots."
    )


def drop_old_cas(servers: ControlPlane, seed: str) -> None:
    survey = servers.survey()
    arguments = servers.tokens.server_passwords, client_ca.self_signed(seed), as_pem(client_ca.key(seed))

    def store() -> None:
        progress(survey.ready[0], "taking the old client CA out of etcd")
        servers.fleet.call(survey.ready[0], rotation.store_client_ca, *arguments, force=True)

    _change(servers, survey, store, lambda now: client_ca.is_alone(now.client_ca))


def _change(
    servers: ControlPlane, survey: Survey, store: Callable[[], None], is_done: Callable[[BootstrapData], bool]
) -> None:
    """A call that fails may have changed etcd all the same, so the servers follow whatever is there."""
    failure = None
    try:
        store()
    except Failure as error:
        failure = error
        servers.fleet.leave(survey.ready[0])
    data = poll(lambda: _read(servers, survey.ready), is_done, _WRITE_SECONDS)
    _follow(servers, survey.with_data, data)
    if not is_done(data):
        raise failure or Failure("k3s accepted the new credentials, but etcd does not have them. See its journal.")
