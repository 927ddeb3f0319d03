"""A repo's names, data and selectors as a spec has to spell them."""

import json
import re
from collections.abc import Collection, Container
from itertools import combinations, count, islice, product
from math import prod
from typing import Any

from gitopsmith.base.groups import grouped
from gitopsmith.base.trees import rebuilt
from gitopsmith.base.yaml.write import Verbatim
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import error
from gitopsmith.spec.references import literal

ENVIRONMENTS = (
    *("dev", "development", "test", "testing", "qa", "uat", "stage", "staging", "preprod", "prod"),
    *("production", "sandbox"),
)
_LONGEST_NAME = 50  # leaves room for a number, within the limit for a release
_REFERENCE = r"<< [\w.-]+ >>"
_NEEDS_NO_QUOTES = re.compile(rf"(?=\w|<|/)(?=.*<<)({_REFERENCE}|[\w./:@-])+(?<!:)", re.ASCII)
_MOST_TRIES = 10_000


class SpecSyntax(str):
    """Text in the spec's own syntax, such as `<< live.name >>`. All other text stays literal."""


def slug(text: str) -> str:
    """A name that a spec accepts, made from any text."""
    return re.sub("[^a-z0-9]+", "-", text.lower())[:_LONGEST_NAME].strip("-") or "unnamed"


def unused(wanted: str, taken: Container[str]) -> str:
    """The first of `wanted`, `wanted-2`, `wanted-3` and so on that is not taken."""
    candidates = (f"{wanted}-{number}" if number > 1 else wanted for number in count(1))
    return next(name for name in candidates if name not in taken)


def fingerprint(data: object) -> str:
    """A text that is equal for equal data. Unlike with `==`, 1 is not true."""
    return json.dumps(data, sort_keys=True)


def line_count(data: object) -> int:
    """About how many lines the data takes as YAML."""
    if isinstance(data, dict) and data:
        headings = sum(1 for item in data.values() if item and isinstance(item, dict | list))
        return headings + sum(map(line_count, data.values()))
    if isinstance(data, list) and data:
        return sum(map(line_count, data))
    return 1 + data.count("\n") if isinstance(data, str) else 1


def escaped(data: object) -> Any:
    """The data with all that looks like a reference escaped, except in `SpecSyntax`."""

    def escape(item: object) -> object:
        return literal(item) if isinstance(item, str) and not isinstance(item, SpecSyntax) else item

    return rebuilt(data, escape, keys=True)


def with_reference(data: object, word: str, reference: str) -> object:
    """Escaped data, with `<< reference >>` in place of each text's last mention of a word."""
    if isinstance(data, dict | list):
        return rebuilt(data, lambda item: with_reference(item, word, reference))
    if not isinstance(data, str) or word not in data:
        return data
    if re.search(r"[<>\\\n]", re.sub(_REFERENCE, "", data)):
        return data
    # References match too, so that a word inside one is passed over.
    matches = re.finditer(rf"{_REFERENCE}|(?<![A-Za-z0-9]){re.escape(word)}(?![A-Za-z0-9])", data)
    mentions = [match for match in matches if match[0] == word]
    if not mentions:
        return data
    start, end = mentions[-1].span()
    return f"{data[:start]}<< {reference} >>{data[end:]}"


def with_bare_references(data: object) -> object:
    """Escaped data, marked so that a reference which needs no quotes is written without."""

    def mark(item: object) -> object:
        is_bare = isinstance(item, str) and _NEEDS_NO_QUOTES.fullmatch(item)
        return Verbatim(item) if is_bare else item

    return rebuilt(data, mark)


def sample_labels(selectors: Collection[Selector]) -> dict[Selector, dict[str, str]]:
    """The selectors, narrowest first, each with the labels of a cluster that it is first to match.

    In a spec the first wins, so one that is never first is left out. Raises where a sample would
    not stand for all the clusters of its selector.
    """
    for one, other in combinations(selectors, 2):
        if one.overlaps(other) and not one.covers(other) and not other.covers(one):
            raise error(f"whether a cluster matches both {one} and {other}")
    order = sorted(selectors, key=lambda inner: -sum(outer.covers(inner) for outer in selectors))
    samples = {selector: _sample(selector, order[:at]) for at, selector in enumerate(order)}
    return {selector: labels for selector, labels in samples.items() if labels is not None}


def _sample(selector: Selector, earlier: list[Selector]) -> dict[str, str] | None:
    """Labels that match a selector and none of the earlier ones, or None if there are none."""
    terms = ((term.key, term.values) for one in (selector, *earlier) for term in one.requirements)
    choices = {}
    for key, mentions in grouped(terms).items():
        named = sorted(set().union(*mentions))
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
