"""Sort items into groups."""

from collections.abc import Iterable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """The items of each key, from pairs of a key and an item. Both keep their order."""
    groups: dict[K, list[V]] = {}
    for key, item in pairs:
        groups.setdefault(key, []).append(item)
    return groups
