"""Keep a secret file out of the git repository that it lands in."""

import re
import shutil
import subprocess
from pathlib import Path

import typer


def keep_out_of_git(file: Path) -> None:
    """In the repository's own list, so that no tracked file changes."""

    def git(*arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(["git", *arguments], cwd=file.parent, capture_output=True, text=True)

    # It exits with 0 for a file that is ignored, and with 128 outside a repository.
    if not shutil.which("git") or git("check-ignore", "--quiet", "--", f"./{file.name}").returncode != 1:
        return
    folder, listing = git("rev-parse", "--show-prefix", "--git-path", "info/exclude").stdout.splitlines()
    (exclude := file.parent / listing).parent.mkdir(exist_ok=True)
    with exclude.open("a", encoding="utf-8") as lines:
        lines.write("\n/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", folder + file.name) + "\n")
    typer.echo(f"{file} holds secrets, so it was added to .git/info/exclude.", err=True)
