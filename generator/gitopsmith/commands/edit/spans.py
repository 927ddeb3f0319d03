"""Where each node of a YAML file starts and ends, with aliases left as they were typed."""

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
    line: int = 0  # line and column count from 0
    column: int = 0
    anchor: str = ""
    style: str = ""  # a scalar's quote, | or >; `flow` for a collection in brackets
    text: str = ""
    children: list[NodeSpan] = field(default_factory=list)  # a map's keys and values take turns

    @property
    def entries(self) -> list[tuple[NodeSpan, NodeSpan]]:
        return list(zip(self.children[::2], self.children[1::2], strict=True))

    @property
    def is_block_scalar(self) -> bool:
        return self.style in ("|", ">")

    @property
    def last(self) -> NodeSpan:
        """The scalar, alias or collection in brackets that this span ends with."""
        return self.children[-1].last if self.children and not self.style else self

    def scalars(self) -> Iterator[NodeSpan]:
        if self.kind == "scalar":
            yield self
        for child in self.children:
            yield from child.scalars()


def document_spans(file: File) -> list[NodeSpan]:
    """The span of each document of a file, which has been read without errors before."""
    text = parsable(file.text)
    events = yaml.parse(text, yaml.CSafeLoader)
    starts = (event for event in events if isinstance(event, yaml.CollectionStartEvent))
    return [_read_span(start, events, text) for start in starts]


def scalar_spans(file: File) -> list[NodeSpan]:
    return [span for document in document_spans(file) for span in document.scalars()]


def after_colon(key: NodeSpan, text: str) -> int:
    """The offset after the colon that follows a key, or the key's end if it has no colon."""
    colon = re.compile(r"\s*:").match(text, key.end)
    return colon.end() if colon else key.end


def _read_span(event: Any, events: Iterator[Any], text: str) -> NodeSpan:
    """The span of the node that starts with `event`. Its children are taken from `events`."""
    shift = 1 if text.startswith("\ufeff") else 0  # the parser does not count a byte order mark
    start, end = event.start_mark, event.end_mark
    span = NodeSpan("alias", start.index + shift, end.index + shift, start.line, start.column)
    span.anchor = event.anchor or ""
    if isinstance(event, yaml.ScalarEvent):
        _complete_scalar(span, event, text)
    elif isinstance(event, yaml.CollectionStartEvent):
        span.kind = "map" if isinstance(event, yaml.MappingStartEvent) else "list"
        span.style = "flow" if event.flow_style else ""
        while not isinstance(inner := next(events), yaml.CollectionEndEvent):
            span.children.append(_read_span(inner, events, text))
        assert inner.end_mark
        if span.kind == "map":
            _put_empty_values_after_colons(span, text)
        span.end = inner.end_mark.index + shift if span.style else span.children[-1].end
    return span


def _complete_scalar(span: NodeSpan, event: yaml.ScalarEvent, text: str) -> None:
    span.kind = "scalar"
    span.style = event.style or ""
    span.text = event.value
    if event.tag and not span.text and not span.style:
        span.end = span.start + len(UNSET)  # whatever `parsable` has made of it
    # The blank lines after a block scalar are not its own, unless it keeps them.
    if span.is_block_scalar:
        blank = r"\r?\n *\Z" if span.text.endswith("\n\n") else r"(\r?\n *)+\Z"
        span.end = span.start + len(re.sub(blank, "", text[span.start : span.end]))


def _put_empty_values_after_colons(span: NodeSpan, text: str) -> None:
    for key, value in span.entries:
        if value.start == value.end:
            offset = after_colon(key, text)
            if span.style and text.startswith(" ", offset):
                offset += 1  # in brackets, the colon needs its space
            value.start = value.end = offset
