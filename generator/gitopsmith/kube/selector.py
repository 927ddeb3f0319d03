"""Kubernetes label selectors: what they match, and how two of them relate."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from gitopsmith.base import meter
from gitopsmith.base.yaml.nodes import plain_list, plain_map, text_map
from gitopsmith.base.yaml.scalars import spell

OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_TERM = re.compile(r"(?P<not>!?)(?P<key>[\w./-]+)( *(?P<is>==?|!=) *(?P<value>[\w.-]*))?")


class Requirement(NamedTuple):
    key: str
    operator: str
    values: frozenset[str] = frozenset()

    def holds(self, label: str | None) -> bool:
        """Whether the label's value, or its absence, meets the requirement."""
        if self.operator in ("Exists", "DoesNotExist"):
            return (label is not None) == (self.operator == "Exists")
        return self.operator == ("In" if label in self.values else "NotIn")

    def __str__(self) -> str:
        if self.operator in ("Exists", "DoesNotExist"):
            return self.key if self.operator == "Exists" else f"!{self.key}"
        values = ",".join(sorted(self.values))
        if len(self.values) == 1:
            return f"{self.key}{'=' if self.operator == 'In' else '!='}{values}"
        return f"{self.key} {self.operator.lower()} ({values})"


@dataclass(frozen=True)
class Selector:
    """A Kubernetes label selector. The empty one matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, data: object) -> Selector:
        """From plain `matchLabels` and `matchExpressions`. Parts of another shape are left out."""
        data = plain_map(data)
        labels = text_map(data.get("matchLabels")).items()
        found = [Requirement(key, "In", frozenset([value])) for key, value in labels]
        for each in plain_list(data.get("matchExpressions")):
            if isinstance(each, dict):
                values = frozenset(map(spell, plain_list(each.get("values"))))
                found.append(Requirement(str(each.get("key")), str(each.get("operator")), values))
        return cls(tuple(found))

    @classmethod
    def parse(cls, text: str) -> Selector:
        """As kubectl's `-l`, less its sets. Raises ValueError."""
        found = []
        for term in text.split(","):
            if not (parts := _TERM.fullmatch(term.strip())) or (parts["not"] and parts["is"]):
                raise ValueError(f"write {term!r} as KEY=VALUE, KEY!=VALUE, KEY or !KEY")
            if parts["is"]:
                operator = "NotIn" if parts["is"] == "!=" else "In"
                found.append(Requirement(parts["key"], operator, frozenset([parts["value"]])))
            else:
                found.append(
                    Requirement(parts["key"], "DoesNotExist" if parts["not"] else "Exists")
                )
        return cls(tuple(found))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(each.holds(labels.get(each.key)) for each in self.requirements)

    def covers(self, other: Selector) -> bool:
        """Whether this matches all that `other` matches, whatever labels there are."""
        return all(all(other._outcomes(each)) for each in self.requirements)

    def overlaps(self, other: Selector) -> bool:
        """Whether some labels would match both."""
        both = Selector(self.requirements + other.requirements)
        return all(any(both._outcomes(each)) for each in both.requirements)

    def _outcomes(self, requirement: Requirement) -> Iterator[bool]:
        """Whether the requirement holds, for each value of its label that this selector allows."""
        asked = [each for each in self.requirements if each.key == requirement.key]
        named = requirement.values.union(*(each.values for each in asked))
        meter.charge(len(self.requirements) + (2 + len(named)) * (1 + len(asked)))
        for label in (None, "any other value", *named):
            if all(each.holds(label) for each in asked):
                yield requirement.holds(label)

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements)) or "{}"
