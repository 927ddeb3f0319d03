"""Walk and merge trees: plain data, or the nodes and values that hold theirs in `data`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

from gitopsmith.base import meter

T = TypeVar("T")

# What we build, to be written as YAML or JSON.
Json: TypeAlias = "str | int | float | bool | Sequence[Json] | Mapping[str, Json] | None"
# A map whose keys the user chooses: values, objects, and an engine's own options.
Map: TypeAlias = dict[str, Any]
# The keys and list indexes that lead to a part of a tree.
TreePath: TypeAlias = tuple[str, ...]


def entries(tree: T) -> Mapping[str, T]:
    """The entries of a map. Anything else has none."""
    data = getattr(tree, "data", tree)
    return data if isinstance(data, dict) else {}


def children(tree: T) -> Mapping[str, T]:
    """The entries of a map, or of a list by their indexes."""
    data = getattr(tree, "data", tree)
    if isinstance(data, list):
        return {str(index): item for index, item in enumerate(data)}
    return data if isinstance(data, dict) else {}


def descendants(
    tree: T, below: Callable[[T], Mapping[str, T]] = children, path: TreePath = ()
) -> Iterator[tuple[TreePath, T]]:
    """Each part below the top of a tree, with its path. A part comes before its own parts."""
    for key, child in below(tree).items():
        yield (*path, key), child
        yield from descendants(child, below, (*path, key))


def descend(
    tree: T, path: Sequence[str], below: Callable[[T], Mapping[str, T]] = entries
) -> tuple[T, Sequence[str]]:
    """The last thing on the way along a key path, and the keys that lead no further."""
    for depth, key in enumerate(path):
        parts = below(tree)
        if key not in parts:
            return tree, path[depth:]
        tree = parts[key]
    return tree, ()


def find(tree: T, path: Sequence[str], below: Callable[[T], Mapping[str, T]] = entries) -> T | None:
    last, rest = descend(tree, path, below)
    return None if rest else last


def merge_maps(
    low: Mapping[str, T], high: Mapping[str, T], merge: Callable[[T, T], T]
) -> dict[str, T]:
    """One level of any deep merge. `merge` settles a key that both have."""
    both = dict(low)
    for key, item in high.items():
        both[key] = merge(both[key], item) if key in both else item
    return both


def merged(low: Any, high: Any, *, lists_add: bool = False, null_removes: bool = False) -> Any:
    """Two trees merged. By default as in Helm: maps key by key, and all else replaces."""
    if isinstance(low, dict) and isinstance(high, dict):
        merge = partial(merged, lists_add=lists_add, null_removes=null_removes)
        both = merge_maps(low, high, merge)
        if null_removes:
            return {key: item for key, item in both.items() if item is not None}
        return both
    if lists_add and isinstance(low, list) and isinstance(high, list):
        meter.charge(len(low) * len(high) // 4)
        return low + [item for item in high if item not in low]
    return high


def add_to(generated: object, extra: object) -> Any:
    """Merge a user's options for an engine into what we generate."""
    return merged(generated, extra, lists_add=True, null_removes=True)


def rebuilt(data: object, change: Callable[[Any], object], *, keys: bool = False) -> Any:
    """A copy of plain data with each scalar changed and, if asked, each key."""
    if isinstance(data, dict):
        return {
            change(key) if keys else key: rebuilt(item, change, keys=keys)
            for key, item in data.items()
        }
    if isinstance(data, list):
        return [rebuilt(item, change, keys=keys) for item in data]
    return change(data)
