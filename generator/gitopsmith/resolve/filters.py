"""The filters. They see only their arguments, so a spec cannot run code."""

import re
from collections.abc import Callable

from gitopsmith.base import limits
from gitopsmith.base.yaml.scalars import spell
from gitopsmith.base.yaml.write import dump
from gitopsmith.resolve.value import Value
from gitopsmith.spec.shape import describe, quotable


class InvalidReference(Exception):
    """A value cannot be used like this. Its arguments are a message and, perhaps, help."""


def text_of(value: Value) -> str:
    """A scalar inside text: booleans are true or false, and a number is as it was typed."""
    data = value.data
    if isinstance(data, str):
        return data
    if data is None or isinstance(data, dict | list):
        help = "add `| to_json`, or let the reference stand alone, without quotes"
        raise InvalidReference(f"{describe(data)} cannot be part of text", help)
    return spell(data) if isinstance(data, bool) else value.text


def check_size(size: int) -> None:
    if size > limits.REFERENCE_RESULT:
        limit = limits.spell(limits.REFERENCE_RESULT)
        raise InvalidReference(f"the result is over the limit of {limit} for a reference")


def _items(value: Value) -> list[Value]:
    if not isinstance(value.data, list):
        raise InvalidReference(f"this filter takes a list, not {describe(value.data)}")
    return value.data


def _int(value: Value) -> int:
    if type(value.data) is int:
        return value.data
    text = value.data if isinstance(value.data, str) else ""
    if not re.fullmatch(r"[-+]?[0-9]{1,16}", text) or abs(int(text)) > 2**53:
        shown = repr(quotable(value)[:40]) if text else quotable(value) or describe(value.data)
        raise InvalidReference(f"{shown} is not an integer that Helm can hold")
    return int(text)


def _replace(value: Value, old: Value, new: Value, count: Value | None = None) -> str:
    text, before, after = text_of(value), text_of(old), text_of(new)
    check_size(len(text) + text.count(before) * (len(after) - len(before)))
    return text.replace(before, after, _int(count) if count else -1)


def _join(value: Value, separator: Value | None = None) -> str:
    pieces, between = list(map(text_of, _items(value))), text_of(separator) if separator else ""
    check_size(len(pieces) * len(between))
    return between.join(pieces)


def _split(value: Value, separator: Value) -> list[str]:
    text, between = text_of(value), text_of(separator)
    if not between:
        raise InvalidReference("the separator cannot be empty")
    check_size(text.count(between) * limits.NODE_SIZE)
    return text.split(between)


def _concat(value: Value, *more: Value) -> list[Value]:
    check_size(sum(each.size for each in (value, *more)))
    return [item for each in (value, *more) for item in _items(each)]


def _end(index: int) -> Callable[[Value], Value]:
    def pick(value: Value) -> Value:
        if not _items(value):
            raise InvalidReference("the list is empty")
        return _items(value)[index]

    return pick


def _length(value: Value) -> int:
    return len(value.data if isinstance(value.data, dict | list) else text_of(value))


def _indent(value: Value, width: Value | None = None) -> str:
    text, spaces = text_of(value), _int(width) if width else 4
    check_size((text.count("\n") + 1) * spaces)
    return re.sub(r"\n(?=.)", "\n" + " " * spaces, text)


def _to_json(value: Value) -> str:
    import json

    return json.dumps(value.plain(), separators=(",", ":"), ensure_ascii=False)


def _b64encode(value: Value) -> str:
    import base64

    return base64.b64encode(text_of(value).encode()).decode()


def _sha256(value: Value) -> str:
    import hashlib

    return hashlib.sha256(text_of(value).encode()).hexdigest()


MOVES_ITEMS = ("concat", "first", "last")  # they read no text, so an item may be live
READS_NUMBERS = ("int", "to_json", "to_yaml")  # the others take a number as it was typed
_ANY = 1000

# Each filter with the fewest and the most arguments that it takes.
FILTERS: dict[str, tuple[Callable[..., object], int, int]] = {
    "default": (lambda value, fallback: value, 1, 1),  # the template applies these two itself
    "typed": (lambda value: value, 0, 0),
    "string": (text_of, 0, 0),
    "int": (_int, 0, 0),
    "lower": (lambda value: text_of(value).lower(), 0, 0),
    "upper": (lambda value: text_of(value).upper(), 0, 0),
    "trim": (lambda value: text_of(value).strip(), 0, 0),
    "replace": (_replace, 2, 3),
    "indent": (_indent, 0, 1),
    "split": (_split, 1, 1),
    "join": (_join, 0, 1),
    "concat": (_concat, 1, _ANY),
    "first": (_end(0), 0, 0),
    "last": (_end(-1), 0, 0),
    "length": (_length, 0, 0),
    "to_json": (_to_json, 0, 0),
    "to_yaml": (lambda value: dump(value.plain()).removesuffix("\n"), 0, 0),
    "b64encode": (_b64encode, 0, 0),
    "sha256": (_sha256, 0, 0),
}
