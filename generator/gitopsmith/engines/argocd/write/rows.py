"""The rows of an ApplicationSet, one for each Application, and how to tell them apart."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gitopsmith.base import meter
from gitopsmith.base.trees import Map
from gitopsmith.engines.argocd.write.apps import App
from gitopsmith.engines.gotext import go_string
from gitopsmith.engines.parts import SUFFIXES

APPLICATION = "application"  # the field for a name that follows no pattern
TAKEN = "taken"  # the field that says whether a selected cluster belongs to another entry

# A cluster generator's own parameters outrank a row's.
_OF_A_CLUSTER = ("name", "nameNormalized", "server", "project", "metadata", "values")
_LONGEST_LIST_OF_NAMES = 60  # characters in a condition


@dataclass(eq=False, slots=True)
class SetRow:
    app: App
    cluster: str  # the name of its entry
    part: str  # chart, secrets, before or manifests
    is_selector: bool
    is_kept_by_hand: bool
    fields: Map


class SetRows(list[SetRow]):
    """A service's rows. They start with the cluster and part alone, and gain fields as needed."""

    def __init__(self, apps: list[App], are_kept_by_hand: bool) -> None:
        self.has_parts = len({app.install.kind for app in apps}) > 1
        for app in apps:
            entry = app.install.deployment.cluster
            part = SUFFIXES[app.install.kind].removeprefix("-") or "chart"
            fields = {"cluster": entry.name, "part": part}
            if not self.has_parts:
                del fields["part"]
            self.append(
                SetRow(app, entry.name, part, entry.target is None, are_kept_by_hand, fields)
            )
        self.has_selectors = any(row.is_selector for row in self)
        self._names: dict[tuple[str, ...], str] = {}
        self._taken = {"cluster", "part", APPLICATION, TAKEN}
        if self.has_selectors:
            self._taken.update(_OF_A_CLUSTER)

    def add_field(self, path: tuple[str, ...], rows: list[SetRow], column: Sequence[object]) -> str:
        """Give each row its item of the column, unless that is None. Returns the field's name."""
        if path not in self._names:
            name = re.sub(r"\W|^(?=\d)|^$", "_", path[-1], flags=re.ASCII)
            while name in self._taken:
                meter.charge(1 + len(name) // 64)
                name += "_"
            self._taken.add(name)
            self._names[path] = name
        name = self._names[path]
        for row, item in zip(rows, column, strict=True):
            if item is not None:
                row.fields[name] = item
        return name

    def conditions_for(self, groups: list[list[SetRow]], path: tuple[str, ...]) -> list[str]:
        """For each group but the last, a condition that holds for the rows of that group.

        It names their parts or clusters if it can. If not, the rows get a field to be known by.
        """
        if conditions := _conditions_by_name(groups):
            return conditions
        for group in groups[:-1]:
            first = group[0]
            label = f"like-{first.cluster}" + (f"/{first.part}" if self.has_parts else "")
            field = self.add_field((*path, "condition", path[-1]), group, [label] * len(group))
            conditions.append(f'eq (get . "{field}") "{label}"')
        return conditions


def condition_by_name(rows: list[SetRow], others: list[SetRow]) -> str:
    """A condition that holds for the rows and not the others. Empty if names do not tell."""
    return "".join(_conditions_by_name([rows, others]))


def negated(condition: str) -> str:
    """The opposite of a condition. An empty one stays empty."""
    if re.fullmatch(r'eq \S+ "[^"]*"', condition):
        return f"ne{condition.removeprefix('eq')}"
    return condition and f"not ({condition})"


def _conditions_by_name(groups: list[list[SetRow]]) -> list[str]:
    """A condition for each group but the last, or none at all."""
    parts = [dict.fromkeys(row.part for row in group) for group in groups]
    if are_disjoint(parts):
        return [f"eq .part {_words(names)}" for names in parts[:-1]]
    if groups[0][0].is_kept_by_hand:
        return []  # a row that someone copies for a new cluster must bring its settings along
    clusters = [dict.fromkeys(row.cluster for row in group) for group in groups]
    lists = [_words(names) for names in clusters[:-1]]
    if are_disjoint(clusters) and max(map(len, lists)) <= _LONGEST_LIST_OF_NAMES:
        return [f"eq .cluster {names}" for names in lists]
    return []


def are_disjoint(groups: Sequence[Iterable[str]]) -> bool:
    names = [name for group in groups for name in set(group)]
    return len(names) == len(set(names))


def _words(names: Iterable[str]) -> str:
    return " ".join(map(go_string, names))
