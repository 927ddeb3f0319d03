"""Changes to one file as a tree of keys, and how to follow a key path through nodes or values."""

from collections.abc import Iterable, Sequence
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

NodeOrValue = TypeVar("NodeOrValue", bound=Node | Value)
ABSENT = object()  # no such key


class Patch(dict[str, Any]):
    """A key or an index leads to a deeper Patch, or to the data that replaces what is there."""

    def put(self, path: Sequence[str], new: object) -> None:
        patch = self
        for step in path[:-1]:
            patch = patch.below(step, Patch())
        patch[path[-1]] = new

    def below(self, step: str, new: "Patch") -> "Patch":
        """The patch that a step leads to. If there is none yet, `new` is put there."""
        deeper = self.setdefault(step, new)
        if not isinstance(deeper, Patch):
            raise error(f"{step} is given both whole and in part", help="give one of the two")
        return deeper


class ByName(Patch):
    """Changes to a list with `!merge`. Each key is the name of an item, which may be a new one."""


class Copied(Patch):
    """Changes to a lower layer's list, which is then written anew in the edited layer."""

    def __init__(self, node: Node) -> None:
        self.node = node


def child(parent: NodeOrValue | None, step: str) -> NodeOrValue | None:
    """A map's entry or a list's item, if there is one. The index `-1` is the last item."""
    data: dict[str, NodeOrValue] | list[NodeOrValue] | None = parent.data if parent else None
    if isinstance(data, list):
        index = from_start(step, len(data))
        return data[int(index)] if index.isdecimal() and int(index) < len(data) else None
    return data.get(step) if isinstance(data, dict) else None


def descend(parent: NodeOrValue | None, path: Sequence[str]) -> NodeOrValue | None:
    return reduce(child, path, parent)


def data_at(roots: Iterable[Node | Value | None], path: Sequence[str]) -> list[object]:
    """The data at a path, in each of the trees that has that path."""
    return [leaf.data for root in roots if (leaf := descend(root, path))]


def has_list_at(roots: Iterable[Node | Value | None], path: Sequence[str]) -> bool:
    return any(isinstance(data, list) for data in data_at(roots, path))


def is_index(step: str) -> bool:
    return step.removeprefix("-").isdecimal()


def without(node: Node, paths: Sequence[Sequence[str]]) -> Patch:
    """A patch that removes the paths below a node, and each map that this leaves empty."""
    patch = Patch()
    for step in dict.fromkeys(path[0] for path in paths):
        below = child(node, step)
        assert below
        rests = [path[1:] for path in paths if path[0] == step]
        inner = without(below, rests) if all(rests) else ABSENT
        # An item keeps its place, and a tag says something even of nothing.
        is_emptied = inner == dict.fromkeys(below.keys, ABSENT) and node.keys and not below.tag
        key = step if node.keys else from_start(step, len(node.data))
        patch[key] = ABSENT if is_emptied else inner
    return patch


def refuse_unless_applicable(node: Node, patch: Patch) -> None:
    """Raise if a patch leads into a scalar, into a file's content or to a missing list item."""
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
    """A node's data after a change, for `to_fragment`. Keys and values that stay remain nodes."""
    if not isinstance(new, Patch):
        return new
    if isinstance(new, Copied):
        return _patched_children(new.node, new)
    if isinstance(new, ByName):
        changes, added = by_position(node, new)
        items = _patched_children(node, changes) if node and changes else list_at(node)
        return Tagged(MERGE, [*items, *added])
    data = _patched_children(node, new)
    tag = REPLACE if node and node.tag == UNSET else node and node.tag  # lower keys stay out
    return Tagged(tag, data) if tag else data


def _patched_children(node: Node | None, patch: Patch) -> Any:
    if node is None:
        return {key: patched(None, item) for key, item in patch.items() if item is not ABSENT}
    refuse_unless_applicable(node, patch)
    if isinstance(node.data, list):
        items = ((item, patch.get(str(index), item)) for index, item in enumerate(node.data))
        return [patched(item, new) for item, new in items if new is not ABSENT]
    old = node.data or {}
    return {
        node.keys.get(key, key): patched(old.get(key), item)
        for key, item in (old | patch).items()
        if item is not ABSENT
    }


def index_of_name(name: str, items: Node | None) -> str:
    """The index of a list's last item with this `name`, as a step of a path. Empty if none."""
    indexes = {text_at(item, "name"): str(index) for index, item in enumerate(list_at(items))}
    return indexes.get(name, "")


def by_position(items: Node | None, patch: ByName) -> tuple[Patch, list[object]]:
    """The changes to the items that a list has, by index, and the items that it needs besides."""
    changes, added = Patch(), []
    for name, new in patch.items():
        if index := index_of_name(name, items):
            changes[index] = new
        else:
            added.append(patched(None, Patch(name=name, **new)) if type(new) is Patch else new)
    return changes, added
