"""The requirement that installs this k3mesh again. Never its bare name, which on PyPI could be anybody's."""

import json
from importlib import metadata
from pathlib import Path
from urllib.parse import quote, urlsplit

from k3mesh.spec import Problem, Refusal

_FIX = "Give a wheel, a folder, or a URL like git+https://example.com/k3mesh.git."


def installed_from() -> str:
    """The URL that the installer recorded (PEP 610)."""
    copies = (copy.read_text("direct_url.json") for copy in metadata.distributions(name="k3mesh"))
    if not (recorded := next(copies, None)):
        raise Refusal([Problem("--source", f"is needed, since nothing says where k3mesh was installed from. {_FIX}")])
    return url_of(recorded)


def url_of(direct_url: str) -> str:
    origin = json.loads(direct_url)
    url: str = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url.removeprefix(vcs['vcs'] + '+')}@{vcs['commit_id']}"
    return f"{url}#subdirectory={origin['subdirectory']}" if origin.get("subdirectory") else url


def given(source: str) -> str:
    if "://" in source:
        return source.strip()
    if not source or not (path := Path(source).expanduser()).exists():
        raise Refusal([Problem("--source", f"is neither a URL nor a path that exists. {_FIX}")])
    return path.resolve().as_uri()


def requirement(url: str) -> tuple[str, list[str]]:
    """The line for requirements.txt, and what its reader should know."""
    try:
        parts = urlsplit(url)
    except ValueError:
        raise Refusal([Problem("--source", f"is not a URL. {_FIX}")]) from None
    login, _, host = parts.netloc.rpartition("@")
    # Over SSH the user is part of the address. Over HTTP it is often the token itself, as a query often holds one.
    user = login.partition(":")[0] if parts.scheme.endswith("ssh") else ""
    bare = f"{parts.scheme}://{user}{'@' if user else ''}{host}{parts.path}"
    bare += f"#{parts.fragment}" if parts.fragment else ""
    notes = []
    if user != login or parts.query:
        notes.append("requirements.txt leaves out the credentials in k3mesh's URL. Give them to git or pip yourself.")
    if parts.scheme.endswith("file"):
        notes.append("requirements.txt installs k3mesh from a path on this machine. To share it, name a URL there.")
    return f"k3mesh @ {quote(bare, safe='%/:@#=&+[]~')}\n", notes
