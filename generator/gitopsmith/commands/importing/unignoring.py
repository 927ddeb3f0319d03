"""Keep the old repo's .gitignore from hiding the new files, which would then never be pushed."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from gitopsmith.output.lock import LOCK
from gitopsmith.system import git
from gitopsmith.system.source import Source, with_final_newline

GITIGNORE = ".gitignore"


def gitignore_for(
    old: Source, sources: Iterable[str], generated: Iterable[str], folder: str
) -> bytes | None:
    """The old .gitignore with an exception for each new file that git would ignore, or None.

    `sources` are the spec and its files, and `generated` the files in the generated `folder`.
    """
    rules = []
    if _ignored(old, [*generated, f"{folder}/{LOCK}"]):
        rules += [f"!/{folder}/", f"!/{folder}/**"]
    # These are named one by one, so that a secret which is put beside them later stays ignored.
    files = _ignored(old, sources)
    parents = {f"{parent}/" for path in files for parent in PurePosixPath(path).parents[:-1]}
    for path in sorted([*_ignored(old, parents), *files]):
        rules.append("!/" + re.sub(r"([*?\[\\]| $)", r"\\\1", path))
    if not rules:
        return None
    before = with_final_newline(old.read(GITIGNORE)) + b"\n" if old.kind(GITIGNORE) else b""
    lines = ["# What gitopsmith reads and generates has to be in git.", *rules, ""]
    return before + "\n".join(lines).encode()


def _ignored(old: Source, paths: Iterable[str]) -> list[str]:
    """Those of some paths that git would ignore in the old repo."""
    if old.checkout is None:
        return []
    top = git.top_of(old.checkout)
    if top is None:
        return []
    prefix = "".join(f"{step}/" for step in old.checkout.relative_to(top).parts)
    ignored = git.ignored(top, [prefix + path for path in paths])
    return [path.removeprefix(prefix) for path in ignored]
