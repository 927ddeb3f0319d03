"""An old repo's label selectors as entries of a spec, where the first that matches wins."""

from collections.abc import Collection
from itertools import combinations, product
from math import prod

from gitopsmith.commands.importing.model import Data
from gitopsmith.commands.importing.names import unused
from gitopsmith.kube.selector import Requirement, Selector
from gitopsmith.problems.problem import error

_MOST_TRIES = 10_000


def with_samples(selectors: Collection[Selector]) -> dict[Selector, dict[str, str]]:
    """Narrowest first, each with the labels of a cluster that it is the first to match.

    One that is never first is left out. Raises GitopsmithError where a sample would not stand for
    all the clusters of its selector.
    """
    for one, other in combinations(selectors, 2):
        if one.overlaps(other) and not one.covers(other) and not other.covers(one):
            raise error(f"whether a cluster matches both {one} and {other}")
    order = sorted(selectors, key=lambda each: -sum(other.covers(each) for other in selectors))
    samples = {selector: _sample(selector, order[:at]) for at, selector in enumerate(order)}
    return {selector: labels for selector, labels in samples.items() if labels is not None}


def _sample(selector: Selector, earlier: list[Selector]) -> dict[str, str] | None:
    terms = [term for each in (selector, *earlier) for term in each.requirements]
    choices = {}
    for key in dict.fromkeys(term.key for term in terms):
        named = sorted({value for term in terms if term.key == key for value in term.values})
        own = [term for term in selector.requirements if term.key == key]
        labels = (None, unused("other", named), *named)
        choices[key] = [label for label in labels if all(term.holds(label) for term in own)]
    for _, values in zip(range(_MOST_TRIES), product(*choices.values()), strict=False):
        sample = {key: x for key, x in zip(choices, values, strict=True) if x is not None}
        if not any(each.matches(sample) for each in earlier):
            return sample
    if prod(map(len, choices.values())) > _MOST_TRIES:
        raise error(f"which clusters are left for {selector}")
    return None


def is_label(term: Requirement) -> bool:
    return term.operator == "In" and len(term.values) == 1


def as_data(selector: Selector) -> Data:
    data: Data = {}
    for term in selector.requirements:
        if is_label(term):
            data.setdefault("matchLabels", {})[term.key] = min(term.values)
        else:
            values = {"values": sorted(term.values)} if term.values else {}
            expression = {"key": term.key, "operator": term.operator, **values}
            data.setdefault("matchExpressions", []).append(expression)
    return data
