"""Carry a user's edits over to a new version of a file."""

import io
import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from gitopsmith import git
from gitopsmith.source import with_unix_newlines

_BOM = b"\xef\xbb\xbf"
_ABSENT = object()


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


def merge_keys(old: bytes, edited: bytes, new: bytes) -> bytes | None:
    """For a YAML map whose edits lie next to the changed lines. None if any would be lost."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    yaml, output = YAML(), io.BytesIO()
    yaml.preserve_quotes, yaml.width = True, 1_000_000
    yaml.indent(mapping=2, sequence=4, offset=2)
    try:
        before, document, after = map(yaml.load, (old, edited, new))
    except YAMLError:
        return None
    if not _carry(before, document, after):
        return None
    yaml.dump(document, output)
    comments = re.findall(rb"(?m)(?:^|\s)(#.*)", edited)
    return output.getvalue() if all(each in output.getvalue() for each in comments) else None


def _carry(old: Any, edited: Any, new: Any) -> bool:
    """Make in `edited` the changes that lead from `old` to `new`, unless the user made others."""
    sides = old, edited, new
    if all(isinstance(side, list) for side in sides) and len(old) == len(edited) == len(new):
        return all(a == c or _carry(a, b, c) for a, b, c in zip(*sides, strict=True))
    if not all(isinstance(side, dict) for side in sides):
        return False
    for key in [*old, *(key for key in new if key not in old)]:
        before, found, after = (side.get(key, _ABSENT) for side in sides)
        if after in (before, found):
            continue
        if found != before:
            if not _carry(before, found, after):
                return False
        elif after is _ABSENT:
            del edited[key]
        else:
            edited[key] = after
    return True
