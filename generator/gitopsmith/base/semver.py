"""Order versions as Semantic Versioning does, and more leniently: `v1.9` is below `1.10.0`."""

import re
from typing import NamedTuple

_VERSION = re.compile(
    r"v?(?P<numbers>\d{1,18}(\.\d{1,18})*)(-(?P<pre>[\w.-]+))?(\+[\w.-]+)?", re.ASCII
)
_MAY_BE_COMMIT = re.compile(r"\d{7,}(?![\d.])")
_ENDS_IN_COMMIT = re.compile(r"^[^+]*-(?:[^+]*[.-])?g?(?=\d*[a-f])[0-9a-f]{7,}$")


class Rank(NamedTuple):
    """The parts of a version, in an order that compares as the version does."""

    numbers: tuple[int, ...]
    is_release: bool
    pre_release: tuple[tuple[bool, int, str], ...]


def rank(version: str) -> Rank | None:
    """The rank of a version. None for a text that has no order, such as `latest` or a commit."""
    match = _VERSION.fullmatch(version)
    if not match or _MAY_BE_COMMIT.match(version):
        return None
    numbers = [int(number) for number in match["numbers"].split(".")]
    while numbers and not numbers[-1]:
        numbers.pop()
    words = match["pre"].split(".") if match["pre"] else []
    return Rank(tuple(numbers), not words, tuple(map(_rank_of_word, words)))


def _rank_of_word(word: str) -> tuple[bool, int, str]:
    """Numbers come before other words, and a longer number is a higher one."""
    if word.isdecimal():
        return False, len(word.lstrip("0")), word.lstrip("0")
    return True, 0, word


def is_same_release(one: str, other: str) -> bool:
    """Whether two versions have the same numbers, whatever follows those."""
    first, second = rank(one), rank(other)
    return bool(first and second and first.numbers == second.numbers)


def is_below(one: str, other: str) -> bool:
    """Whether one version is lower. Builds of one release, as `1.4-3f9a1c2`, have no order."""
    first, second = rank(one), rank(other)
    are_builds = is_same_release(one, other) and any(map(_ENDS_IN_COMMIT.search, (one, other)))
    return bool(first and second and first < second) and not are_builds
