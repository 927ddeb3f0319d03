"""Carry a user's edits over to a new version of a file."""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from gitopsmith.errors import error
from gitopsmith.source import with_unix_newlines

_BOM = b"\xef\xbb\xbf"


class Merged(NamedTuple):
    content: bytes
    is_clean: bool  # if not, the content has conflict markers


def as_written(content: bytes) -> bytes:
    """Without what a Windows editor or checkout adds."""
    return with_unix_newlines(content).removeprefix(_BOM)


def merge(old: bytes, edited: bytes, new: bytes) -> Merged:
    """The result keeps the line ends of `edited`."""
    if new in (old, as_written(edited)):
        return Merged(edited, True)
    if as_written(edited) == old:
        content, is_clean = new, True
    else:
        content, is_clean = _merge_file({"yours": as_written(edited), "old": old, "new": new})
    return Merged(content.replace(b"\n", b"\r\n") if b"\r\n" in edited else content, is_clean)


def _merge_file(sides: dict[str, bytes]) -> Merged:
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in sides.items():
            Path(scratch, name).write_bytes(content)
        command = ["git", "merge-file", "--stdout", *sides]
        try:
            done = subprocess.run(command, cwd=scratch, capture_output=True, check=False)
        except FileNotFoundError:
            raise error("git is not on PATH, and it is needed to merge your edits") from None
    # git prints nothing for a file that it takes for binary.
    return Merged(done.stdout or sides["new"], done.returncode == 0)
