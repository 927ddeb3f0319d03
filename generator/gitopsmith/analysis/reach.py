"""Sets of one entry's clusters, told apart by their labels: whom a finding or a diff is for.

Fifty add-ons make 2^50 kinds of cluster, so nothing goes through those one by one. A rule takes the
few objects that it is about, and works out where they meet.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from gitopsmith.analysis.cluster_choice import ClusterChoice
from gitopsmith.base import limits
from gitopsmith.kube.selector import Selector, can_match
from gitopsmith.resolve.estate import Deployment
from gitopsmith.spec.model import Cluster
from gitopsmith.spec.variants import completed, selectors_of


class GroupCondition(NamedTuple):
    """That a cluster is in a label group, or is not.

    It has the group's selector, so that the conditions of two commits can be joined.
    """

    group: str
    selector: Selector
    is_inside: bool

    @property
    def opposite(self) -> GroupCondition:
        return GroupCondition(self.group, self.selector, not self.is_inside)


class Reach(NamedTuple):
    """The clusters of an entry that meet some conditions. Without any, it is the whole entry."""

    entry: Cluster
    conditions: tuple[GroupCondition, ...] = ()

    @classmethod
    def of_variant(cls, variant: Cluster, axes: Iterable[str]) -> Reach:
        """The clusters that are in just those of some label groups that a variant is in."""
        names = list(axes)
        pairs = zip(names, selectors_of(variant.entry, names), strict=True)
        conditions = (
            GroupCondition(name, selector, name in variant.chosen) for name, selector in pairs
        )
        return cls(variant.entry, tuple(conditions))

    @classmethod
    def of(cls, deployment: Deployment) -> Reach:
        return cls.of_variant(deployment.cluster, deployment.axes)

    def groups(self, is_inside: bool) -> list[str]:
        """The entry's label groups that all these clusters are said to be in, or not to be in."""
        known = self.entry.label_groups
        return [
            group
            for group, selector, side in self.conditions
            if side == is_inside and group in known and known[group].selector == selector
        ]

    def selectors(self, is_inside: bool) -> list[Selector]:
        """The selectors that all these clusters match, beside their entry's, or that none does."""
        return [selector for _, selector, side in self.conditions if side == is_inside]

    @property
    def variant(self) -> Cluster:
        """The variant that names these clusters."""
        return self.entry.variant(self.groups(is_inside=True))

    @property
    def case(self) -> Cluster:
        """One of these clusters, as the variant of all the label groups that it is in."""
        if not self.entry.label_groups:
            return self.entry
        return completed(self.variant, self.groups(is_inside=False))

    def shared_with(self, other: Reach) -> Reach | None:
        """Those of these clusters that also meet the conditions of another reach, if any can."""
        added = [condition for condition in other.conditions if condition not in self.conditions]
        if not added:
            return self
        both = Reach(self.entry, (*self.conditions, *added))
        return both if _is_possible(both) else None

    def meets(self, other: Reach) -> bool:
        return self.shared_with(other) is not None

    def without(self, others: Iterable[Reach]) -> list[Reach]:
        """Those of these clusters that are in none of some other reaches.

        The list is empty only if there are none. A very long one is cut short.
        """
        widest_first = sorted(others, key=lambda other: len(other.conditions))
        return list(islice(self._remainder(widest_first), limits.VARIANTS))

    def _remainder(self, others: Sequence[Reach]) -> Iterator[Reach]:
        pending = [(self, 0)]
        while pending:
            rest, subtracted = pending.pop()
            if subtracted == len(others):
                yield rest
            elif rest.meets(others[subtracted]):
                pending += ((part, subtracted + 1) for part in rest._outside(others[subtracted]))
            else:
                pending.append((rest, subtracted + 1))

    def _outside(self, other: Reach) -> Iterator[Reach]:
        """The clusters that fail one of another reach's conditions, by the first that they fail."""
        passed = self.conditions
        for condition in sorted(other.conditions, key=lambda asked: not asked.is_inside):
            if condition not in passed:
                failing = Reach(self.entry, (*passed, condition.opposite))
                if _is_possible(failing):
                    yield failing
                passed += (condition,)

    def lies_within(self, others: Sequence[Reach]) -> bool:
        """Whether each of these clusters is in one of some other reaches."""
        widest_first = sorted(others, key=lambda other: len(other.conditions))
        return next(self._remainder(widest_first), None) is None

    def in_group(self, group: str) -> Reach | None:
        return self.shared_with(Reach.of_variant(self.entry.variant([group]), [group]))

    def not_in_group(self, group: str) -> Reach | None:
        return self.shared_with(Reach.of_variant(self.entry, [group]))

    def split_by(self, groups: Iterable[str]) -> list[Reach]:
        """These clusters, told apart by some label groups."""
        parts = [self]
        for group in groups:
            halves = ((part.not_in_group(group), part.in_group(group)) for part in parts)
            parts = [half for pair in halves for half in pair if half]
        return parts


@lru_cache(maxsize=65_536)
def _is_possible(reach: Reach) -> bool:
    inside = reach.selectors(is_inside=True)
    return can_match([reach.entry.labels_asked, *inside], reach.selectors(is_inside=False))


def shared_but_for(reach: Reach, other: Reach, excluded: Iterable[Reach]) -> list[Reach]:
    """The clusters that two reaches share, and that are in none of the `excluded`."""
    both = reach.shared_with(other)
    return both.without(excluded) if both else []


def reaches_of(choice: ClusterChoice) -> dict[Cluster, Reach]:
    """The clusters that `--cluster` names, by their entry."""
    reaches = {}
    for entry, (variant, excluded) in choice.shares.items():
        if choice.is_exact and entry.label_groups:
            reaches[entry] = Reach.of_variant(completed(variant), entry.label_groups)
        else:
            inside = Reach.of_variant(variant, variant.chosen).conditions
            outside = (GroupCondition("", selector, is_inside=False) for selector in excluded)
            reaches[entry] = Reach(entry, (*inside, *outside))
    return reaches


def simplified(reaches: Collection[Reach]) -> list[Reach]:
    """The same clusters of one entry, in few reaches with few conditions."""
    given = sorted(dict.fromkeys(reaches), key=lambda reach: len(reach.conditions))
    widened: list[Reach] = []
    for reach in given:
        if not reach.lies_within(widened):
            widened.append(_widest(reach, [*widened, *given]))
    for reach in list(widened):
        if reach.lies_within([other for other in widened if other is not reach]):
            widened.remove(reach)
    return widened


def _widest(reach: Reach, whole: list[Reach]) -> Reach:
    """A reach without each condition that it can lose and still lie within the `whole`."""
    # A name says which groups a cluster is in, so those are the last to go.
    for condition in sorted(reach.conditions, key=lambda asked: asked.is_inside):
        others = tuple(other for other in reach.conditions if other != condition)
        gained = Reach(reach.entry, (*others, condition.opposite))
        if not _is_possible(gained) or gained.lies_within(whole):
            reach = Reach(reach.entry, others)
    return reach
