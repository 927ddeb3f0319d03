"""Change values in a YAML file, and leave every other character as it is."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

from gitopsmith.base.place import File
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import REPLACE, TAGS, UNSET, parsable
from gitopsmith.base.yaml.write import dump
from gitopsmith.commands.edit import patching
from gitopsmith.commands.edit.patching import ABSENT, Fragment, Patch, inline, to_fragment
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import Problems
from gitopsmith.spec.references import has_reference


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
    key: NodeSpan | None = None  # of a map's value
    in_flow: bool = False  # the map or list around it is in brackets

    @property
    def needs_one_line(self) -> bool:
        return self.in_flow or self.key is None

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


def splice(content: bytes, name: str, patch: Patch) -> bytes:
    root = read_document(content, name, Problems(), TAGS)
    return _Splicer(File(name, content.decode())).apply(root, patch).encode()


def rewrite(content: bytes, name: str, texts: Mapping[Node, str]) -> bytes:
    """A file's content with new texts for some scalars: keys too, and in any of its documents.

    A text is written as it is, with its references.
    """
    text = content.decode()
    wanted = {(node.line - 1, node.column - 1): new for node, new in texts.items()}
    for span in reversed(scalars_in(document_spans(File(name, text)))):
        if (new := wanted.get((span.line, span.column))) is None:
            continue
        if span.is_block_scalar and len(new.split()) == len(span.text.split()):
            spelt = _with_words(text[span.start : span.end], new.split())
        else:
            is_bare = not span.style and has_reference(new)  # as it was, so it keeps its type
            spelt = _anchor(span) + (new if is_bare else patching.spell_text(new, span.style))
        text = text[: span.start] + spelt + text[span.end :]
    return text.encode()


def _with_words(block_scalar: str, words: list[str]) -> str:
    """A block scalar as it was typed, with its lines as they are and other words in them."""
    header, line_break, body = block_scalar.partition("\n")
    new_words = iter(words)
    return header + line_break + re.sub(r"\S+", lambda _: next(new_words), body)


class _Splicer:
    """Walks a file's spans beside its nodes, which know what aliases and merge keys stand for."""

    def __init__(self, file: File) -> None:
        self._text = file.text
        self._root = document_spans(file)[0]
        self._newline = "\r\n" if "\r\n" in file.text else "\n"
        self._cuts: list[tuple[int, int, str]] = []  # from, to, and the text that goes there
        indents = (
            value.children[0].column - key.column
            for key, value in self._root.entries
            if value.kind == "map" and not value.style
        )
        self._indent = next(indents, 2)

    def apply(self, root: Node, patch: Patch) -> str:
        self._patch_map(self._root, root, patch)
        result = []
        copied_up_to = 0
        for start, end, text in sorted(self._cuts, key=lambda cut: cut[:2]):
            result += [self._text[copied_up_to:start], text.replace("\n", self._newline)]
            copied_up_to = max(copied_up_to, end)
        return "".join(result) + self._text[copied_up_to:]

    def _change(self, span: NodeSpan, node: Node, new: object) -> None:
        """Change one value. `new` is a patch for its inside, or the data that replaces it."""
        if not isinstance(new, Patch):
            self._change_whole(span, node, new)
        elif isinstance(new, patching.ByName) and span.kind == "list" and span.children:
            changes, added = patching.by_position(node, new)
            self._add_items(span, added)
            self._change(span, node, changes)
        elif isinstance(new, patching.ByName | patching.Copied):
            self._replace(span, to_fragment(patching.patched(node, new), span.needs_one_line))
        elif new:
            self._change_inside(span, node, new)

    def _change_whole(self, span: NodeSpan, node: Node, new: object) -> None:
        if node.tag == REPLACE and isinstance(new, dict):
            new = patching.Tagged(REPLACE, new)
        if isinstance(new, patching.SpecText) and patching.is_lone_reference(new):
            self._replace(span, to_fragment(new, span.in_flow))
        elif isinstance(new, str) and span.kind == "scalar" and not node.tag:
            self._change_text(span, node, patching.as_spec_text(new))
        elif node.tag or type(new) is not type(node.data) or new != node.data:
            self._replace(span, to_fragment(new, span.needs_one_line or bool(span.style)))

    def _change_inside(self, span: NodeSpan, node: Node, patch: Patch) -> None:
        """Edit a map or list in place, extend an alias by a merge key, or else write it anew."""
        patching.refuse_unless_applicable(node, patch)
        gone = {step for step, new in patch.items() if new is ABSENT}
        if span.kind == "list" and len(gone) < len(span.children):
            self._patch_list(span, node, patch)
        elif span.kind == "map" and node.data and (node.data | patch).keys() - gone:
            self._patch_map(span, node, patch)
        elif span.kind == "alias" and node.keys and not node.tag and not gone:
            entries = _new_entries(node, patch, span.needs_one_line)
            self._replace(span, {"<<": f"*{span.anchor}", **entries})
        else:
            self._replace(span, to_fragment(patching.patched(node, patch), span.needs_one_line))

    def _patch_list(self, span: NodeSpan, node: Node, patch: Patch) -> None:
        gone = [int(step) for step, new in patch.items() if new is ABSENT]
        for step, new in patch.items():
            index = int(step)
            if index in gone:
                self._remove(span, index, gone, is_growing=False)
            else:
                self._change(span.children[index], node.data[index], new)

    def _patch_map(self, span: NodeSpan, node: Node, patch: Patch) -> None:
        pending = Patch(patch)
        gone = []
        for index, (key, value) in enumerate(span.entries):
            is_merge_key = key.text == "<<" and not key.style
            if key.text not in pending or is_merge_key:
                continue
            if (new := pending.pop(key.text)) is ABSENT:
                gone.append(index)
            else:
                self._change(value, node.data[key.text], new)
        added = _new_entries(node, pending, in_flow=bool(span.style))
        for index in gone:
            self._remove(span, index, gone, is_growing=bool(added))
        if added:
            self._add_entries(span, added, follows_others=len(gone) < len(span.entries))

    def _change_text(self, span: NodeSpan, node: Node, text: str) -> None:
        """Give a scalar another text, in the same style if that can hold it."""
        if text == (node.data if node.bare else node.text):
            return
        header, *lines = dump([text]).removeprefix("- ").removesuffix("\n").split("\n")
        old_indent = re.search(r"\n( +)\S", self._text[span.start : span.end])
        if span.is_block_scalar and lines and old_indent and span.end < len(self._text):
            body = "".join(f"\n{line and old_indent[1] + line[2:]}" for line in lines)
            self._cut(span.start, span.end, _anchor(span) + header + self._comment_in(span) + body)
        else:
            self._replace(span, patching.spell_text(text, span.style))

    def _replace(self, span: NodeSpan, new: Fragment) -> None:
        """Put a fragment in a value's place. The anchor and the comment after the key stay."""
        key = span.key
        was_in_brackets = span.style == "flow" and span.children
        is_inline = span.needs_one_line or was_in_brackets or patching.fits_a_line(new)
        head = _anchor(span) + (inline(new) if is_inline else "")
        was_one_token = span.start < span.end and (span.style or span.last is span)
        if key is None or (is_inline and was_one_token):
            self._cut(span.start, span.end, head + self._comment_in(span))
            return
        comment = self._match(r"([ \t]+#[^\r\n]*)?", _after_colon(key, self._text))
        kept = comment[0] if comment.end() <= span.start else self._comment_in(span)
        self._cut(key.end, span.end, f": {head}".rstrip() + kept)
        if not is_inline:
            self._add_lines(self._line_end(span.end), key.column + self._indent, new)

    def _add_entries(self, span: NodeSpan, new: dict[str, Fragment], follows_others: bool) -> None:
        """Add entries at a map's end, after a blank line if its last entry has one before it."""
        if span.style:
            end = span.children[-1].end if span.children else span.end - 1
            self._cut(end, end, (", " if follows_others else "") + inline(new)[1:-1])
            return
        key = span.entries[-1][0]
        if span.last.is_block_scalar and span.last.end == len(self._text):
            # A line after it would add a line break to its text, so the new entries go before it.
            lines = patching.block_lines(new, self._indent)
            lead = "".join(f"{line}\n{' ' * key.column}" for line in lines)
            self._cut(key.start, key.start, lead)
            return
        end = self._entry_end(key, span.end)
        previous_end = span.entries[-2][1].end if len(span.entries) > 1 else key.start
        is_spaced = re.search(r"\n[ \t\r]*\n", self._text[previous_end : key.start])
        is_short = all(map(patching.fits_a_line, new.values()))
        if is_spaced and not span.last.is_block_scalar and not is_short:
            self._cut(end, end, "\n")
        self._add_lines(end, key.column, new)

    def _add_items(self, span: NodeSpan, items: list[object]) -> None:
        """Add items at a list's end, in the style of its last item."""
        last = span.children[-1]
        for item in items:
            in_flow = bool(span.style) or last.style == "flow"
            new = inline(to_fragment(item, in_flow=True)) if in_flow else to_fragment(item)
            if span.style:
                self._cut(last.end, last.end, f", {new}")
            else:
                lines: Fragment = f"- {new}" if isinstance(new, str) else [new]
                self._add_lines(self._line_end(last.end), self._dash(last).column, lines)

    def _remove(self, span: NodeSpan, index: int, gone: list[int], is_growing: bool) -> None:
        """Cut out an entry or an item. All of `gone` go, and a map that `is_growing` gets more."""
        if span.kind == "map":
            entries = span.entries
        else:  # an item's dash stands for its key
            entries = [(item if span.style else self._dash(item), item) for item in span.children]
        key, value = entries[index]
        is_followed = any(later not in gone for later in range(index + 1, len(entries)))
        line_start = self._text.rfind("\n", 0, key.start)
        has_own_lines = line_start >= 0 and self._text[line_start : key.start].isspace()
        if span.style:
            comma = "," if is_followed else ",?"
            ends_line = self._match(rf"({comma}[ \t]*[#\r\n])?", value.end)[0]
            has_own_lines = has_own_lines and bool(ends_line) and (is_followed or not is_growing)
        if has_own_lines:
            self._cut(line_start + 1 - len(self._newline), self._entry_end(key, value.end), "")
        elif is_followed:
            self._cut(key.start, entries[index + 1][0].start, "")
        else:
            self._cut(entries[index - 1][1].end if index else key.start, value.end, "")

    def _add_lines(self, offset: int, column: int, new: Fragment) -> None:
        lines = patching.block_lines(new, self._indent)
        self._cut(offset, offset, "".join(f"\n{' ' * column}{line}" for line in lines))

    def _cut(self, start: int, end: int, text: str) -> None:
        self._cuts.append((start, end, text))

    def _dash(self, item: NodeSpan) -> NodeSpan:
        """The span of the `-` before an item of a list."""
        start = self._text.rindex("-", 0, item.start)
        column = start - self._text.rfind("\n", 0, start) - 1
        return NodeSpan("scalar", start, start + 1, column=column)

    def _entry_end(self, key: NodeSpan, value_end: int) -> int:
        """The offset at which an entry ends. Comments indented deeper than its key belong to it."""
        deeper = rf"((\r?\n)+ {{{key.column + 1},}}#[^\r\n]*)*"
        return self._match(deeper, self._line_end(value_end)).end()

    def _match(self, pattern: str, offset: int) -> re.Match[str]:
        match = re.compile(pattern).match(self._text, offset)
        assert match, "each of these patterns matches empty text too"
        return match

    def _line_end(self, offset: int) -> int:
        return self._match(r"[^\r\n]*", offset).end()

    def _comment_in(self, span: NodeSpan) -> str:
        """The comment on a block scalar's first line, which lies inside its span."""
        comment = re.search(r"[ \t]+#.*", self._text[span.start : self._line_end(span.start)])
        return comment[0] if comment and span.is_block_scalar else ""


def _anchor(span: NodeSpan) -> str:
    return f"&{span.anchor} " if span.anchor and span.kind != "alias" else ""


def _new_entries(node: Node, patch: Patch, in_flow: bool) -> dict[str, Fragment]:
    """The entries to add to a map's text. Merge keys are shallow, so each is written whole."""
    entries = {}
    for key, new in patch.items():
        if new is not ABSENT:
            spelt_key = str(to_fragment(node.keys.get(key, key), in_flow))
            entries[spelt_key] = to_fragment(patching.patched(node.data.get(key), new), in_flow)
    return entries


def document_spans(file: File) -> list[NodeSpan]:
    """The span of each document of a file, which has been read without errors before."""
    text = parsable(file.text)
    events = yaml.parse(text, yaml.CSafeLoader)
    starts = (event for event in events if isinstance(event, yaml.CollectionStartEvent))
    return [_read_span(start, events, text) for start in starts]


def scalars_in(spans: list[NodeSpan]) -> list[NodeSpan]:
    scalars = []
    for span in spans:
        scalars += [span] if span.kind == "scalar" else scalars_in(span.children)
    return scalars


def _after_colon(key: NodeSpan, text: str) -> int:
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
            span.children[-1].in_flow = bool(span.style)
        if span.kind == "map":
            _complete_entries(span, text)
        assert inner.end_mark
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


def _complete_entries(span: NodeSpan, text: str) -> None:
    """Tell each value of a map its key, and put an empty value just after its colon."""
    for key, value in span.entries:
        value.key = key
        if value.start == value.end:
            offset = _after_colon(key, text)
            if span.style and text.startswith(" ", offset):
                offset += 1  # in brackets, the colon needs its space
            value.start = value.end = offset
