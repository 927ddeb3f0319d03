"""Carry a user's edits over to a new version of a file."""

import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from gitopsmith.system import git
from gitopsmith.system.source import with_unix_newlines

_BOM = b"\xef\xbb\xbf"


class Merged(NamedTuple):
    content: bytes
    is_clean: bool  # if not, the content has conflict markers


def as_written(content: bytes) -> bytes:
    """Without what a Windows editor or checkout adds."""
    return with_unix_newlines(content).removeprefix(_BOM)


def merge(old: bytes, edited: bytes, new: bytes) -> Merged:
    """The result keeps the line ends of `edited`."""
    yours = as_written(edited)
    if b"\r\n" not in old:  # what we wrote is text, in whatever encoding an editor has saved it
        yours = yours.replace(b"\r\n", b"\n")
    if new in (old, yours):
        return Merged(edited, True)
    if yours == old:
        content, is_clean = new, True
    else:
        content, is_clean = _merge_file({"yours": yours, "old": old, "new": new})
    return Merged(re.sub(rb"\r?\n", b"\r\n", content) if b"\r\n" in edited else content, is_clean)


def _merge_file(sides: dict[str, bytes]) -> Merged:
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in sides.items():
            Path(scratch, name).write_bytes(content)
        merged, is_clean = git.attempt(Path(scratch), "merge-file", "--stdout", *sides)
    # git prints nothing for a file that it takes for binary.
    return Merged(merged or sides["new"], is_clean)
