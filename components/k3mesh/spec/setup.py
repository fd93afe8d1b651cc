"""What a host is given before k3s starts."""

import posixpath
import re
from typing import Annotated

from pydantic import BeforeValidator, Field

from k3mesh.spec.base import Settings
from k3mesh.spec.json_schema import STRING, TEXT, either, like, reads
from k3mesh.spec.unquoted import as_typed, rewritten_date, was_changed
from k3mesh.spec.values import Name, Text, distinct_keys, matching, shown, text, words

LONGEST_CONTENT = 256_000


@reads(TEXT)
def file_text(value: object) -> str:
    """Every character is kept."""
    if not isinstance(value, str) or was_changed(value):
        return text(value)
    if error := rewritten_date(value):
        raise error
    if len(value) > LONGEST_CONTENT or re.search("[\0\ud800-\udfff]", value):
        raise ValueError(f"must be text of up to {LONGEST_CONTENT} characters. Have the script fetch anything else.")
    return str(value)


@reads(either(like("0?[0-7]{3}"), {"type": "integer"}))
def _mode(value: object) -> str:
    typed = as_typed(value).strip().replace("0o", "0")
    # A plain 420 may have been 0644 before it reached us.
    unclear = isinstance(value, int) and not was_changed(value) and value <= 0o777
    if unclear or not re.fullmatch("0?[0-7]{3}", typed):
        raise ValueError(f'{shown(value)} is not a clear mode. Write it in octal and in quotes, like "0644".')
    return typed.zfill(4)


@reads(like("/.*[^/]"))
def _host_path(value: object) -> str:
    path = text(value)
    if not re.fullmatch("/[^/].*", path) or posixpath.normpath(path) != path:
        raise ValueError(f"{shown(value)} is not a file's plain, absolute path. Write it like /etc/audit-policy.yaml.")
    return path


@reads(TEXT)
def _sysctl_value(value: object) -> str:
    if (written := text(value)).lower() in ("", "true", "false"):
        raise ValueError(f"{shown(value)} means nothing to the kernel. Give a value, like 1 or 0.")
    return written


@reads(lambda clean: either(clean, STRING))
def _bare_content(value: object) -> object:
    return {"content": value} if isinstance(value, str) else value


Package = Annotated[
    str, matching(r"[A-Za-z0-9][A-Za-z0-9_+.-]*[A-Za-z0-9+]", "Name a package bare, like open-iscsi.", lower=False)
]
SysctlKey = Annotated[str, matching(r"[a-z]+(\.[\w-]+(/[\w-]+)*)+", "Write it like vm.max_map_count.", lower=False)]


class SetupFile(Settings):
    """A file that root owns. It has one of `content`, `source` and `secret`."""

    content: Annotated[str, file_text] | None = Field(None, description="Its text.")
    source: Text | None = Field(None, description="A text file of yours, relative to the project.")
    secret: Name | None = Field(None, description="The name of its text in the secret `setupSecrets`.")
    mode: Annotated[str, _mode] | None = Field(None, description="In quotes. `0644` if left out; `0600` for a secret.")


class Setup(Settings):
    """What hosts get before k3s starts, and again when it changes: packages, files, the script, then sysctls.

    Example: `Setup(packages=["open-iscsi"], sysctl={"vm.max_map_count": "262144"})`
    """

    packages: Annotated[tuple[Package, ...], words] = Field((), description="To install. None is ever removed.")
    files: Annotated[
        dict[Annotated[str, _host_path], Annotated[SetupFile, _bare_content]], BeforeValidator(distinct_keys)
    ] = Field({}, description="By path. One that leaves the list is removed, and what it replaced comes back.")
    script: Annotated[str, file_text] | None = Field(
        None, description="A bash script's path in the project, or its lines after `|`. It must be safe to repeat."
    )
    sysctl: Annotated[dict[SysctlKey, Annotated[str, _sysctl_value]], BeforeValidator(distinct_keys)] = Field(
        {}, description="Kernel settings. One that leaves the list gets its earlier value back."
    )

    @property
    def script_path(self) -> str | None:
        return self.script.strip() if self.script and "\n" not in self.script else None
