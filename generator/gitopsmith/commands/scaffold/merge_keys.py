"""Carry a user's edits to a YAML file over to its new version, key by key.

Git's merge gives up where an edit lies next to a changed line. This one gives up only where both
sides change the same value. Each function takes the old, the edited and the new form of a value.
"""

import difflib
import io
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

_ABSENT = object()


class _Conflict(Exception):
    """The user has changed what the new version changes too."""


def is_yaml(content: bytes) -> bool:
    """Whether a file can be read as YAML, with no key twice in a map."""
    try:
        list(YAML().load_all(content))
    except YAMLError:
        return False
    return True


def merge_keys(old: bytes, edited: bytes, new: bytes) -> bytes | None:
    """The new file with the user's edits, or None if an edit or a comment would be lost."""
    yaml, output = YAML(), io.BytesIO()
    yaml.preserve_quotes = True
    yaml.width = 1_000_000
    yaml.indent(mapping=2, sequence=4, offset=2)
    try:
        documents = _merge(*(list(yaml.load_all(side)) for side in (old, edited, new)))
    except (YAMLError, _Conflict):
        return None
    yaml.dump_all(documents, output)
    merged = output.getvalue()
    added_comments = _comments(edited) - _comments(old)
    return merged if all(comment in merged for comment in added_comments) else None


def _comments(content: bytes) -> set[bytes]:
    return set(re.findall(rb"(?m)(?:^|\s)(#.*)", content))


def _merge(old: Any, edited: Any, new: Any) -> Any:
    """The merged value. A map or a list is changed in place, so that it keeps its comments."""
    if new in (old, edited):
        return edited
    present = [side for side in (old, edited, new) if side is not _ABSENT]
    if edited is not _ABSENT and all(isinstance(side, dict) for side in present):
        _merge_map(_or(old, {}), edited, _or(new, {}))
        return edited if edited or new is not _ABSENT else _ABSENT
    if edited == old:
        return new
    if edited is not _ABSENT and all(isinstance(side, list) for side in present):
        _merge_list(_or(old, []), edited, _or(new, []))
        return edited
    if all(isinstance(side, str) for side in (old, edited, new)):
        return type(edited)(_merge_lines(old, edited, new))  # the type is the style of quoting
    raise _Conflict


def _or(value: Any, empty: Any) -> Any:
    return empty if value is _ABSENT else value


def _merge_map(old: Any, edited: Any, new: Any) -> None:
    for key in dict.fromkeys([*old, *new]):
        merged = _merge(*(side.get(key, _ABSENT) for side in (old, edited, new)))
        if merged is _ABSENT:
            edited.pop(key, None)
        else:
            edited[key] = merged


def _merge_list(old: Any, edited: Any, new: Any) -> None:
    """Items are paired by their `name`, or else by their content, or else by their position."""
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
            edited[index] = _merge(old_items[identity], edited[index], new_items[identity])
        elif identity in old_items:
            del edited[index]


def _merge_by_position(old: Any, edited: Any, new: Any) -> None:
    if not len(old) == len(edited) == len(new):
        raise _Conflict
    for index, item in enumerate(edited):
        if item != old[index] and item in old:
            raise _Conflict  # the user has moved it
        edited[index] = _merge(old[index], item, new[index])


def _identity(item: Any) -> str:
    return repr(item.get("name", item) if isinstance(item, dict) else item)


def _merge_lines(old: str, edited: str, new: str) -> str:
    """For a template in a string. Each stretch that changes must stand once, and unedited."""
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
