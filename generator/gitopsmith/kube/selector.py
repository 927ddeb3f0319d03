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
_OPERATOR_OF = {"=": "In", "==": "In", "!=": "NotIn", "": "Exists", "!": "DoesNotExist"}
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
        """The selector in `matchLabels` and `matchExpressions`, less parts of another shape."""
        data = plain_map(data)
        labels = text_map(data.get("matchLabels")).items()
        requirements = [Requirement(key, "In", frozenset([value])) for key, value in labels]
        for term in plain_list(data.get("matchExpressions")):
            if isinstance(term, dict):
                values = frozenset(map(spell, plain_list(term.get("values"))))
                requirements.append(
                    Requirement(str(term.get("key")), str(term.get("operator")), values)
                )
        return cls(tuple(requirements))

    @classmethod
    def parse(cls, text: str) -> Selector:
        """The selector in a text as for kubectl's `-l`, less its sets. Raises ValueError."""
        requirements = []
        for term in text.split(","):
            if not (parts := _TERM.fullmatch(term.strip())) or (parts["not"] and parts["is"]):
                raise ValueError(f"write {term!r} as KEY=VALUE, KEY!=VALUE, KEY or !KEY")
            operator = _OPERATOR_OF[parts["is"] or parts["not"]]
            values = frozenset([parts["value"]] if parts["is"] else [])
            requirements.append(Requirement(parts["key"], operator, values))
        return cls(tuple(requirements))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(term.holds(labels.get(term.key)) for term in self.requirements)

    def covers(self, other: Selector) -> bool:
        """Whether this matches all that `other` matches, whatever labels there are."""
        return all(all(other._outcomes(term)) for term in self.requirements)

    def overlaps(self, other: Selector) -> bool:
        """Whether some labels would match both."""
        both = Selector(self.requirements + other.requirements)
        return all(any(both._outcomes(term)) for term in both.requirements)

    def _outcomes(self, requirement: Requirement) -> Iterator[bool]:
        """Whether the requirement holds, for each value of its label that this selector allows."""
        asked = [term for term in self.requirements if term.key == requirement.key]
        named = requirement.values.union(*(term.values for term in asked))
        meter.charge(len(self.requirements) + (2 + len(named)) * (1 + len(asked)))
        for label in (None, "any other value", *named):
            if all(term.holds(label) for term in asked):
                yield requirement.holds(label)

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements)) or "{}"
