"""The keys of a deployment's values that its chart's templates do not seem to read."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, reduce
from string import ascii_letters
from typing import NamedTuple

from gitopsmith.base.trees import Map, children, merged
from gitopsmith.base.yaml.nodes import line_of, plain_list, plain_map
from gitopsmith.commands.check import places
from gitopsmith.commands.check.charts import Facts, templates_in
from gitopsmith.commands.check.places import Path
from gitopsmith.commands.check.reads import ANY, WHOLE, parsed, reads_of
from gitopsmith.problems.problem import nearest
from gitopsmith.problems.rule import Finding, Rule
from gitopsmith.problems.secrecy.signs import is_secret_key
from gitopsmith.resolve.value import Value
from gitopsmith.spec.references import KeyPath

_ANCHOR = re.compile(r": +&\S")
_SHORTEST_GUESSED, _LONGEST_GUESSED = 4, 50


UNKNOWN_VALUE = Rule(
    "unknown-value",
    "warning",
    "The chart never reads a key.",
    "It may be misspelt, or an upgrade may have renamed it.",
)


class Suspect(NamedTuple):
    path: Path
    meant: Path  # the near miss; empty if there is none
    is_passed_on: bool  # it lies in a map that the chart may hand on as it is

    def finding(self, values: Value) -> Finding:
        message = f"the chart never reads {KeyPath(self.path)}"
        help = "remove it, or look up its name in this version"
        if self.meant:
            message += f": did you mean {KeyPath(self.meant)}?"
            help = "nest it: Helm reads no dot in a key" if "." in self.path[-1] else ""
        finding = UNKNOWN_VALUE.at(places.at_path(values, self.path), message, help)
        return replace(finding, hides_line=any(map(is_secret_key, self.meant)))


class _Known(NamedTuple):
    """What a chart knows at one place in the values."""

    reads: tuple[Map, ...]
    defaults: object
    declared: Map
    is_passed_on: bool

    def below(self, key: str, is_item: bool) -> _Known:
        reads = tuple(tree[name] for tree in self.reads for name in (key, ANY) if name in tree)
        defaults = plain_map(self.defaults).get(key)
        if is_item:
            defaults = reduce(merged, plain_list(self.defaults), {})
        # If no template seems to read a key that the chart has, we may have missed one.
        is_passed_on = self.is_passed_on or not reads or any(WHOLE in tree for tree in reads)
        return _Known(reads, defaults, self.declared.get(key, {}), is_passed_on)

    @property
    def keys(self) -> dict[str, None]:
        trees = plain_map(self.defaults), self.declared, *self.reads
        return {key: None for tree in trees for key in tree if key not in (ANY, WHOLE)}


class Suspects:
    """For one chart. Clusters share most of their maps, and so the work."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._found: dict[tuple[object, ...], list[Suspect]] = {}

    def among(self, values: Value, plain: Map) -> list[Suspect]:
        facts = self._facts
        top = _Known((facts.reads,), facts.defaults, facts.declared, WHOLE in facts.reads)
        texts = tuple(text for text in templates_in(plain) if "Values" in text)
        return [each for each in self._in(values, (), top, texts) if _is_telling(each, values)]

    def _in(self, value: Value, path: Path, known: _Known, texts: tuple[str, ...]) -> list[Suspect]:
        if (key := (value, path, texts)) not in self._found:
            if texts and (not path or path[-1] in self._facts.subcharts):
                reads = _read_by(texts)
                known = known._replace(reads=(*known.reads, reads))
                known = known._replace(is_passed_on=known.is_passed_on or WHOLE in reads)
            self._found[key] = list(self._search(value, path, known, texts))
        return self._found[key]

    def _search(
        self, value: Value, path: Path, known: _Known, texts: tuple[str, ...]
    ) -> Iterator[Suspect]:
        is_list, keys = isinstance(value.data, list), known.keys
        takes_any = known.is_passed_on or any(ANY in tree for tree in known.reads)
        for key, child in children(value).items():
            if not is_list and key not in keys:
                if not takes_any:
                    yield Suspect((*path, key), self._meant(path, key, tuple(keys)), False)
                    continue
                if key not in self._facts.words and (match := self._slip(key, tuple(keys))):
                    yield Suspect((*path, key), (*path, match), True)
            if isinstance(child.data, dict | list):
                yield from self._in(child, (*path, key), known.below(key, is_list), texts)

    def _slip(self, key: str, siblings: tuple[str, ...]) -> str | None:
        """Where the templates could not be followed, any of their words may be a key."""
        return _near(key, siblings, 0.75) or _one_letter_off(key, self._facts.words)

    def _meant(self, parent: Path, key: str, siblings: tuple[str, ...]) -> Path:
        if "." in key and key.split(".")[0] in siblings:
            return *parent, *key.split(".")
        if match := _near(key, siblings, 0.75):
            return *parent, match
        # It may be indented wrongly, or have moved in an upgrade.
        elsewhere = list(_paths_to(key, self._facts.defaults, ()))
        close = [x for x in elsewhere if abs(len(x) - len(parent) - 1) == 1 and _nests(x, parent)]
        if len(close) == 1:
            return close[0]
        match = _near(key, siblings, 0.6)
        return (*parent, match) if match else elsewhere[0] if len(elsewhere) == 1 else ()


@lru_cache(maxsize=256)
def _read_by(texts: tuple[str, ...]) -> Map:
    return reads_of(map(parsed, texts), {})


@lru_cache(maxsize=4096)
def _near(key: str, known: tuple[str, ...], likeness: float) -> str | None:
    return nearest(key, known, likeness)


@lru_cache(maxsize=4096)
def _one_letter_off(key: str, words: frozenset[str]) -> str | None:
    if not _SHORTEST_GUESSED <= len(key) <= _LONGEST_GUESSED:
        return None
    cuts = [(key[:at], key[at:]) for at in range(len(key) + 1)]
    variants = {start + rest[1:] for start, rest in cuts}
    variants |= {start + rest[1:2] + rest[:1] + rest[2:] for start, rest in cuts}
    for letter in ascii_letters:
        variants |= {start + letter + rest[skip:] for start, rest in cuts for skip in (0, 1)}
    return min(variants & words, default=None)


def _paths_to(key: str, tree: Map, path: Path) -> Iterator[Path]:
    for name, item in tree.items():
        if name == key:
            yield *path, name
        yield from _paths_to(key, plain_map(item), (*path, name))


def _nests(path: Path, parent: Path) -> bool:
    return all(a == b for a, b in zip(path[:-1], parent, strict=False))


def _is_telling(suspect: Suspect, values: Value) -> bool:
    """Some keys are often set on purpose where no chart reads them. Those take a near miss."""
    if suspect.meant and suspect.meant[:-1] == suspect.path[:-1]:
        return True
    is_for_anchors = _ANCHOR.search(line_of(places.at_path(values, suspect.path)))
    return not (is_for_anchors or "global" in suspect.path[:2] or suspect.path[0].startswith("x-"))
