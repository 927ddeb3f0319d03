"""Run other programs: with no shell, no prompt and no plugin."""

import os
from collections.abc import Mapping
from pathlib import Path

from gitopsmith import limits
from gitopsmith.errors import error
from gitopsmith.places import Place

SECONDS = 300
OUTPUT_SIZE = 64 * limits.MIB

_INSTALL = {
    "helm": "https://helm.sh/docs/intro/install/",
    "kustomize": "https://kubectl.docs.kubernetes.io/installation/kustomize/",
    "git": "https://git-scm.com/downloads",
}


# A hook sets these for its own repo, and elsewhere they would point git at the wrong place.
_SET_BY_HOOKS = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
)


def environment() -> dict[str, str]:
    return {name: text for name, text in os.environ.items() if name not in _SET_BY_HOOKS}


def run(command: list[str], folder: Path, failure: str, place: Place, help: str = "") -> bytes:
    """What a program prints. If it fails, the error is `failure` and the program's own words."""
    import subprocess  # `generate` outside git never needs it

    program = command[0]
    env = environment()
    env |= {"GIT_TERMINAL_PROMPT": "0", "HELM_PLUGINS": str(folder / "no-plugins")}
    if program == "kustomize":
        # A remote base may name further ones, which nobody has checked.
        env["GIT_ALLOW_PROTOCOL"] = "https:http:ssh"
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=SECONDS,
            check=False,
        )
    except FileNotFoundError:
        message = f"rendering needs {program}, which is not on PATH"
        raise error(message, help=f"install it: {_INSTALL[program]}") from None
    except subprocess.TimeoutExpired:
        raise error(f"{failure}: {program} ran past the limit of {SECONDS} s", place) from None
    if done.returncode:
        raise error(f"{failure}:\n{quote(done.stdout + done.stderr)}", place, help)
    if len(done.stdout) > OUTPUT_SIZE:
        limit = limits.spell(OUTPUT_SIZE)
        raise error(f"{failure}: {program}'s output is over the limit of {limit}", place)
    return done.stdout


def quote(output: bytes) -> str:
    """The end of a program's output, set in for a message."""
    lines = output.decode(errors="replace").splitlines()
    said = [line for line in lines if line.strip() and not line.startswith("Use --debug")]
    return "\n".join(f"    {line}" for line in said[-40:])


def lay_out(folder: Path, files: Mapping[str, bytes]) -> Path:
    """Programs work on a copy: the files may come from a git revision, and links stay behind."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder
