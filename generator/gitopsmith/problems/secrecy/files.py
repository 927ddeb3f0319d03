"""The secrets in a file's text, and a line or a message that quotes it without them."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache

import yaml

from gitopsmith.base.place import LINE_BREAK, File, Place
from gitopsmith.base.yaml.read import Node, YamlError, compose
from gitopsmith.base.yaml.scalars import meaning, spell
from gitopsmith.base.yaml.tags import TAGS, parsable
from gitopsmith.problems.secrecy.lines import Span
from gitopsmith.problems.secrecy.signs import is_random
from gitopsmith.problems.secrecy.text import HIDDEN, hide, joined, random_spans, replaced, spans_in
from gitopsmith.problems.secrecy.trees import Finder, named_children

LONE_REFERENCE = re.compile(r"""<<[^<>"']*>>""")  # it holds no text that could be a secret


@lru_cache(maxsize=64)
def spans_in_file(file: File) -> list[Span]:
    """Where a file's secrets stand, in order. Comments and the like are judged as plain text."""
    guessed = joined([*spans_in(file.text), *random_spans(file.text)])
    duplicates: list[YamlError] = []
    try:
        documents = compose(file.text.encode(), file.name, duplicates.append, TAGS)
    except YamlError:
        return guessed
    for document in documents:  # these nodes have a File of their own
        document.file.passwords = file.passwords
    scalars = list(_scalars([root for root in documents if isinstance(root.data, dict | list)]))
    finder = Finder()
    holders = [(node, secrets) for node, name in scalars if (secrets := finder.secrets(node, name))]
    if not holders and not guessed:
        return []
    extents = _extents(file)
    spans = []
    for node, secrets in holders:
        if not LONE_REFERENCE.fullmatch(node.text):
            spans += _as_typed(secrets, file.text, extents[node.line, node.column])
    judged = joined(extents[node.line, node.column] for node, _ in scalars)
    for start, end in guessed:
        is_parsed = _overlapping(judged, start, end) or file.text[start] == "*"  # an alias
        if not is_parsed or duplicates:  # the parser drops a repeated key's first value
            spans.append((start, end))
    return joined(spans)


def spans_in_scalar(scalar: Node) -> list[Span]:
    """Where the secrets of one scalar stand in its file. If none can be told apart, all of it."""
    start, end = _extents(scalar.file)[scalar.line, scalar.column]
    typed = scalar.file.text[start:end].rstrip()
    end = start + len(typed)
    if anchor := re.match(r"&\S+\s+", typed):  # an alias needs it
        start += anchor.end()
    spans = _overlapping(spans_in_file(scalar.file), start, end)
    return [(max(first, start), min(last, end)) for first, last in spans] or [(start, end)]


def hidden_line(place: Place) -> tuple[str, int, int]:
    """The line of a place without its secrets, and where the place starts and ends in that."""
    line, spans = _line_and_spans(place)

    def moved(position: int) -> int:
        before = [(start, min(end, position)) for start, end in spans if start < position]
        return len(replaced(line[:position].ljust(position), before))

    first, last = place.column - 1, place.column - 1 + place.length
    for start, _ in _overlapping(spans, first, first + 1):
        first = start
    return replaced(line, spans), moved(first), moved(last)


def hidden_message(message: str, place: Place | None) -> str:
    """A message without the secret at its place, also as a number, an alias or a tag."""
    if not place or not 0 < place.line <= len(place.file.lines):
        return hide(message)
    line, spans = _line_and_spans(place)
    for start, end in _overlapping(spans, place.column - 1, place.column - 1 + place.length):
        secret = line[start:end].strip("\"'")
        words = secret, secret.lstrip("*!").partition(" ")[0], spell(meaning(secret))
        for word in filter(None, words):
            message = re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", HIDDEN, message)
    nearby = (line[start:end] for start, end in spans)
    return hide(message, frozenset(filter(is_random, nearby)))


def _line_and_spans(place: Place) -> tuple[str, list[Span]]:
    line = place.file.lines[place.line - 1]
    offset = _line_starts(place.file)[place.line - 1]
    indent = len(line) - len(line.lstrip())
    spans = _overlapping(spans_in_file(place.file), offset + indent, offset + len(line))
    on_line = ((start - offset, end - offset) for start, end in spans)
    return line, [(max(start, indent), min(end, len(line))) for start, end in on_line]


def _overlapping(spans: list[Span], start: int, end: int) -> list[Span]:
    first = bisect_left(spans, start + 1, key=lambda span: span[1])
    return spans[first : bisect_left(spans, end, key=lambda span: span[0])]


@lru_cache(maxsize=64)
def _line_starts(file: File) -> list[int]:
    first = 1 if file.text.startswith("\ufeff") else 0  # which the parser does not count
    return [first, *(match.end() for match in re.finditer(LINE_BREAK, file.text))]


def _scalars(documents: list[Node]) -> Iterator[tuple[Node, str]]:
    """Each scalar, once with every name that it has: an alias may give it another."""
    pending = [(document, "") for document in documents]
    seen = set(pending)
    while pending:
        node, name = pending.pop()
        if node.data is not None and not isinstance(node.data, dict | list):
            yield node, name
        children = set(named_children(node, name).values()) - seen
        pending += children
        seen |= children


@lru_cache(maxsize=64)
def _extents(file: File) -> dict[tuple[int, int], Span]:
    """The span of each scalar, by its line and column. A node does not know where it ends."""
    starts = _line_starts(file)
    extents = {}
    for event in yaml.parse(parsable(file.text), yaml.CSafeLoader):
        start, end = event.start_mark, event.end_mark
        if isinstance(event, yaml.ScalarEvent) and start and end:
            span = starts[start.line] + start.column, starts[end.line] + end.column
            extents[start.line + 1, start.column + 1] = span
    return extents


def _as_typed(secrets: frozenset[str], text: str, extent: Span) -> list[Span]:
    """Where a scalar's secrets stand. If escapes or line breaks disguise one, all of it does."""
    start, end = extent
    typed = text[start:end].rstrip()
    if not all(secret and secret in typed for secret in secrets):
        return [(start, start + len(typed))]
    copies = (copy for secret in secrets for copy in re.finditer(re.escape(secret), typed))
    return [(start + copy.start(), start + copy.end()) for copy in copies]
