"""An old repo's label selectors as entries of a spec, where the first that matches wins."""

from collections.abc import Collection
from itertools import combinations, islice, product
from math import prod

from gitopsmith.commands.importing.spelling import unused
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import error

_MOST_TRIES = 10_000


def sample_labels(selectors: Collection[Selector]) -> dict[Selector, dict[str, str]]:
    """The selectors, narrowest first, each with the labels of a cluster that it is first to match.

    One that is never first is left out. Raises GitopsmithError where a sample would not stand for
    all the clusters of its selector.
    """
    for one, other in combinations(selectors, 2):
        if one.overlaps(other) and not one.covers(other) and not other.covers(one):
            raise error(f"whether a cluster matches both {one} and {other}")
    order = sorted(selectors, key=lambda inner: -sum(outer.covers(inner) for outer in selectors))
    samples = {selector: _sample(selector, order[:at]) for at, selector in enumerate(order)}
    return {selector: labels for selector, labels in samples.items() if labels is not None}


def _sample(selector: Selector, earlier: list[Selector]) -> dict[str, str] | None:
    """Labels that match a selector and none of the earlier ones, or None if there are none."""
    terms = [term for other in (selector, *earlier) for term in other.requirements]
    choices = {}
    for key in dict.fromkeys(term.key for term in terms):
        named = sorted({value for term in terms if term.key == key for value in term.values})
        required = [term for term in selector.requirements if term.key == key]
        labels = (None, unused("other", named), *named)
        choices[key] = [label for label in labels if all(term.holds(label) for term in required)]
    for values in islice(product(*choices.values()), _MOST_TRIES):
        sample = {key: text for key, text in zip(choices, values, strict=True) if text is not None}
        if not any(other.matches(sample) for other in earlier):
            return sample
    if prod(map(len, choices.values())) > _MOST_TRIES:
        raise error(f"which clusters are left for {selector}")
    return None
