"""Merge the cluster's kubeconfig into the user's own files, beside whatever else they hold."""

import base64
import hashlib
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from cryptography import x509
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.util import load_yaml_guess_indent

from k3mesh.node.system import write
from k3mesh.remote.report import Failure
from k3mesh.render.yaml_text import yaml_text

Body = dict[str, Any]
_KINDS = ("cluster", "user", "context")
_BLANK = "apiVersion: v1\nkind: Config\nclusters: []\nusers: []\ncontexts: []\ncurrent-context: ''\n"


@dataclass(frozen=True)
class Merged:
    file: Path
    changed: bool
    current: bool


class _File:
    def __init__(self, path: Path) -> None:
        self.path = path
        if path.exists() and not path.is_file():
            raise Failure(f"{path} is not a file. Name one with --file.")
        try:
            self.before = self.text = path.read_bytes().decode() if path.exists() else ""
            if yaml.compose(self.text, yaml.SafeLoader) is None:
                self.text += "\n" * bool(self.text) + _BLANK
            self.data = yaml.safe_load(self.text)
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            # The parser's own words could quote a key.
            mark = getattr(error, "problem_mark", None)
            raise self._refusal(f"is not valid YAML{f' at line {mark.line + 1}' if mark else ''}") from None
        if not isinstance(self.data, dict) or self.data.get("kind", "Config") != "Config":
            raise self._refusal("is not a kubeconfig")
        for kind in _KINDS:
            listed = self.data.get(f"{kind}s") or []
            if not isinstance(listed, list) or not all(_is_entry(entry, kind) for entry in listed):
                raise self._refusal(f"is not a kubeconfig: {kind}s must list entries with a name and a {kind}")

    def _refusal(self, why: str) -> Failure:
        return Failure(f"{self.path} {why}, so nothing was changed. Fix it, or name another with --file.")

    def index(self, kind: str, name: str) -> int | None:
        return next(
            (at for at, entry in enumerate(self.data.get(f"{kind}s") or []) if str(entry["name"]) == name), None
        )

    def body(self, kind: str, name: str) -> Body:
        return self.data[f"{kind}s"][self.index(kind, name)].get(kind) or {}

    def put(self, kind: str, name: str, body: Body) -> None:
        key, index = f"{kind}s", self.index(kind, name)

        def change(document: Body, styled: Callable[[Any], Any]) -> None:
            if index is not None:
                document[key][index][kind] = styled(body)
            elif document.get(key):
                document[key].insert(0, styled({"name": name, kind: body}))
            else:
                document[key] = styled([{"name": name, kind: body}])

        self._edit(change)

    def select(self, context: str) -> None:
        self._edit(lambda document, styled: document.update(styled({"current-context": context})))

    def _edit(self, change: Callable[[Body, Callable[[Any], Any]], None]) -> None:
        """Comments, order and spelling stay, since ruamel.yaml keeps them."""
        # Each key apart, so that an alias shares nothing with what is changed.
        wanted = {key: deepcopy(value) for key, value in self.data.items()}
        change(wanted, lambda value: value)
        if wanted == self.data:
            return
        editor, edited = YAML(), io.StringIO()
        editor.preserve_quotes, editor.width = True, 2**30
        with suppress(YAMLError):
            _, indent, offset = load_yaml_guess_indent(self.text)
            editor.indent(sequence=indent, offset=offset)
            # By way of our own text, which has the quotes that kubectl's YAML 1.1 needs.
            change(document := editor.load(self.text), lambda value: editor.load(yaml_text(value, sort_keys=False)))
            editor.dump(document, edited)
        # Anchors and the like can defeat an edit in place. The file is then written anew, as kubectl would.
        is_right = yaml.safe_load(edited.getvalue()) == wanted
        self.text = edited.getvalue() if is_right else yaml_text(wanted, sort_keys=False, width=2**30)
        self.data = wanted


def _is_entry(entry: object, kind: str) -> bool:
    return isinstance(entry, dict) and "name" in entry and isinstance(entry.get(kind) or {}, dict)


def _certificate(file: _File | None, body: Body, field: str) -> x509.Certificate | None:
    try:
        if data := body.get(f"{field}-data"):
            return x509.load_pem_x509_certificate(base64.b64decode(data))
        return x509.load_pem_x509_certificate((file.path.parent / body[field]).read_bytes()) if file else None
    except (KeyError, OSError, TypeError, ValueError):
        return None


def _arguments(user: Body) -> list[str]:
    plugin = user.get("exec")
    return [str(word) for word in plugin.get("args") or ()] if isinstance(plugin, dict) else []


def _refreshed(before: Body, ours: Body) -> Body:
    if "exec" in before:
        # Such as the client's secret.
        flags = {word.partition("=")[0] for word in _arguments(ours)}
        added = [word for word in _arguments(before) if word.partition("=")[0] not in flags]
        return before | {"exec": before["exec"] | {"args": [*_arguments(ours), *added]}}
    # kubectl refuses an entry that has both a path and its data.
    return {key: value for key, value in before.items() if f"{key}-data" not in ours} | ours


def _identity(kind: str, file: _File | None, body: Body) -> object:
    """A cluster is known by its CA. A user is known by its name and by the CA that signed it, or by its provider."""
    if kind == "cluster":
        return _certificate(file, body, "certificate-authority")
    if "exec" in body:
        return [word for word in _arguments(body) if word.startswith(("--oidc-issuer-url=", "--oidc-client-id="))]
    if (certificate := _certificate(file, body, "client-certificate")) is None:
        return None
    signer = [entry.value for entry in certificate.extensions if isinstance(entry.value, x509.AuthorityKeyIdentifier)]
    return certificate.subject, certificate.issuer, signer


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """By the file that kubectl locks with."""
    lock = path.with_name(f"{path.name}.lock")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        lock.touch(exist_ok=False)
    except FileExistsError:
        raise Failure(f"Another program is changing {path}. If none is, delete {lock}.") from None
    try:
        yield
    finally:
        lock.unlink()


def merge(admin: str, paths: Sequence[Path], context: str, use: bool) -> Merged:
    """As for kubectl, the first file that defines a name wins, and new entries go to the first that exists."""
    paths = list(dict.fromkeys(paths))
    default = next((path for path in paths if path.exists()), paths[-1])
    if default.exists() and not default.is_file():
        raise Failure(f"{default} is not a file. Name one with --file.")
    with _locked(default):
        files = [_File(path) for path in paths if path == default or path.is_file()]
        home = _put_entries(yaml.safe_load(admin), files, context)
        chooser = next((file for file in files if file.data.get("current-context")), None)
        if use or chooser is None:
            (chooser := chooser or files[0]).select(context)
        # An empty file is given its skeleton only along with an entry.
        changed = [
            file for file in files if file.text != file.before and (file.before.strip() or file in (home, chooser))
        ]
        for file in changed:
            write(file.path.resolve(), file.text, 0o600)
        home.path.chmod(0o600)
    return Merged(home.path, bool(changed), str(chooser.data["current-context"]) == context)


def _put_entries(admin: Body, files: list[_File], context: str) -> _File:
    """Returns the file that has the context."""

    def defining(kind: str, name: str) -> _File | None:
        return next((file for file in files if file.index(kind, name) is not None), None)

    def is_free_or_ours(kind: str, name: str) -> bool:
        file = defining(kind, name)
        return file is None or _identity(kind, file, file.body(kind, name)) == _identity(kind, None, ours[kind])

    ours = {kind: admin[f"{kind}s"][0][kind] for kind in _KINDS}
    home = defining("context", context)
    before = home.body("context", context) if home else {}
    names = {kind: str(before.get(kind) or "") for kind in ("cluster", "user")}
    if home and names["cluster"] and not is_free_or_ours("cluster", names["cluster"]):
        raise Failure(
            f"The context {context} in {home.path} is another cluster's, so nothing was changed. Choose a name with "
            f"--context; or, if that cluster is gone, run kubectl config delete-context {context}"
        )
    if home and names["user"] and not is_free_or_ours("user", names["user"]):
        raise Failure(
            f"The context {context} in {home.path} logs in as another user, so nothing was changed. "
            "Choose a name with --context."
        )
    home = home or files[0]
    tag = hashlib.sha256(ours["cluster"]["certificate-authority-data"].encode()).hexdigest()[:8]
    for kind in names:
        candidates = (names[kind], context, *(f"{context}-{tag}{'x' * count}" for count in range(100)))
        name = names[kind] = next(name for name in candidates if name and is_free_or_ours(kind, name))
        file = defining(kind, name)
        (file or home).put(kind, name, _refreshed(file.body(kind, name) if file else {}, ours[kind]))
    home.put("context", context, before | names)
    return home
