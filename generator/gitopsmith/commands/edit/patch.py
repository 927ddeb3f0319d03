"""Changes to one file, as a tree of keys."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeVar

from gitopsmith.base.yaml.nodes import list_at, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import MERGE, OF_FILES, REPLACE, UNSET
from gitopsmith.commands.edit.fragments import Tagged
from gitopsmith.problems.problem import error
from gitopsmith.resolve.value import Value
from gitopsmith.spec.references import from_start, has_reference
from gitopsmith.spec.shape import describe

Tree = TypeVar("Tree", bound=Node | Value)
ABSENT = object()  # no such key


class Patch(dict[str, Any]):
    """A key or an index leads to a deeper Patch, or to the data that replaces what is there."""

    def put(self, path: Sequence[str], new: object) -> None:
        patch = self
        for step in path[:-1]:
            patch = patch.below(step, Patch())
        patch[path[-1]] = new

    def below(self, step: str, new: "Patch") -> "Patch":
        """The patch that a step leads to. `new` becomes that if there is none yet."""
        deeper = self.setdefault(step, new)
        if not isinstance(deeper, Patch):
            raise error(f"{step} is given both whole and in part", help="give one of the two")
        return deeper


class ByName(Patch):
    """For a list with `!merge`: each key is the name of an item, which it may not have yet."""


class Copied(Patch):
    """For a lower layer's list, which is written anew with these changes."""

    def __init__(self, node: Node) -> None:
        self.node = node


def without(node: Node, paths: Sequence[Sequence[str]]) -> Patch:
    """Removes some keys and items below a node, and each map that this leaves empty."""
    patch = Patch()
    for step in dict.fromkeys(path[0] for path in paths):
        below, rests = child(node, step), [path[1:] for path in paths if path[0] == step]
        assert below
        inner = without(below, rests) if all(rests) else None
        # An item keeps its place, and a tag says something even of nothing.
        is_emptied = inner == dict.fromkeys(below.keys, ABSENT) and node.keys and not below.tag
        key = step if node.keys else from_start(step, len(node.data))
        patch[key] = ABSENT if inner is None or is_emptied else inner
    return patch


def child(parent: Tree | None, step: str) -> Tree | None:
    data: dict[str, Tree] | list[Tree] | None = parent.data if parent else None
    if isinstance(data, list):
        index = from_start(step, len(data))
        return data[int(index)] if index.isdecimal() and int(index) < len(data) else None
    return data.get(step) if isinstance(data, dict) else None


def descend(parent: Tree | None, path: Sequence[str]) -> Tree | None:
    return reduce(child, path, parent)


def check_takes(node: Node, patch: Patch) -> None:
    """Putting a map in place of something else would drop that, or undo a `null`."""
    first = next(iter(patch))
    if node.tag in OF_FILES:
        help = f"change {node.text}, or set it above that with --on"
        raise error(f"cannot set {first} inside this: it comes from a file", node.place, help)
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
    if isinstance(new, Copied):
        return _inside(new.node, new)
    if isinstance(new, ByName):
        own, added = by_position(node, new)
        return Tagged(MERGE, [*(_inside(node, own) if node and own else list_at(node)), *added])
    data = _inside(node, new)
    tag = REPLACE if node and node.tag == UNSET else node and node.tag  # lower keys stay out
    return Tagged(tag, data) if tag else data


def _inside(node: Node | None, patch: Patch) -> Any:
    if node is not None:
        check_takes(node, patch)
    if node is not None and isinstance(node.data, list):
        items = ((item, patch.get(str(at), item)) for at, item in enumerate(node.data))
        return [patched(item, new) for item, new in items if new is not ABSENT]
    old, keys = (node.data or {}, node.keys) if node else ({}, {})
    return {
        keys.get(key, key): patched(old.get(key), item)
        for key, item in (old | patch).items()
        if item is not ABSENT
    }


def position_of(name: str, items: Node | None) -> int | None:
    """Of the last item with a name, as it is typed."""
    named = (at for at, item in enumerate(list_at(items)) if text_at(item, "name") == name)
    return max(named, default=None)


def by_position(items: Node | None, patch: ByName) -> tuple[Patch, list[object]]:
    """The changes to the items that a list has, and the items that it needs besides."""
    own, added = Patch(), []
    for name, new in patch.items():
        if (at := position_of(name, items)) is not None:
            own[str(at)] = new
        else:
            added.append(patched(None, Patch(name=name, **new)) if type(new) is Patch else new)
    return own, added
