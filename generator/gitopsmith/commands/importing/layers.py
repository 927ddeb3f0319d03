"""Spread what each entry has over the layers of a spec: a base, then groups, then entries.

A *column* is one key's value on each entry that has it. A group gets a value only if all its
members want just that, so the order of groups never matters.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import takewhile
from typing import Any

from gitopsmith.commands.importing.model import Data, ImportedCluster
from gitopsmith.commands.importing.names import slug, unused
from gitopsmith.commands.importing.text import fingerprint

Path = tuple[str, ...]
Column = dict[str, Any]
BASE = ""

_REVISIONS = ("version", "ref")


def columns(rows: dict[str, Data], path: Path = ()) -> Iterator[tuple[Path, Column]]:
    """Maps are opened as far as they are maps on every entry."""
    for key in {key: None for row in rows.values() for key in row}:
        column = {entry: row[key] for entry, row in rows.items() if key in row}
        are_maps = all(isinstance(value, dict) and value for value in column.values())
        if are_maps and ((*path, key) != ("chart",) or _is_one_chart(column.values())):
            yield from columns(column, (*path, key))
        else:
            yield (*path, key), column


def _is_one_chart(charts: Iterable[Data]) -> bool:
    """A layer can change a chart's version alone, but no other part of it."""
    places = ({key: chart[key] for key in chart if key not in _REVISIONS} for chart in charts)
    return len(set(map(fingerprint, places))) == 1


def agreeing(column: Column) -> list[list[str]]:
    """The entries that have each value, the commonest value first."""
    members = defaultdict(list)
    for entry, value in column.items():
        members[fingerprint(value)].append(entry)
    return sorted(members.values(), key=len, reverse=True)


def put(data: Data, path: Path, value: object) -> None:
    for key in path[:-1]:
        data = data.setdefault(key, {})
    data[path[-1]] = value


class Groups:
    """Sets of entries that a label or a common start of their names gives a name."""

    def __init__(self, entries: list[ImportedCluster]) -> None:
        self._entries = [each.name for each in entries]
        self._labelled: dict[frozenset[str], str] = {}
        self.used: dict[frozenset[str], str] = {}
        labels = defaultdict(list)
        for entry in entries:
            for label in entry.labels.items():
                labels[label].append(entry.name)
        # Labels with a prefix are mostly a tool's own, so the user's come first.
        for key, value in sorted(labels, key=lambda label: ("/" in label[0], label[0])):
            word = key.rpartition("/")[2]
            name = {"true": word, "false": f"no-{word}", "": word}.get(value, value)
            self._labelled.setdefault(frozenset(labels[key, value]), slug(name))

    def spread(self, column: Column, among: Collection[str]) -> Iterator[tuple[str, Any]]:
        """The layers that give a column to a service whose entries are `among`."""
        sets = agreeing(column)
        # A map would merge with the base's, which is harmless only if it has all the same keys.
        shapes = {frozenset(x) if isinstance(x, dict) else None for x in column.values()}
        merges = len(shapes) > 1
        is_usual = len(sets) <= 1 or (not merges and len(sets[0]) > len(column) / 2)
        if len(column) == len(among) and is_usual:
            yield BASE, column[sets.pop(0)[0]]
        for members in sets:
            yield from ((layer, column[members[0]]) for layer in self.cover(members, among))

    def cover(self, members: list[str], among: Collection[str]) -> list[str]:
        """Groups and entries that stand for just these members, of the entries `among`."""
        if len(members) < 2:
            return members
        left, names = set(members), []
        candidates = self._by_name(members) | self._labelled
        reach = {group: group.intersection(among) for group in candidates}
        for group in sorted(candidates, key=lambda each: (-len(reach[each]), len(each))):
            if len(reach[group]) > 1 and reach[group] <= left:
                if group not in self.used:
                    name = candidates[group]
                    name = f"{name}-clusters" if name in self._entries else name
                    self.used[group] = unused(name, [*self._entries, *self.used.values()])
                names.append(self.used[group])
                left -= group
        return names + [entry for entry in members if entry in left]

    def _by_name(self, members: list[str]) -> dict[frozenset[str], str]:
        words = zip(*(entry.split("-")[:-1] for entry in members), strict=False)
        start = "".join(f"{x[0]}-" for x in takewhile(lambda x: len(set(x)) == 1, words))
        group = frozenset(entry for entry in self._entries if entry.startswith(start))
        return {group: slug(start)} if start else {}

    def of(self, entry: str) -> list[str]:
        return [name for group, name in self.used.items() if entry in group]
