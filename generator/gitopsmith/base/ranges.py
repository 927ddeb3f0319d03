"""Ranges of versions as Helm writes them, such as `>=41`, `~1.2` or `1.4 - 2 || ^3`."""

import re
from typing import NamedTuple

from gitopsmith.base.patterns import lazy_pattern

Release = tuple[int, ...]  # major, minor and patch

_NUMBER = r"(?:\d{1,18}|[xX*])"
_SUFFIX = r"(?P<pre>-[\w.-]+)?(?:\+[\w.-]+)?"
_COMPARISON = lazy_pattern(
    rf"(?P<operator>!=|>=|=>|<=|=<|~>|[=><~^]|) *v?(?P<numbers>{_NUMBER}(?:\.{_NUMBER}){{0,2}})"
    rf"{_SUFFIX}(?: *, *(?=.)| +|$)",
    re.ASCII,
)
_EXACT = lazy_pattern(rf"=? *v?(\d{{1,18}})\.(\d{{1,18}})\.(\d{{1,18}}){_SUFFIX}", re.ASCII)
_SYNONYMS = {"": "=", "=>": ">=", "=<": "<=", "~>": "~"}
_LOWEST: Release = (0, 0, 0)
_BEYOND_ALL: Release = (10**18,)


def exact_release(version: str) -> Release | None:
    """The numbers of one exact version, without its suffix. None for a range or any other text."""
    match = _EXACT.fullmatch(version)
    return tuple(map(int, match.group(1, 2, 3))) if match else None


class _Span(NamedTuple):
    """The releases from `low` up to, but without, `high`; or else all others."""

    low: Release
    high: Release
    is_negated: bool = False

    def holds(self, release: Release) -> bool:
        return (self.low <= release < self.high) != self.is_negated


class VersionRange:
    """A range of releases. Raises ValueError for a text that is none."""

    def __init__(self, text: str) -> None:
        self._alternatives = [_spans(alternative.strip()) for alternative in text.split("||")]

    def holds(self, release: Release) -> bool:
        return any(all(span.holds(release) for span in spans) for spans in self._alternatives)

    @property
    def is_empty(self) -> bool:
        """Whether it holds no release. If it holds any, one is at the edge of a span."""
        spans = [span for spans in self._alternatives for span in spans]
        edges = {_LOWEST, *(span.low for span in spans), *(span.high for span in spans)}
        return not any(map(self.holds, edges - {_BEYOND_ALL}))


def _spans(text: str) -> list[_Span]:
    """A span for each comparison of a text that has no `||`."""
    text = re.sub(r"([^\s,]+) +- +([^\s,]+)", r">=\1 <=\2", text)
    spans: list[_Span] = []
    position = 0
    while not spans or position < len(text):
        if not (match := _COMPARISON.match(text, position)):
            raise ValueError(text[position:])
        spans.append(_span(match))
        position = match.end()
    return spans


def _span(comparison: re.Match[str]) -> _Span:
    given = re.match(r"[\d.]*", comparison["numbers"])
    assert given
    numbers = [int(number) for number in given[0].split(".") if number]
    low = _padded(numbers)
    # A pre-release lies just below its release, so it stands for no release at all.
    high = low if comparison["pre"] and len(numbers) == 3 else _after(numbers)
    first_above_zero = next((at for at, number in enumerate(numbers) if number), len(numbers))
    operator = comparison["operator"]
    return {
        "=": _Span(low, high),
        "!=": _Span(low, high, is_negated=True),
        ">": _Span(high, _BEYOND_ALL),
        ">=": _Span(low, _BEYOND_ALL),
        "<": _Span(_LOWEST, low),
        "<=": _Span(_LOWEST, high),
        "~": _Span(low, _BEYOND_ALL if numbers == [0, 0, 0] else _after(numbers[:2])),
        "^": _Span(low, _after(numbers[: first_above_zero + 1])),
    }[_SYNONYMS.get(operator, operator)]


def _padded(numbers: list[int]) -> Release:
    return (*numbers, 0, 0, 0)[:3]


def _after(numbers: list[int]) -> Release:
    """The first release that does not start with these numbers."""
    return _padded([*numbers[:-1], numbers[-1] + 1]) if numbers else _BEYOND_ALL
