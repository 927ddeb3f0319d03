"""The combinations of label groups that the clusters of a selector entry can be in."""

from collections.abc import Callable, Collection, Iterable, Mapping
from operator import eq
from typing import TypeVar

from gitopsmith.base import limits
from gitopsmith.base.groups import grouped
from gitopsmith.kube.selector import Selector, can_match
from gitopsmith.problems.problem import error, some, suggest
from gitopsmith.spec.model import Cluster, Spec, names_in

T = TypeVar("T")
Axes = tuple[str, ...]  # the label groups that tell some variants apart, in the order of `groups`


def axes_on(entry: Cluster, groups: Collection[str]) -> Axes:
    """Those of some groups that can hold a cluster of the entry by its labels."""
    return tuple(name for name in entry.label_groups if name in groups)


def axes_of_layers(entry: Cluster, layers: Iterable[str]) -> set[str]:
    """The label groups on which it depends whether one of the entry's clusters is in the layers."""
    groups = set()
    for layer in layers:
        open_names = {name for name in names_in(layer) if name not in entry.layers}
        if open_names <= entry.label_groups.keys():
            groups |= open_names
    return groups


def selectors_of(entry: Cluster, groups: Iterable[str]) -> list[Selector]:
    return [selector for name in groups if (selector := entry.label_groups[name].selector)]


def is_possible(entry: Cluster, inside: Iterable[str], outside: Iterable[str]) -> bool:
    """Whether a cluster of the entry can be in some label groups, and in none of some others."""
    required = [entry.labels_asked, *selectors_of(entry, inside)]
    return can_match(required, selectors_of(entry, outside))


def variants_by(entry: Cluster, axes: Axes) -> list[Cluster]:
    """A variant for each combination of the axes that labels can match, the plainest first.

    Each cluster of the entry belongs to exactly one. Raises past the limit.
    """
    variants = [entry]
    for count in range(1, len(axes) + 1):
        variants = entry.once(("by", axes[:count]), _split, variants, axes[:count])
        if len(variants) > limits.VARIANTS:
            message = f"the groups {some(axes, 20)} make more than {limits.VARIANTS} variants"
            help = "let fewer groups change one service, or read the label with << live.labels.… >>"
            raise error(f"{message} on {entry.name}", entry.label_groups[axes[-1]].place, help)
    return variants


def _split(coarser: list[Cluster], axes: Axes) -> list[Cluster]:
    """The variants by some axes, from those by all of them but the last."""
    *earlier, group = axes
    variants = []
    for variant in coarser:
        entry = variant.entry
        outside = [name for name in earlier if name not in variant.chosen]
        if is_possible(entry, variant.chosen, [*outside, group]):
            variants.append(variant)
        if is_possible(entry, [*variant.chosen, group], outside):
            variants.append(entry.variant([*variant.chosen, group]))
    return sorted(variants, key=lambda variant: len(variant.chosen))


def in_order(entry: Cluster, variants: Iterable[Cluster]) -> list[Cluster]:
    """Some variants of an entry: those with fewer groups first, then in the order of `groups`."""
    position = {name: index for index, name in enumerate(entry.label_groups)}
    return sorted(variants, key=lambda one: (len(one.chosen), [*map(position.get, one.chosen)]))


def completed(variant: Cluster, outside: Collection[str] = ()) -> Cluster:
    """One real case of a variant that is not in the groups `outside`: it has few further groups.

    A cluster can be in just the groups of the result, so that says what every service gives it.
    """
    entry = variant.entry
    return entry.once(("case", variant, *outside), _completed, variant, list(outside))


def _completed(variant: Cluster, outside: list[str]) -> Cluster:
    entry = variant.entry
    inside = list(variant.chosen)
    others = [name for name in entry.label_groups if name not in (*inside, *outside)]
    if is_possible(entry, inside, outside + others):
        return variant
    for name in others:
        (outside if is_possible(entry, inside, [*outside, name]) else inside).append(name)
    return entry.variant(inside)


def telling_axes(
    axes: Axes, outcomes: Mapping[Cluster, T], are_same: Callable[[T, T], bool] = eq
) -> Axes:
    """Those of the axes that it takes to tell apart the variants whose outcomes differ."""
    for group in axes:
        rest = tuple(name for name in axes if name != group)
        alike = grouped((within(variant, rest), outcome) for variant, outcome in outcomes.items())
        if all(are_same(first, other) for first, *others in alike.values() for other in others):
            axes = rest
    return axes


def within(variant: Cluster, axes: Axes) -> Cluster:
    """The variant by fewer axes that holds this one's clusters."""
    return variant.variant([name for name in variant.chosen if name in axes])


def named_variant(spec: Spec, typed: str) -> Cluster | None:
    """The variant that a text such as `shops+pi` names. None if it joins no entry with groups."""
    names = names_in(typed)
    entry = next((spec.entries[name] for name in names if name in spec.entries), None)
    if entry is None or len(names) == 1:
        return None
    groups = [name for name in names if name not in entry.layers]
    for name in groups:
        if name not in entry.label_groups:
            help = suggest(name, entry.label_groups)
            raise error(f"no label puts a cluster of {entry.name} in {name}", help=help)
    if not is_possible(entry, groups, ()):
        raise error(f"no labels put a cluster of {entry.name} in {some(groups, 20)} at once")
    return entry.variant(groups)
