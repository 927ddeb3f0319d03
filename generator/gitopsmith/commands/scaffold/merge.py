"""Carry a user's edits over to a new version of a file: line by line, or key by key.

Git's merge gives up where an edit lies next to a changed line. The merge by key gives up only where
both sides change the same value. Each function takes the old, the edited and the new form.
"""

import difflib
import io
import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from gitopsmith.system import git
from gitopsmith.system.source import with_unix_newlines

_BOM = b"\xef\xbb\xbf"


_ABSENT = object()


class Merged(NamedTuple):
    content: bytes
    is_clean: bool  # if not, the content has conflict markers


class _Conflict(Exception):
    """The user has changed what the new version changes too."""


def as_written(content: bytes) -> bytes:
    """A file's content without what a Windows editor or checkout adds."""
    return with_unix_newlines(content).removeprefix(_BOM)


def merge(old: bytes, edited: bytes, new: bytes) -> Merged:
    """Git's merge by lines. The result keeps the line ends of `edited`."""
    yours = as_written(edited)
    if b"\r\n" not in old:  # what we wrote is text, in whatever encoding an editor has saved it
        yours = yours.replace(b"\r\n", b"\n")
    if new in (old, yours):
        return Merged(edited, True)
    sides = {"yours": yours, "old": old, "new": new}
    content, is_clean = Merged(new, True) if yours == old else _git_merge(sides)
    return Merged(re.sub(rb"\r?\n", b"\r\n", content) if b"\r\n" in edited else content, is_clean)


def _git_merge(sides: dict[str, bytes]) -> Merged:
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in sides.items():
            Path(scratch, name).write_bytes(content)
        merged, is_clean = git.attempt(Path(scratch), "merge-file", "--stdout", *sides)
    # git prints nothing for a file that it takes for binary.
    return Merged(merged or sides["new"], is_clean)


def is_yaml(content: bytes) -> bool:
    """Whether a file can be read as YAML, with no key twice in a map."""
    try:
        list(YAML().load_all(content))
    except YAMLError:
        return False
    return True


def merge_keys(old: bytes, edited: bytes, new: bytes) -> bytes | None:
    """The new file with the user's edits, or None if an edit or a comment would be lost."""
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 1_000_000
    yaml.indent(mapping=2, sequence=4, offset=2)
    try:
        documents = _merge_value(*(list(yaml.load_all(side)) for side in (old, edited, new)))
    except (YAMLError, _Conflict):
        return None
    output = io.BytesIO()
    yaml.dump_all(documents, output)
    merged = output.getvalue()
    added_comments = _comments(edited) - _comments(old)
    return merged if all(comment in merged for comment in added_comments) else None


def _comments(content: bytes) -> set[bytes]:
    return set(re.findall(rb"(?m)(?:^|\s)(#.*)", content))


def _merge_value(old: Any, edited: Any, new: Any) -> Any:
    """The merged value. A map or a list is changed in place, so that it keeps its comments."""
    if new in (old, edited):
        return edited
    present = [side for side in (old, edited, new) if side is not _ABSENT]
    if edited is not _ABSENT and all(isinstance(side, dict) for side in present):
        _merge_map(_or_empty(old, {}), edited, _or_empty(new, {}))
        return edited if edited or new is not _ABSENT else _ABSENT
    if edited == old:
        return new
    if edited is not _ABSENT and all(isinstance(side, list) for side in present):
        _merge_list(_or_empty(old, []), edited, _or_empty(new, []))
        return edited
    if all(isinstance(side, str) for side in (old, edited, new)):
        return type(edited)(_merge_text(old, edited, new))  # the type is the style of quoting
    raise _Conflict


def _or_empty(value: Any, empty: Any) -> Any:
    return empty if value is _ABSENT else value


def _merge_map(old: Any, edited: Any, new: Any) -> None:
    for key in dict.fromkeys([*old, *new]):
        merged = _merge_value(*(side.get(key, _ABSENT) for side in (old, edited, new)))
        if merged is _ABSENT:
            edited.pop(key, None)
        else:
            edited[key] = merged


def _merge_list(old: Any, edited: Any, new: Any) -> None:
    """Merge a list in place. Items pair by `name`, else by content, else by position."""
    old_ids, edited_ids, new_ids = (list(map(_identity, side)) for side in (old, edited, new))
    is_unique = all(len(set(ids)) == len(ids) for ids in (old_ids, edited_ids, new_ids))
    adds_or_reorders = new_ids != [identity for identity in old_ids if identity in new_ids]
    if not is_unique or adds_or_reorders:
        _merge_by_position(old, edited, new)
        return

    old_items = dict(zip(old_ids, old, strict=True))
    new_items = dict(zip(new_ids, new, strict=True))
    for identity, item in old_items.items():
        if identity not in new_items and item not in edited:
            raise _Conflict  # the user may have made one of their own out of it
    for index, identity in reversed(list(enumerate(edited_ids))):
        if identity in new_items:
            edited[index] = _merge_value(old_items[identity], edited[index], new_items[identity])
        elif identity in old_items:
            del edited[index]


def _merge_by_position(old: Any, edited: Any, new: Any) -> None:
    if not len(old) == len(edited) == len(new):
        raise _Conflict
    for index, item in enumerate(edited):
        if item != old[index] and item in old:
            raise _Conflict  # the user has moved it
        edited[index] = _merge_value(old[index], item, new[index])


def _identity(item: Any) -> str:
    return repr(item.get("name", item) if isinstance(item, dict) else item)


def _merge_text(old: str, edited: str, new: str) -> str:
    """Merge a template in a string. Each stretch that changes must stand once, and unedited."""
    old_lines, new_lines = old.splitlines(keepends=True), new.splitlines(keepends=True)
    matcher = difflib.SequenceMatcher(None, old_lines, new_lines, autojunk=False)
    merged = f"\n{edited}"
    for change, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if change == "equal":
            continue
        stretch = "\n" + "".join(old_lines[old_start:old_end])
        if change == "insert" or not stretch.endswith("\n") or merged.count(stretch) != 1:
            raise _Conflict
        merged = merged.replace(stretch, "\n" + "".join(new_lines[new_start:new_end]))
    return merged[1:]
