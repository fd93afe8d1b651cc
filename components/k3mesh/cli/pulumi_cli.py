"""Ask the Pulumi CLI."""

import subprocess

from k3mesh.remote.report import Failure


def ask_pulumi(stack: str | None, *arguments: str, quietly: bool = False) -> str | None:
    """None if it fails. Unless `quietly`, Pulumi may ask for its passphrase and say what is wrong."""
    command = ["pulumi", *arguments, *["--non-interactive"] * quietly, *([f"--stack={stack}"] if stack else [])]
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL if quietly else None)
    except FileNotFoundError:
        if quietly:
            return None
        raise Failure("There is no pulumi on this machine's PATH. See https://www.pulumi.com/docs/install/") from None
    return None if done.returncode else done.stdout.decode()
