"""The clusters of a selector entry, cut by the label groups of two specs at once.

A group's name says nothing about its clusters: its selector may have changed. So the clusters are
told apart by the selectors of both specs, and each slice has one old and one new variant.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cache

from gitopsmith.kube.selector import Selector, can_match
from gitopsmith.problems.problem import some
from gitopsmith.spec.model import Cluster
from gitopsmith.spec.variants import Axes


@dataclass(frozen=True, eq=False)
class LabelTest:
    """A selector, with the name of its group in each spec. That is empty where no group has it."""

    selector: Selector
    old_name: str
    new_name: str
    is_former: bool = False  # its group is still there, with another selector

    @property
    def name(self) -> str:
        return self.new_name or self.old_name


@dataclass(frozen=True)
class Slice:
    """The clusters of an entry whose labels pass the tests `inside`, and fail those `outside`."""

    entry: str
    inside: tuple[LabelTest, ...] = ()
    outside: tuple[LabelTest, ...] = ()
    # All the slices by the same tests. Each cluster of the entry is in exactly one.
    peers: list[Slice] = field(default_factory=list, compare=False, repr=False)

    @property
    def name(self) -> str:
        """The name of its variant, such as `shops+pi`."""
        return "+".join([self.entry, *_names(self.inside, is_former=False)])

    @property
    def is_whole(self) -> bool:
        return not self.inside and not self.outside

    @property
    def conditions(self) -> dict[str, list[str]]:
        """What its name does not say about its clusters, under the keys of the JSON output."""
        groups = {
            "notIn": _names(self.outside, is_former=False),
            "wasIn": _names(self.inside, is_former=True),
            "wasNotIn": _names(self.outside, is_former=True),
        }
        return {key: names for key, names in groups.items() if names}

    def holds(self, other: Slice) -> bool:
        """Whether the other slice asks all that this one asks."""
        return all(test in other.inside for test in self.inside) and all(
            test in other.outside for test in self.outside
        )

    def meets(self, inside: Iterable[Selector], outside: Iterable[Selector] = ()) -> bool:
        """Whether one of its clusters can match some selectors, and none of some others."""
        required = [*inside, *(test.selector for test in self.inside)]
        return can_match(required, [*outside, *(test.selector for test in self.outside)])

    def __str__(self) -> str:
        is_in, is_not_in = (_names(tests, False) for tests in (self.inside, self.outside))
        was_in, was_not_in = (_names(tests, True) for tests in (self.inside, self.outside))
        groups = {
            "newly in": [name for name in was_not_in if name in is_in],
            "no longer in": [name for name in was_in if name in is_not_in],
            "not in": [name for name in is_not_in if name not in was_in],
            "formerly in": [name for name in was_in if name not in is_not_in],
            "formerly not in": [name for name in was_not_in if name not in is_in],
        }
        remarks = [f"{words} {some(names, len(names))}" for words, names in groups.items() if names]
        return f"{self.name} ({'; '.join(remarks)})" if remarks else self.name


def _names(tests: Iterable[LabelTest], is_former: bool) -> list[str]:
    return [test.name for test in tests if test.is_former == is_former]


def widest(slices: Collection[Slice]) -> list[Slice]:
    """A few wide slices that hold just the clusters of some peers. They may overlap."""
    chosen = set(slices)
    peers = next(iter(slices)).peers
    others = [peer for peer in peers if peer not in chosen]
    wide_slices: list[Slice] = []
    for narrow in peers:
        if narrow in chosen and not any(wide.holds(narrow) for wide in wide_slices):
            wide_slices.append(_widened(narrow, others))
    return wide_slices


def _widened(narrow: Slice, others: list[Slice]) -> Slice:
    """A slice without each test that it does not need to keep the others out."""
    wide = narrow
    # A group that clusters are in reads better than one that they are not in, so those go first.
    for dropped in (*narrow.outside, *reversed(narrow.inside)):
        inside = tuple(test for test in wide.inside if test is not dropped)
        outside = tuple(test for test in wide.outside if test is not dropped)
        wider = Slice(narrow.entry, inside, outside)
        if not any(map(wider.holds, others)):
            wide = wider
    return wide


class EntryPair:
    """A cluster entry in two specs. A side is None where the spec does not have it."""

    def __init__(self, old: Cluster | None, new: Cluster | None) -> None:
        self.old = old
        self.new = new
        self._sides = [entry for entry in (new, old) if entry]
        self._tests = label_tests(_selectors_by_group(old), _selectors_by_group(new))
        self._slices_by = cache(self._cut)
        self.variants = cache(self._variants)

    def slices(self, old_axes: Axes, new_axes: Axes) -> list[Slice]:
        """The slices by some groups of each spec that labels can match, the plainest first."""
        tests = (
            test for test in self._tests if test.old_name in old_axes or test.new_name in new_axes
        )
        return self._slices_by(tuple(tests))

    def _cut(self, tests: tuple[LabelTest, ...]) -> list[Slice]:
        name = self._sides[0].name
        peers: list[Slice] = []
        if not tests:
            peers.append(Slice(name, peers=peers))
            return peers
        for coarse in self._slices_by(tests[:-1]):
            failing = Slice(name, coarse.inside, (*coarse.outside, tests[-1]), peers)
            passing = Slice(name, (*coarse.inside, tests[-1]), coarse.outside, peers)
            peers += (half for half in (failing, passing) if any(self.variants(half)))
        peers.sort(key=lambda peer: len(peer.inside))
        return peers

    def _variants(self, clusters: Slice) -> tuple[Cluster | None, Cluster | None]:
        """A slice's old and new variant. None where the entry has no such cluster."""
        old = new = None
        if self.old and clusters.meets([self.old.labels_asked]):
            old = self.old.variant([test.old_name for test in clusters.inside])
        if self.new and clusters.meets([self.new.labels_asked]):
            new = self.new.variant([test.new_name for test in clusters.inside])
        return old, new


def renamed_groups(old: Cluster, new: Cluster) -> dict[str, str]:
    """The new name of each label group that holds the same clusters of an entry in both specs."""
    tests = label_tests(_selectors_by_group(old), _selectors_by_group(new))
    return {test.old_name: test.new_name for test in tests if test.old_name and test.new_name}


def _selectors_by_group(entry: Cluster | None) -> dict[str, Selector]:
    groups = entry.label_groups.values() if entry else ()
    return {group.name: group.selector for group in groups if group.selector}


def label_tests(old: dict[str, Selector], new: dict[str, Selector]) -> list[LabelTest]:
    """The tests of two specs' groups. Two groups share one if they hold the same clusters."""
    unchanged = {name for name in new if name in old and _are_same(old[name], new[name])}
    unpaired = {name: selector for name, selector in old.items() if name not in unchanged}
    tests = []
    for name, selector in new.items():
        old_name = name
        if name not in unchanged:
            old_name = next((key for key in unpaired if _are_same(unpaired[key], selector)), "")
            unpaired.pop(old_name, None)
        tests.append(LabelTest(selector, old_name, name))
    for name, selector in unpaired.items():
        tests.append(LabelTest(selector, name, "", is_former=name in new))
    return tests


def _are_same(one: Selector, other: Selector) -> bool:
    return one == other or (one.covers(other) and other.covers(one))
