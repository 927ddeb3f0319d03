"""Where each piece of a YAML file starts and ends, with aliases left as they were typed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from gitopsmith.errors import error
from gitopsmith.places import File, Place
from gitopsmith.yaml.tags import UNSET, parsable


@dataclass
class Span:
    """Offsets into the text. A span starts at its anchor or tag, and ends before any comment."""

    kind: Literal["scalar", "alias", "map", "list"]
    start: int
    end: int
    anchor: str = ""
    style: str = ""  # a scalar's quote, | or >; `flow` for a collection in brackets
    text: str = ""
    column: int = 0
    children: list[Span] = field(default_factory=list)  # a map's keys and values take turns

    @property
    def entries(self) -> list[tuple[Span, Span]]:
        return list(zip(self.children[::2], self.children[1::2], strict=True))

    @property
    def is_block_scalar(self) -> bool:
        return self.style in ("|", ">")

    @property
    def last(self) -> Span:
        """The scalar, alias or bracket that it ends with."""
        return self.children[-1].last if self.children and not self.style else self


def locate(file: File) -> Span:
    """The file's document, which has been read without errors before."""
    # Unlike Go's parsers, ruamel.yaml takes no tab between tokens.
    text = re.sub(r"(?<=\S)[ \t]+", lambda blanks: " " * len(blanks[0]), parsable(file.text))
    try:
        stream = iter(list(YAML(typ="safe", pure=True).parse(text)))
    except YAMLError:
        help = "make the change by hand, and run gitopsmith generate"
        raise error("this file's YAML is too unusual to edit", Place(file), help) from None
    first = next(event for event in stream if isinstance(event, events.CollectionStartEvent))
    return _span(first, stream, text)


def _span(event: events.NodeEvent, stream: Iterator[events.NodeEvent], text: str) -> Span:
    start, end = event.start_mark.index, event.end_mark.index
    span = Span("alias", start, end, event.anchor or "", column=event.start_mark.column)
    if isinstance(event, events.ScalarEvent):
        span.kind, span.style, span.text = "scalar", event.style or "", event.value
        if event.tag and not span.text and not span.style:
            span.end = start + len(UNSET)  # whatever `parsable` has made of it
        # The blank lines after a block scalar are not its own, unless it keeps them.
        if span.is_block_scalar:
            kept = span.text.endswith("\n\n")
            own = re.sub(r"\r?\n *\Z" if kept else r"(\r?\n *)+\Z", "", text[start:end])
            span.end = start + len(own)
    elif isinstance(event, events.CollectionStartEvent):
        span.kind = "map" if isinstance(event, events.MappingStartEvent) else "list"
        span.style = "flow" if event.flow_style else ""
        while not isinstance(child := next(stream), events.CollectionEndEvent):
            span.children.append(_span(child, stream, text))
        for key, value in span.entries if span.kind == "map" else ():
            if value.start == value.end:
                at = after_colon(key, text)  # in brackets, that colon needs its space
                value.start = value.end = at + (bool(span.style) and text.startswith(" ", at))
        span.end = child.end_mark.index if event.flow_style else span.children[-1].end
    return span


def after_colon(key: Span, text: str) -> int:
    colon = re.compile(r"\s*:").match(text, key.end)
    return colon.end() if colon else key.end
