"""The secrets that a user may supply, and how they combine with those that k3mesh makes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from pulumi import Input, Output
from pydantic import ValidationError

from k3mesh.phases.jobs import SecretsJob
from k3mesh.phases.outcomes import Generated
from k3mesh.plan import Plan
from k3mesh.plan.backups import RestoreSecrets
from k3mesh.plan.charts.certificates import CA, CERTIFICATE, KEY, Served, read_certificate
from k3mesh.plan.credentials import HETZNER_API, HetznerApi, Tokens
from k3mesh.plan.record import NewerFormat, digest
from k3mesh.remote.access import Keyring
from k3mesh.remote.keys import public_key
from k3mesh.resources.engine import refuse
from k3mesh.spec import Problem, Refusal
from k3mesh.spec.stack_file import from_config_value

_SET = "Set it with: pulumi config set --secret"
# sshd lets a client try six keys.
_FORMER_KEYS = 3
_TOKEN_PREFIX = r"^K10[0-9a-f]{64}::(server|node):"


@dataclass(frozen=True)
class Credentials:
    """All optional. Tokens are generated when left out, and SSH then uses your own agent and config.

    Example: `Credentials(hcloud_token=pulumi.Config("hcloud").require_secret("token"))`
    """

    ssh_private_key: Input[str] | None = None
    server_token: Input[str] | None = None
    agent_token: Input[str] | None = None
    s3_access_key: Input[str] | None = None
    s3_secret_key: Input[str] | None = None
    hcloud_token: Input[str] | None = None
    hcloud_endpoint: Input[str] | None = None
    registry_passwords: Input[Mapping[str, Input[str]]] | Input[str] | None = None
    """By registry, as a mapping or as JSON."""
    rancher_certificate: Input[str] | None = None
    rancher_key: Input[str] | None = None
    rancher_ca: Input[str] | None = None
    setup_secrets: Input[Mapping[str, Input[str]]] | Input[str] | None = None
    """The texts of secret files, by the names that `setup.files` gives them. A mapping, or JSON."""
    restore_secrets: Input[str] | None = None
    """For `restore_from`: what `k3mesh snapshot export-secrets` wrote, or any k3s cluster's server token."""

    def missing(self, plan: Plan) -> list[Problem]:
        problems = []
        if plan.hetzner and self.hcloud_token is None:
            problems.append(Problem("hcloud:token", f"is missing, and Hetzner's pools need it. {_SET} hcloud:token"))
        for key, value in (("s3AccessKey", self.s3_access_key), ("s3SecretKey", self.s3_secret_key)):
            if plan.spec.backups.s3 and value is None:
                problems.append(Problem(key, f"is missing, and backups.s3 needs it. {_SET} {key}"))
        for key, value in ((CERTIFICATE, self.rancher_certificate), (KEY, self.rancher_key)):
            if _supplies_certificate(plan) and value is None:
                problems.append(Problem(key, f"is missing, and rancher.tls: supplied needs it. {_SET} {key} < FILE"))
        if plan.spec.restore_from and self.restore_secrets is None:
            text = f"is missing, and restoreFrom needs it. {_SET} restoreSecrets < FILE"
            problems.append(Problem("restoreSecrets", text))
        return problems

    def unused(self, plan: Plan) -> list[str]:
        warnings = []
        if not plan.spec.backups.s3 and (self.s3_access_key is not None or self.s3_secret_key is not None):
            warnings.append("s3AccessKey and s3SecretKey have no effect without backups.s3: no snapshot is uploaded.")
        pems = (self.rancher_certificate, self.rancher_key, self.rancher_ca)
        if not _supplies_certificate(plan) and any(pem is not None for pem in pems):
            warnings.append(f"{CERTIFICATE}, {KEY} and {CA} have no effect without rancher.tls: supplied.")
        return warnings

    def checked(self, plan: Plan) -> Output["Supplied"]:
        given = Output.all(**{field.name: getattr(self, field.name) for field in fields(self)})
        return Output.secret(given.apply(lambda given: _check(given, plan)))


@dataclass(frozen=True)
class Supplied:
    """Credentials once they are known and found sound."""

    values: dict[str, str]
    registry_passwords: dict[str, str]
    certificate: Served | None
    setup_secrets: dict[str, str]
    restore_secrets: RestoreSecrets | None = None

    def secrets_job(self, rotate: int) -> SecretsJob:
        tokens = {name: self.values.get(name) for name in ("server_token", "agent_token") if rotate}
        return SecretsJob.model_validate({"rotate": rotate, **tokens})

    def _passwords(self, generated: Generated) -> list[tuple[str, str]]:
        """The server's and the agent's: the present ones, then all earlier ones."""
        first = (
            self.values.get("server_token", generated.server_password),
            self.values.get("agent_token", generated.agent_password),
        )
        rotated = ((one.server_password, one.agent_password) for one in generated.rotations)
        return list(dict.fromkeys((*rotated, *generated.first_passwords, first)))

    def replaced(self, generated: Generated) -> list[str]:
        keys = {"server_token": "serverToken", "agent_token": "agentToken"}
        given = [key for name, key in keys.items() if name in self.values and generated.rotations]
        return [f"{key} has no effect, since rotate has replaced that token. Remove it." for key in given]

    def tokens(self, generated: Generated) -> Tokens:
        (server_password, agent_password), *former = self._passwords(generated)
        inherited = self.restore_secrets.server_passwords if self.restore_secrets else ()
        return Tokens(
            server_password=server_password,
            agent_password=agent_password,
            former_passwords=tuple(dict.fromkeys((*(password for password, _ in former), *inherited))),
            client_ca_seed=generated.rotations[0].seed if generated.rotations else None,
            s3_access_key=self.values.get("s3_access_key"),
            s3_secret_key=self.values.get("s3_secret_key"),
            registry_passwords=self.registry_passwords,
        )

    def keyring(self, generated: Generated) -> Keyring:
        owner, *former_owners = (digest("owner", *pair) for pair in self._passwords(generated))
        vm_key, *former_vm_keys = (one.vm_key for one in (*generated.rotations, generated))
        return Keyring(
            owner=owner,
            former_owners=tuple(former_owners),
            seed=generated.seed,
            vm_key=vm_key,
            former_vm_keys=tuple(former_vm_keys[:_FORMER_KEYS]),
            supplied_key=self.values.get("ssh_private_key"),
        )

    def hetzner(self) -> HetznerApi:
        return HetznerApi(token=self.values["hcloud_token"], endpoint=self.values.get("hcloud_endpoint", HETZNER_API))


def _supplies_certificate(plan: Plan) -> bool:
    return plan.rancher is not None and plan.rancher.spec.tls == "supplied"


def _certificate(values: dict[str, str], plan: Plan, problems: list[Problem]) -> Served | None:
    if not plan.rancher or not _supplies_certificate(plan):
        return None
    pems = values.get("rancher_certificate", ""), values.get("rancher_key", ""), values.get("rancher_ca")
    try:
        return read_certificate(plan.rancher.spec.hostname, *pems)
    except Refusal as refusal:
        problems += refusal.problems
        return None


def _registry_passwords(given: object, plan: Plan, problems: list[Problem]) -> dict[str, str]:
    def fix(registry: str) -> str:
        return f"""{_SET} --path 'registryPasswords["{registry}"]'"""

    written = from_config_value(given) if given is not None else {}
    if not isinstance(written, Mapping) or not all(
        isinstance(word, str | int) and word != "" for word in written.values()
    ):
        text = f"must hold one password for each registry. Remove it first. {fix('ghcr.io')}"
        problems.append(Problem("registryPasswords", text))
        return {}
    passwords = {str(registry).strip().lower(): str(word).strip() for registry, word in sorted(written.items())}
    logins = plan.spec.registries.logins if plan.spec.registries else []
    for registry in sorted(passwords.keys() ^ set(logins)):
        text = f"has none for {registry}, which has a username. {fix(registry)}"
        if registry in passwords:
            text = f"has one for {registry}, which has no auth.username under registries.configs. Add that."
        problems.append(Problem("registryPasswords", text))
    return passwords


def _setup_secrets(given: object, plan: Plan, problems: list[Problem]) -> dict[str, str]:
    def fix(name: str) -> str:
        return f"""{_SET} --path 'setupSecrets["{name}"]' < FILE"""

    written = from_config_value(given) if given is not None else {}
    if not isinstance(written, Mapping) or not all(isinstance(text, str) for text in written.values()):
        problems.append(Problem("setupSecrets", f"must hold a text for each name. Remove it first. {fix('NAME')}"))
        return {}
    texts = {str(name).strip().lower(): text for name, text in sorted(written.items())}
    named = {file.secret for setup in plan.mesh.setups.values() for file in setup.files.values() if file.secret}
    for name in sorted(texts.keys() ^ named):
        unused = f"has {name}, which is no file's secret under setup.files. Name it there, or remove it."
        problems.append(Problem("setupSecrets", unused if name in texts else f"lacks {name}. {fix(name)}"))
    # Pulumi cuts the last line break off a file, and OpenSSH refuses a key without it.
    return {name: f"{text}\n" if "\n" in text and not text.endswith("\n") else text for name, text in texts.items()}


def _restore_secrets(given: object, plan: Plan, problems: list[Problem]) -> RestoreSecrets | None:
    if given is None:
        return None
    text = str(given).strip()
    try:
        if re.fullmatch(r"[^{\s]\S*", text):
            return RestoreSecrets(server_passwords=(re.sub(_TOKEN_PREFIX, "", text),))
        secrets = RestoreSecrets.model_validate_json(text)
    except (ValidationError, NewerFormat) as error:
        fault = "is neither a server token nor a file of k3mesh snapshot export-secrets."
        fault = f"{fault} {_SET} restoreSecrets < FILE" if isinstance(error, ValidationError) else str(error)
        problems.append(Problem("restoreSecrets", fault))
        return None
    if plan.spec.restore_from and secrets.fixed is not None:
        for path in sorted(secrets.fixed.keys() | plan.k3s.fixed.keys()):
            if (theirs := secrets.fixed.get(path)) != plan.k3s.fixed.get(path):
                problems.append(Problem(path, f"must be as in the snapshot's cluster: {theirs or 'not set'}."))
    return secrets


def _check(given: dict[str, Any], plan: Plan) -> Supplied:
    problems: list[Problem] = []
    passwords = _registry_passwords(given.pop("registry_passwords"), plan, problems)
    setup_secrets = _setup_secrets(given.pop("setup_secrets"), plan, problems)
    restore_secrets = _restore_secrets(given.pop("restore_secrets"), plan, problems)
    values = {name: str(value).strip() for name, value in given.items() if value is not None}
    for name, key in (("server_token", "serverToken"), ("agent_token", "agentToken")):
        if name in values:
            values[name] = re.sub(_TOKEN_PREFIX, "", values[name])
            if not re.fullmatch(r"(?!K10|[a-z0-9]{6}\.[a-z0-9]{16}$)[!-9;-~]{16,}", values[name]):
                text = "needs 16 or more plain characters, no ':' and no K10 at the start. Try openssl rand -hex 32."
                problems.append(Problem(key, text))
    if "agent_token" in values and values["agent_token"] == values.get("server_token"):
        problems.append(Problem("agentToken", "equals serverToken, which would make every agent an admin. Remove it."))
    if "hcloud_token" in values and len(values["hcloud_token"]) != 64:
        problems.append(Problem("hcloud:token", "is not 64 characters long. Copy the whole token again."))
    try:
        if "ssh_private_key" in values:
            public_key(values["ssh_private_key"])
    except ValueError as error:
        problems.append(Problem("sshPrivateKey", f"{error}. {_SET} sshPrivateKey < KEY_FILE"))
    certificate = _certificate(values, plan, problems)
    if problems:
        refuse(Refusal(problems))
    return Supplied(values, passwords, certificate, setup_secrets, restore_secrets)
