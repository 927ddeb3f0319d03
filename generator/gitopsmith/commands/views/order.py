"""The order in which services are deployed."""

from collections.abc import Iterable, Mapping
from graphlib import TopologicalSorter


def waves(needs: Mapping[str, Iterable[str]]) -> list[list[str]]:
    """Each service comes in the first wave after all that it needs, in the order given."""
    position = {name: index for index, name in enumerate(needs)}
    sorter = TopologicalSorter({name: filter(needs.__contains__, needs[name]) for name in needs})
    sorter.prepare()
    found = []
    while ready := sorter.get_ready():
        found.append(sorted(ready, key=position.__getitem__))
        sorter.done(*ready)
    return found
