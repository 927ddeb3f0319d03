"""Kubernetes label selectors: what they match, and how two of them relate."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gitopsmith.base import meter
from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.nodes import plain_list, plain_map, text_map
from gitopsmith.base.yaml.scalars import spell

OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_OPERATOR_OF = {"=": "In", "==": "In", "!=": "NotIn", "": "Exists", "!": "DoesNotExist"}
_OPPOSITE = {"In": "NotIn", "NotIn": "In", "Exists": "DoesNotExist", "DoesNotExist": "Exists"}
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

    @property
    def opposite(self) -> Requirement:
        """The requirement that holds wherever this one does not."""
        return self._replace(operator=_OPPOSITE[self.operator])

    @property
    def is_plain_label(self) -> bool:
        """Whether `matchLabels` can say it."""
        return self.operator == "In" and len(self.values) == 1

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
        meter.charge(self._size + other._size)
        given = other._allowed
        return not any(given.get(key, _ANY) & ~values for key, values in self._allowed.items())

    def overlaps(self, other: Selector) -> bool:
        """Whether some labels would match both."""
        return can_match([self, other])

    @classmethod
    def all_of(cls, selectors: Iterable[Selector]) -> Selector:
        """The selector that matches what each of them matches."""
        return cls(tuple(term for selector in selectors for term in selector.requirements))

    def as_data(self) -> Map:
        """The selector as Kubernetes writes it."""
        data: Map = {}
        for term in dict.fromkeys(self.requirements):
            if term.is_plain_label and term.key not in data.get("matchLabels", ()):
                data.setdefault("matchLabels", {})[term.key] = min(term.values)
            else:
                values = {"values": sorted(term.values)} if term.values else {}
                expression = {"key": term.key, "operator": term.operator, **values}
                data.setdefault("matchExpressions", []).append(expression)
        return data

    @cached_property
    def _allowed(self) -> _Allowed:
        allowed: _Allowed = {}
        for term in self.requirements:
            allowed[term.key] = allowed.get(term.key, _ANY) & _LabelValues.of(term)
        return allowed

    @cached_property
    def _size(self) -> int:
        return sum(4 + len(term.values) for term in self.requirements)

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements)) or "{}"


def can_match(inside: Iterable[Selector], outside: Sequence[Selector] = ()) -> bool:
    """Whether some labels match all the selectors `inside`, and none of those `outside`."""
    allowed: _Allowed = {}
    for selector in inside:
        meter.charge(1 + selector._size)
        for key, values in selector._allowed.items():
            allowed[key] = allowed[key] & values if key in allowed else values
    if not all(allowed.values()):
        return False
    # To escape a selector, labels must fail it in one key. Each choice of a key is tried.
    pending = [(allowed, 0)]
    while pending:
        allowed, escaped = pending.pop()
        if escaped == len(outside):
            return True
        meter.charge(1 + outside[escaped]._size + len(allowed) // 8)
        asked = outside[escaped]._allowed
        if not all(allowed.get(key, _ANY) & asked[key] for key in asked):
            pending.append((allowed, escaped + 1))  # these labels fail it as they are
            continue
        for key, values in asked.items():
            if others := allowed.get(key, _ANY) & ~values:
                pending.append((allowed | {key: others}, escaped + 1))
    return False


@dataclass(frozen=True, slots=True)
class _LabelValues:
    """A set of values of one label, where None stands for its absence: these, or all but these."""

    values: frozenset[str | None]
    is_all_but: bool

    @classmethod
    def of(cls, term: Requirement) -> _LabelValues:
        if term.operator in ("Exists", "DoesNotExist"):
            return cls(frozenset([None]), term.operator == "Exists")
        return cls(
            term.values if term.operator in OPERATORS else frozenset(), term.operator == "NotIn"
        )

    def __and__(self, other: _LabelValues) -> _LabelValues:
        if self.is_all_but and other.is_all_but:
            return _LabelValues(self.values | other.values, True)
        if self.is_all_but:
            return _LabelValues(other.values - self.values, False)
        kept = self.values - other.values if other.is_all_but else self.values & other.values
        return _LabelValues(kept, False)

    def __invert__(self) -> _LabelValues:
        return _LabelValues(self.values, not self.is_all_but)

    def __bool__(self) -> bool:
        return self.is_all_but or bool(self.values)


_ANY = _LabelValues(frozenset(), True)
_Allowed = dict[str, _LabelValues]  # by the label's key
