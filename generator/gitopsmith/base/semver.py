"""Order versions as Semantic Versioning does, and more leniently: `v1.9` is below `1.10.0`."""

import re
from typing import NamedTuple

_VERSION = re.compile(
    r"v?(?P<numbers>\d{1,18}(\.\d{1,18})*)(-(?P<pre>[\w.-]+))?(\+[\w.-]+)?", re.ASCII
)
_MAY_BE_COMMIT = re.compile(r"\d{7,}(?![\d.])")
_ENDS_IN_COMMIT = re.compile(r"^[^+]*-(?:[^+]*[.-])?g?(?=\d*[a-f])[0-9a-f]{7,}$")


class Rank(NamedTuple):
    """It compares as the version does."""

    numbers: tuple[int, ...]
    is_release: bool
    pre_release: tuple[tuple[bool, int, str], ...]


def rank(version: str) -> Rank | None:
    """None for what has no order, such as `latest` or a commit."""
    found = _VERSION.fullmatch(version)
    if not found or _MAY_BE_COMMIT.match(version):
        return None
    numbers = [int(each) for each in found["numbers"].split(".")]
    while numbers and not numbers[-1]:
        numbers.pop()
    words = found["pre"].split(".") if found["pre"] else []
    return Rank(tuple(numbers), not words, tuple(map(_word, words)))


def _word(word: str) -> tuple[bool, int, str]:
    """Numbers come before other words, and a longer number is a higher one."""
    if word.isdecimal():
        return False, len(word.lstrip("0")), word.lstrip("0")
    return True, 0, word


def is_same_release(one: str, other: str) -> bool:
    """Whether two versions have the same numbers, whatever follows those."""
    first, second = rank(one), rank(other)
    return bool(first and second and first.numbers == second.numbers)


def is_below(one: str, other: str) -> bool:
    """Two builds of one release have no order if a commit tells them apart, as in `1.4-3f9a1c2`."""
    if is_same_release(one, other) and (
        _ENDS_IN_COMMIT.search(one) or _ENDS_IN_COMMIT.search(other)
    ):
        return False
    first, second = rank(one), rank(other)
    return bool(first and second and first < second)
