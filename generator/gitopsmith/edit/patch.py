"""Changes to one file, as a tree of keys."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeVar

from gitopsmith.errors import error
from gitopsmith.resolve.value import Value
from gitopsmith.spec.references import has_reference
from gitopsmith.spec.shape import describe
from gitopsmith.yaml.read import Node

Tree = TypeVar("Tree", bound=Node | Value)
ABSENT = object()  # no such key


class Patch(dict[str, Any]):
    """A key or an index leads to a deeper Patch, or to the data that replaces what is there."""

    def put(self, path: Sequence[str], new: object) -> None:
        if len(path) == 1:
            self[path[0]] = new
            return
        deeper = self.setdefault(path[0], Patch())
        if not isinstance(deeper, Patch):
            raise error(f"{path[0]} is given both whole and in part", help="give one of the two")
        deeper.put(path[1:], new)


def child(parent: Tree | None, step: str) -> Tree | None:
    data: dict[str, Tree] | list[Tree] | None = parent.data if parent else None
    if isinstance(data, list):
        return data[int(step)] if step.isdecimal() and int(step) < len(data) else None
    return data.get(step) if isinstance(data, dict) else None


def descend(parent: Tree | None, path: Sequence[str]) -> Tree | None:
    return reduce(child, path, parent)


def check_takes(node: Node, patch: Patch) -> None:
    """Putting a map in place of something else would drop that, or undo a `null`."""
    first = next(iter(patch))
    if isinstance(node.data, list):
        if missing := [step for step in patch if not child(node, step)]:
            help = f"its length is {len(node.data)}; give a whole list as KEY:='[a, b]'"
            raise error(f"this list has no item {missing[0]}", node.place, help)
    elif not isinstance(node.data, dict) and (node.text or node.data is not None):
        what = "a reference" if has_reference(node.data) else describe(node.data)
        help = "make the change by hand, or replace it whole with KEY:='{a: b}'"
        raise error(f"cannot set {first} inside this: it is {what}", node.place, help)


def patched(node: Node | None, new: object) -> object:
    """Data for `fragment`: what stays is a Node, and so are the keys that were there."""
    if not isinstance(new, Patch):
        return new
    if node is not None:
        check_takes(node, new)
    if node is not None and isinstance(node.data, list):
        return [patched(item, new.get(str(index), item)) for index, item in enumerate(node.data)]
    old, keys = (node.data or {}, node.keys) if node else ({}, {})
    return {
        keys.get(key, key): patched(old.get(key), item)
        for key, item in (old | new).items()
        if item is not ABSENT
    }
