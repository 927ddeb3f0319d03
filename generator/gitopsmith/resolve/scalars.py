"""Settle the bare scalars and keys that reach a cluster.

An image's tag becomes the text that was typed. Anything else that YAML reads as something other
than was probably meant is an error. This looks at merged and evaluated values, so it knows where a
scalar ends up, and never sees one that is overridden, unused, or only spliced into a text.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gitopsmith.base import meter
from gitopsmith.base.place import Place
from gitopsmith.base.yaml.ambiguity import (
    is_ambiguous,
    is_long_identifier,
    is_printed_with_exponent,
)
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.scalars import loses_spelling, spell
from gitopsmith.kube.image import is_image_parameter, is_image_version, may_hold_image_version
from gitopsmith.resolve.value import Value
from gitopsmith.spec.mistakes import Mistakes, allow_comment, is_allowed

AMBIGUOUS_SCALAR, AMBIGUOUS_KEY, NUMBER = "ambiguous-scalar", "ambiguous-key", "number"

Trail = tuple[str, ...]  # the last keys on the way to a value; a step into a list is ""
_TRAIL_LENGTH = 3  # enough to tell `images.api.tag`


class RetypedKey(str):
    """A key as Helm reads it, where that is not as it was typed: `true` for `on`.

    It carries its place through merges and references, which keep no other trace of a key.
    """

    node: Node

    @classmethod
    def of(cls, node: Node) -> RetypedKey:
        key = cls(spell(node.data))
        key.node = node
        return key


class Misreading(NamedTuple):
    """A scalar or key that would not arrive as it was meant. `leaf` is None for a key."""

    kind: str
    message: str
    place: Place
    help: str
    leaf: Value | None = None


class Settled(NamedTuple):
    value: Value
    misreadings: tuple[Misreading, ...]


class Scalars:
    """Looks at each map and list once, however many clusters and services share it."""

    def __init__(self, mistakes: Mistakes) -> None:
        self._mistakes = mistakes
        self._settled: dict[tuple[Value, Trail], Settled] = {}
        self._plain: set[Value] = set()
        self._tags: dict[Value, Value] = {}

    def checked(self, value: Value, path: Trail = (), /, **on: str) -> Value:
        """The value with its image tags as text. Each misreading in it is reported."""
        value, misreadings = self.settle(value, path)
        for misreading in misreadings:
            self.report(misreading, **on)
        return value

    def check_words(self, value: Value, path: Trail) -> None:
        """Report each word such as NO in what a reference takes, since it goes on as `false`."""
        if type(value.data) in (bool, dict, list):
            for misreading in self.settle(value, path).misreadings:
                if misreading.leaf and isinstance(misreading.leaf.data, bool):
                    self.report(misreading)

    def check_keys(self, value: Value, **on: str) -> None:
        """Report the misread keys of one map, and nothing below them."""
        for key in value.data if isinstance(value.data, dict) else ():
            if type(key) is RetypedKey:
                self.report(_misread_key(key), **on)

    def report(self, misreading: Misreading, **on: str) -> None:
        kind, message, place, help, _ = misreading
        self._mistakes.refuse(kind, message, place, help, **on)

    def settle(self, value: Value, path: Trail = ()) -> Settled:
        """The value with its image tags as text, and its misreadings. `path` leads to it."""
        if not isinstance(value.data, dict | list):
            return self._scalar(value, path, None)
        if self._is_plain(value):
            return Settled(value, ())
        trail = path[-_TRAIL_LENGTH:]
        if (value, trail) not in self._settled:
            self._settled[value, trail] = self._collection(value, trail)
        return self._settled[value, trail]

    def _is_plain(self, parent: Value) -> bool:
        """Whether a map or list has nothing to settle, wherever it stands. Most have not."""
        data, plain = parent.data, self._plain
        if parent in plain:
            return True
        meter.charge(len(data) // 4)
        for key, item in data.items() if type(data) is dict else enumerate(data):
            if type(key) is RetypedKey:
                return False
            if type(item.data) is str or item in plain:
                continue
            is_collection = isinstance(item.data, dict | list)
            if not (self._is_plain(item) if is_collection else _is_plain_scalar(item, str(key))):
                return False
            plain.add(item)
        return True

    def _collection(self, parent: Value, trail: Trail) -> Settled:
        meter.charge(len(parent.data))
        is_map = isinstance(parent.data, dict)
        misreadings: list[Misreading] = []
        changed = {}
        for key, item in parent.data.items() if is_map else enumerate(parent.data):
            if type(key) is RetypedKey:
                misreadings.append(_misread_key(key))
            if item.data is None or isinstance(item.data, str):
                continue
            path = (*trail, key if isinstance(key, str) else "")
            if isinstance(item.data, dict | list):
                settled = self.settle(item, path)
            else:
                settled = self._scalar(item, path, parent)
            misreadings += settled.misreadings
            if settled.value is not item:
                changed[key] = settled.value
        return Settled(_with_items(parent, changed), tuple(dict.fromkeys(misreadings)))

    def _scalar(self, leaf: Value, path: Trail, parent: Value | None) -> Settled:
        if leaf.data is None or isinstance(leaf.data, str):
            return Settled(leaf, ())
        if _is_tag(leaf, path, parent):
            if leaf not in self._tags:  # the engines tell by identity what clusters share
                self._tags[leaf] = Value(leaf.text, leaf.node, leaf.layer, "", leaf.sources)
            return Settled(self._tags[leaf], ())
        key = next((step for step in reversed(path) if step), "")
        return Settled(leaf, tuple(_misread_scalar(leaf, key)))


def _is_plain_scalar(leaf: Value, key: str) -> bool:
    """Whether a scalar arrives as it was typed, and cannot be an image's tag."""
    if leaf.data is None or isinstance(leaf.data, str):
        return True
    if may_hold_image_version(key) or is_printed_with_exponent(leaf.data):
        return False
    # A reference hands a number on as it was typed, but a boolean as true or false.
    written = _as_written(leaf) if isinstance(leaf.data, bool) else leaf
    return not loses_spelling(written.text, leaf.data)


def _is_tag(leaf: Value, path: Trail, parent: Value | None) -> bool:
    """Whether a number or boolean is an image's version, and so is meant as text."""
    if not path:
        return False
    is_word = path[-1] == "tag" and loses_spelling(leaf.text, leaf.data)
    if isinstance(leaf.data, bool) and not is_word:
        return False  # `useImageTag: no` and `tag: false` are switches
    is_parameter = parent is not None and is_image_parameter(path[-1], parent)
    return (is_parameter or is_image_version(path, [parent])) and not _is_meant_as_number(leaf)


def _is_meant_as_number(leaf: Value) -> bool:
    return is_allowed(NUMBER, leaf.place) or is_allowed(NUMBER, _as_written(leaf).place)


def _misread_scalar(leaf: Value, key: str) -> Iterator[Misreading]:
    written = _as_written(leaf)
    typed = written.text
    as_text = f'write "{typed}" to keep it as text'
    if is_ambiguous(key, typed, leaf.data):
        reading = spell(leaf.data)
        message, help = (
            f"Helm reads {typed} as {reading}",
            f"{as_text}, or {reading} if that is meant",
        )
        yield Misreading(AMBIGUOUS_SCALAR, message, written.place, help, leaf)
    elif is_long_identifier(key, leaf.data) and not _is_meant_as_number(leaf):
        message = f"Helm reads {typed} as a number, which a chart prints with an exponent"
        help = f"{as_text}, or add this comment if a number is meant: {allow_comment(NUMBER)}"
        yield Misreading(NUMBER, message, written.place, help, leaf)


def _misread_key(key: RetypedKey) -> Misreading:
    typed = key.node.text
    help = f'write "{typed}" to keep it, or "{key}" if that is meant'
    return Misreading(AMBIGUOUS_KEY, f"Helm reads the key {typed} as {key}", key.node.place, help)


def _as_written(leaf: Value) -> Value:
    """The scalar at the far end of the references that have brought this one here."""
    for source in leaf.sources:
        for _, candidate in source.leaves():
            is_spelt_alike = isinstance(leaf.data, bool) or candidate.text == leaf.text
            if is_spelt_alike and candidate.same(leaf):
                return _as_written(candidate)
    return leaf


def _with_items(parent: Value, changed: dict[str | int, Value]) -> Value:
    """A map or list with some of its items replaced, or the very same one if none is."""
    if not changed:
        return parent
    data = parent.data.copy()
    for key, item in changed.items():
        data[key] = item
    return Value(data, parent.node, parent.layer, "", parent.sources)
