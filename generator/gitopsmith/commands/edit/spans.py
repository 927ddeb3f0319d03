"""Where each piece of a YAML file starts and ends, with aliases left as they were typed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

from gitopsmith.base.place import File
from gitopsmith.base.yaml.tags import UNSET, parsable


@dataclass
class NodeSpan:
    """Offsets into the text. A span starts at its anchor or tag, and ends before any comment."""

    kind: Literal["scalar", "alias", "map", "list"]
    start: int
    end: int
    anchor: str = ""
    style: str = ""  # a scalar's quote, | or >; `flow` for a collection in brackets
    text: str = ""
    line: int = 0  # these two count from 0
    column: int = 0
    children: list[NodeSpan] = field(default_factory=list)  # a map's keys and values take turns

    @property
    def entries(self) -> list[tuple[NodeSpan, NodeSpan]]:
        return list(zip(self.children[::2], self.children[1::2], strict=True))

    @property
    def is_block_scalar(self) -> bool:
        return self.style in ("|", ">")

    @property
    def last(self) -> NodeSpan:
        """The scalar, alias or bracket that it ends with."""
        return self.children[-1].last if self.children and not self.style else self

    def scalars(self) -> Iterator[NodeSpan]:
        if self.kind == "scalar":
            yield self
        for child in self.children:
            yield from child.scalars()


def locate(file: File) -> list[NodeSpan]:
    """The file's documents, which have been read without errors before."""
    text = parsable(file.text)
    events = yaml.parse(text, yaml.CSafeLoader)
    reader = _Reader(text, events)
    return [reader.span(each) for each in events if isinstance(each, yaml.CollectionStartEvent)]


class _Reader:
    def __init__(self, text: str, events: Iterator[yaml.Event]) -> None:
        self._text, self._events = text, events
        self._shift = 1 if text.startswith("\ufeff") else 0  # the parser does not count it

    def span(self, event: Any) -> NodeSpan:
        first, end = event.start_mark, event.end_mark.index + self._shift
        span = NodeSpan("alias", first.index + self._shift, end, event.anchor or "")
        span.line, span.column = first.line, first.column
        if isinstance(event, yaml.ScalarEvent):
            self._scalar(span, event)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._collection(span, event)
        return span

    def _scalar(self, span: NodeSpan, event: yaml.ScalarEvent) -> None:
        span.kind, span.style, span.text = "scalar", event.style or "", event.value
        if event.tag and not span.text and not span.style:
            span.end = span.start + len(UNSET)  # whatever `parsable` has made of it
        # The blank lines after a block scalar are not its own, unless it keeps them.
        if span.is_block_scalar:
            blank = r"\r?\n *\Z" if span.text.endswith("\n\n") else r"(\r?\n *)+\Z"
            span.end = span.start + len(re.sub(blank, "", self._text[span.start : span.end]))

    def _collection(self, span: NodeSpan, event: yaml.CollectionStartEvent) -> None:
        span.kind = "map" if isinstance(event, yaml.MappingStartEvent) else "list"
        span.style = "flow" if event.flow_style else ""
        while not isinstance(child := next(self._events), yaml.CollectionEndEvent):
            span.children.append(self.span(child))
        assert child.end_mark
        for key, value in span.entries if span.kind == "map" else ():
            if value.start == value.end:
                at = after_colon(key, self._text)  # in brackets, that colon needs its space
                value.start = value.end = at + (bool(span.style) and self._text.startswith(" ", at))
        span.end = child.end_mark.index + self._shift if span.style else span.children[-1].end


def after_colon(key: NodeSpan, text: str) -> int:
    colon = re.compile(r"\s*:").match(text, key.end)
    return colon.end() if colon else key.end
