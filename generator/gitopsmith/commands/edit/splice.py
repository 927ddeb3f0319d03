"""Change values in a YAML file, and leave every other character as it is."""

import re
from collections.abc import Mapping

from gitopsmith.base.place import File
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import REPLACE, TAGS
from gitopsmith.base.yaml.write import dump
from gitopsmith.commands.edit.fragments import (
    Fragment,
    SpecText,
    Tagged,
    as_spec_text,
    block,
    fits_a_line,
    fragment,
    inline,
    is_lone_reference,
    spell_key,
    spell_text,
)
from gitopsmith.commands.edit.patch import (
    ABSENT,
    ByName,
    Copied,
    Patch,
    by_position,
    check_takes,
    patched,
)
from gitopsmith.commands.edit.spans import NodeSpan, after_colon, locate
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import Problems
from gitopsmith.spec.references import has_reference


def splice(content: bytes, name: str, patch: Patch) -> bytes:
    root = read_document(content, name, Problems(), TAGS)
    return _Splicer(File(name, content.decode())).apply(root, patch).encode()


def rewrite(content: bytes, name: str, texts: Mapping[Node, str]) -> bytes:
    """Give some scalars new texts where they stand: keys too, and in any of a file's documents.

    A text is written as it is, with its references.
    """
    text = content.decode()
    wanted = {(node.line - 1, node.column - 1): new for node, new in texts.items()}
    spans = [each for document in locate(File(name, text)) for each in document.scalars()]
    for span in reversed(spans):
        if (new := wanted.get((span.line, span.column))) is None:
            continue
        if span.is_block_scalar and len(new.split()) == len(span.text.split()):
            piece = _with_words(text[span.start : span.end], new.split())
        else:
            is_bare = not span.style and has_reference(new)  # as it was, so it keeps its type
            piece = _anchor(span) + (new if is_bare else spell_text(new, span.style))
        text = text[: span.start] + piece + text[span.end :]
    return text.encode()


def _with_words(block_scalar: str, words: list[str]) -> str:
    """A block scalar as it was typed, with its lines as they are and other words in them."""
    header, line_break, body = block_scalar.partition("\n")
    new_words = iter(words)
    return header + line_break + re.sub(r"\S+", lambda _: next(new_words), body)


class _Splicer:
    """Walks a file's spans beside its nodes, which know what aliases and merge keys stand for."""

    def __init__(self, file: File) -> None:
        self._text, self._root = file.text, locate(file)[0]
        self._newline = "\r\n" if "\r\n" in file.text else "\n"
        self._cuts: list[tuple[int, int, str]] = []
        steps = (
            value.children[0].column - key.column
            for key, value in self._root.entries
            if value.kind == "map" and not value.style
        )
        self._step = next(steps, 2)

    def apply(self, root: Node, patch: Patch) -> str:
        self._map(self._root, root, patch)
        pieces, at = [], 0
        for start, end, text in sorted(self._cuts, key=lambda cut: cut[:2]):
            pieces += [self._text[at:start], text.replace("\n", self._newline)]
            at = max(at, end)
        return "".join(pieces) + self._text[at:]

    def _change(
        self, key: NodeSpan | None, span: NodeSpan, node: Node, new: object, in_flow: bool
    ) -> None:
        """`key` is None for an item of a list."""
        in_brackets = in_flow or key is None
        if not isinstance(new, Patch):
            self._change_whole(key, span, node, new, in_flow)
            return
        if isinstance(new, ByName) and span.kind == "list" and span.children:
            new, added = by_position(node, new)
            self._add_items(span, added)
        elif isinstance(new, ByName | Copied):
            self._replace(key, span, fragment(patched(node, new), in_brackets), in_flow)
            return
        if new:
            self._change_inside(key, span, node, new, in_flow)

    def _change_whole(
        self, key: NodeSpan | None, span: NodeSpan, node: Node, new: object, in_flow: bool
    ) -> None:
        if node.tag == REPLACE and isinstance(new, dict):
            new = Tagged(REPLACE, new)
        if isinstance(new, SpecText) and is_lone_reference(new):
            self._replace(key, span, fragment(new, in_flow), in_flow)
        elif isinstance(new, str) and span.kind == "scalar" and not node.tag:
            self._retext(key, span, node, as_spec_text(new), in_flow)
        elif node.tag or type(new) is not type(node.data) or new != node.data:
            in_brackets = in_flow or key is None or bool(span.style)
            self._replace(key, span, fragment(new, in_brackets), in_flow)

    def _change_inside(
        self, key: NodeSpan | None, span: NodeSpan, node: Node, new: Patch, in_flow: bool
    ) -> None:
        in_brackets = in_flow or key is None
        check_takes(node, new)
        if span.kind == "list" and list(new.values()).count(ABSENT) < len(span.children):
            self._list(span, node, new)
        elif span.kind == "map" and node.data and _keeps_a_key(node, new):
            self._map(span, node, new)
        elif span.kind == "alias" and node.keys and not node.tag and ABSENT not in new.values():
            own = _inherited(node, new, in_brackets)
            self._replace(key, span, {"<<": f"*{span.anchor}", **own}, in_flow)
        else:
            self._replace(key, span, fragment(patched(node, new), in_brackets), in_flow)

    def _list(self, span: NodeSpan, node: Node, patch: Patch) -> None:
        gone = [int(index) for index, item in patch.items() if item is ABSENT]
        entries = [(item if span.style else self._dash(item), item) for item in span.children]
        for index, item in patch.items():
            if (at := int(index)) in gone:
                self._remove(span, entries, at, gone, is_growing=False)
            else:
                self._change(None, span.children[at], node.data[at], item, bool(span.style))

    def _dash(self, item: NodeSpan) -> NodeSpan:
        at = self._text.rindex("-", 0, item.start)
        return NodeSpan("scalar", at, at + 1, column=at - self._text.rfind("\n", 0, at) - 1)

    def _map(self, span: NodeSpan, node: Node, patch: Patch) -> None:
        in_flow, rest, gone = bool(span.style), Patch(patch), []
        for index, (key, value) in enumerate(span.entries):
            if key.text not in rest or (key.text == "<<" and not key.style):
                continue
            if (new := rest.pop(key.text)) is ABSENT:
                gone.append(index)
            else:
                self._change(key, value, node.data[key.text], new, in_flow)
        added = _inherited(node, rest, in_flow)
        for index in gone:
            self._remove(span, span.entries, index, gone, is_growing=bool(added))
        if added:
            self._append(span, added, follows=len(gone) < len(span.entries))

    def _retext(
        self, key: NodeSpan | None, span: NodeSpan, node: Node, text: str, in_flow: bool
    ) -> None:
        if text == (node.data if node.bare else node.text):
            return
        header, *lines = dump([text]).removeprefix("- ").removesuffix("\n").split("\n")
        old = re.search(r"\n( +)\S", self._text[span.start : span.end])
        if span.is_block_scalar and lines and old and span.end < len(self._text):
            body = "".join(f"\n{line and old[1] + line[2:]}" for line in lines)
            self._cut(span.start, span.end, _anchor(span) + header + self._remark(span) + body)
        else:
            self._replace(key, span, spell_text(text, span.style), in_flow)

    def _replace(
        self, key: NodeSpan | None, span: NodeSpan, piece: Fragment, in_flow: bool
    ) -> None:
        was_in_brackets = span.style == "flow" and span.children
        is_inline = in_flow or key is None or was_in_brackets or fits_a_line(piece)
        head = _anchor(span) + (inline(piece) if is_inline else "")
        is_one_piece = span.start < span.end and (span.style or span.last is span)
        if key is None or (is_inline and is_one_piece):
            self._cut(span.start, span.end, head + self._remark(span))
            return
        comment = self._match(r"([ \t]+#[^\r\n]*)?", after_colon(key, self._text))
        kept = comment[0] if comment.end() <= span.start else self._remark(span)
        self._cut(key.end, span.end, f": {head}".rstrip() + kept)
        if not is_inline:
            self._add_lines(self._line_end(span.end), key.column + self._step, piece)

    def _append(self, span: NodeSpan, entries: dict[str, Fragment], follows: bool) -> None:
        if span.style:
            at = span.children[-1].end if span.children else span.end - 1
            self._cut(at, at, (", " if follows else "") + inline(entries)[1:-1])
            return
        key, last = span.entries[-1][0], span.last
        if last.is_block_scalar and last.end == len(self._text):
            # A line after it would add a line break to its text.
            lead = "".join(f"{line}\n{' ' * key.column}" for line in block(entries, self._step))
            self._cut(key.start, key.start, lead)
            return
        end = self._entry_end(key, span.end)
        previous = span.entries[-2][1].end if len(span.entries) > 1 else key.start
        is_spaced = re.search(r"\n[ \t\r]*\n", self._text[previous : key.start])
        if is_spaced and not last.is_block_scalar and not all(map(fits_a_line, entries.values())):
            self._cut(end, end, "\n")
        self._add_lines(end, key.column, entries)

    def _add_items(self, span: NodeSpan, items: list[object]) -> None:
        last = span.children[-1]
        if span.style:
            self._cut(last.end, last.end, "".join(f", {inline(fragment(x, True))}" for x in items))
            return
        column, end = self._dash(last).column, self._line_end(last.end)
        for item in items:  # each in the style of the last one
            piece = inline(fragment(item, True)) if last.style == "flow" else fragment(item)
            lines = [f"- {piece}"] if isinstance(piece, str) else block([piece], self._step)
            self._cut(end, end, "".join(f"\n{' ' * column}{line}" for line in lines))

    def _remove(
        self,
        span: NodeSpan,
        entries: list[tuple[NodeSpan, NodeSpan]],
        index: int,
        gone: list[int],
        is_growing: bool,
    ) -> None:
        """An entry of a list is an item with its dash."""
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

    def _add_lines(self, at: int, column: int, piece: Fragment) -> None:
        self._cut(at, at, "".join(f"\n{' ' * column}{line}" for line in block(piece, self._step)))

    def _cut(self, start: int, end: int, text: str) -> None:
        self._cuts.append((start, end, text))

    def _entry_end(self, key: NodeSpan, value_end: int) -> int:
        """Comments that are indented deeper than a key belong to its entry."""
        deeper = rf"((\r?\n)+ {{{key.column + 1},}}#[^\r\n]*)*"
        return self._match(deeper, self._line_end(value_end)).end()

    def _match(self, pattern: str, at: int) -> re.Match[str]:
        found = re.compile(pattern).match(self._text, at)
        assert found, "each of these patterns matches empty text too"
        return found

    def _line_end(self, at: int) -> int:
        return self._match(r"[^\r\n]*", at).end()

    def _remark(self, span: NodeSpan) -> str:
        """The comment on a block scalar's first line, which lies inside its span."""
        found = re.search(r"[ \t]+#.*", self._text[span.start : self._line_end(span.start)])
        return found[0] if found and span.is_block_scalar else ""


def _keeps_a_key(node: Node, patch: Patch) -> bool:
    return any(item is not ABSENT for item in (node.data | patch).values())


def _anchor(span: NodeSpan) -> str:
    return f"&{span.anchor} " if span.anchor and span.kind != "alias" else ""


def _inherited(node: Node, patch: Patch, in_flow: bool) -> dict[str, Fragment]:
    """Entries for a map to have of its own. Merge keys are shallow, so each is written whole."""
    return {
        spell_key(node.keys.get(key, key), in_flow): (
            fragment(patched(node.data.get(key), new), in_flow)
        )
        for key, new in patch.items()
        if new is not ABSENT
    }
