"""Build results, kept outside the checkout and named by their recipe."""

import hashlib
import os
import shutil
import time
from pathlib import Path

from tests.lab.shell import locked, say

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "k3mesh-lab"


def cached(name, recipe, build, doing):
    """Return the folder that `build(folder)` filled for this recipe. It only ever appears whole."""
    folder = CACHE / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
    if folder.exists():
        return folder
    CACHE.mkdir(parents=True, exist_ok=True)
    with locked(CACHE / f"{name}.lock"):
        if not folder.exists():
            say(f"{doing} (first run only)")
            started = time.monotonic()
            draft = CACHE / f"{name}.partial"
            if draft.exists():
                shutil.rmtree(draft)
            draft.mkdir()
            build(draft)
            draft.rename(folder)
            say(f"{name} is ready after {time.monotonic() - started:.0f} s")
    return folder
