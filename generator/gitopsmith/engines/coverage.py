"""Which clusters of a selector entry have something, said by their labels alone.

A list of selectors stands for the clusters that match any of them. No group is named in it, so it
outlasts a group's new name, and can be held against the selectors of another commit.
"""

from collections.abc import Iterable, Sequence

from gitopsmith.base import meter
from gitopsmith.kube.selector import Requirement, Selector, can_match
from gitopsmith.resolve.estate import Deployment
from gitopsmith.spec.variants import selectors_of, variants_by

ANY_LABELS = Selector()
_OPPOSITES = {"In": "NotIn", "NotIn": "In", "Exists": "DoesNotExist", "DoesNotExist": "Exists"}


def without(selector: Selector, others: Iterable[Selector], entry: Selector) -> list[Selector]:
    """Selectors for those of an entry's clusters that match one selector, and none of `others`."""
    remaining = [selector] if can_match([entry, selector]) else []
    for other in others:
        remaining = [rest for kept in remaining for rest in _without_one(kept, other, entry)]
    return [_shortest(rest, entry) for rest in remaining]


def _without_one(selector: Selector, other: Selector, entry: Selector) -> list[Selector]:
    """A cluster escapes `other` by failing its first requirement, or else its second, and so on."""
    if not can_match([entry, selector, other]):
        return [selector]
    escapes = []
    met = selector.requirements
    for term in other.requirements:
        escape = Selector((*met, term._replace(operator=_OPPOSITES[term.operator])))
        if can_match([entry, escape]):
            escapes.append(escape)
            met = (*met, term)
    return escapes


def _shortest(selector: Selector, entry: Selector) -> Selector:
    """The selector in a fixed order, less the requirements that follow from the others."""
    needed: list[Requirement] = sorted(set(selector.requirements), key=str)
    for term in list(needed):
        others = [other for other in needed if other != term]
        if not can_match([entry, Selector(tuple(others))], [Selector((term,))]):
            needed = others
    return Selector(tuple(needed))


def labels_of(variants: Sequence[Deployment]) -> list[Selector]:
    """Selectors for the clusters that get any of some variants of one service on one entry.

    Groups that only tell these variants from each other leave no trace in the result.
    """
    entry = variants[0].cluster.entry
    axes = variants[0].axes
    present = [frozenset(deployment.cluster.chosen) for deployment in variants]
    absent = {frozenset(variant.chosen) for variant in variants_by(entry, axes)} - set(present)
    if not absent:
        return [ANY_LABELS]

    conditions: list[tuple[set[str], set[str]]] = []
    for chosen in sorted(present, key=len):
        if not any(_meets(chosen, inside, outside) for inside, outside in conditions):
            conditions.append(_loosest(chosen, axes, absent))

    selectors: set[Selector] = set()
    for inside, outside in conditions:
        required = Selector.all_of(selectors_of(entry, inside))
        excluded = sorted(selectors_of(entry, outside), key=str)
        selectors.update(without(required, excluded, entry.labels_asked))
    return sorted(selectors, key=str)


def _loosest(
    chosen: frozenset[str], axes: Sequence[str], absent: set[frozenset[str]]
) -> tuple[set[str], set[str]]:
    """Few groups to be in, and few to be outside, that hold a variant and no `absent` one."""
    meter.charge(len(axes) * len(absent) // 8)
    inside = set(chosen)
    outside = set(axes) - chosen
    for group in sorted(axes, key=lambda name: name in chosen):
        looser = inside - {group}, outside - {group}
        if not any(_meets(other, *looser) for other in absent):
            inside, outside = looser
    return inside, outside


def _meets(chosen: frozenset[str], inside: set[str], outside: set[str]) -> bool:
    return inside <= chosen and outside.isdisjoint(chosen)
