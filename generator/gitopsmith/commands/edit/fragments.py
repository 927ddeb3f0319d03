"""The YAML that an edit puts in: maps and lists around scalars that are spelt out already."""

import re
from typing import NamedTuple, TypeAlias

from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.write import double_quoted, flow, quoted
from gitopsmith.spec.references import has_reference, literal

Fragment: TypeAlias = "str | list[Fragment] | dict[str, Fragment]"

EMPTY = object()  # nothing after the key

_VERSION = re.compile(r"[0-9]+\.[0-9]+\.[0-9][\w.+-]*", re.ASCII)


class SpecText(str):
    """Text whose references are meant. All other text is written so that it stays text."""

    __slots__ = ()


class QuotedSpecText(SpecText):
    """It is written in quotes, so that even a lone reference to a number gives text."""

    __slots__ = ()


class Tagged(NamedTuple):
    tag: str
    data: object


def as_spec_text(text: str) -> str:
    return text if isinstance(text, SpecText) else literal(text)


def spell_text(text: str, style: str = "") -> str:
    """On one line, and in the given quotes if they can hold it."""
    if style == "'" and text.isprintable():
        return "'" + text.replace("'", "''") + "'"
    if style == '"':
        return double_quoted(text)
    return text if _VERSION.fullmatch(text) else quoted(text)


def fragment(data: object, in_flow: bool = False) -> Fragment:
    """Plain data. Nodes in it are copied as they were typed, references and all."""
    if data is EMPTY:
        return ""
    if isinstance(data, Tagged):
        return f"{data.tag} {inline(fragment(data.data, True))}"
    if isinstance(data, Node) and data.tag:
        return f"{data.tag} {'' if data.data is None else inline(_copy(data, True))}"
    if isinstance(data, Node):
        return _copy(data, in_flow)
    if isinstance(data, dict):
        return {spell_key(key, in_flow): fragment(item, in_flow) for key, item in data.items()}
    if isinstance(data, list):
        return [fragment(item, in_flow) for item in data]
    if isinstance(data, QuotedSpecText):
        return double_quoted(data)
    if isinstance(data, SpecText) and is_lone_reference(data):
        is_plain = not in_flow or not re.search(r"[][{},?]", data)
        return data if is_plain and not re.search(": | #", data) else _typed(data)
    return spell_text(as_spec_text(data)) if isinstance(data, str) else flow(data)


def spell_key(key: str | Node, in_flow: bool) -> str:
    return str(fragment(key, in_flow))


def _copy(node: Node, in_flow: bool) -> Fragment:
    if isinstance(node.data, dict):
        return fragment({node.keys[key]: item for key, item in node.data.items()}, in_flow)
    if isinstance(node.data, list):
        return fragment(node.data, in_flow)
    if not node.bare or "\n" in node.text:
        return double_quoted(node.text)
    if not in_flow or not re.search(r"[][{},?]", node.text):
        return node.text or "null"
    return _typed(node.text) if is_lone_reference(node.text) else double_quoted(node.text)


def is_lone_reference(text: str) -> bool:
    return has_reference(text) and bool(re.fullmatch(r"<<((?!>>).)*>>", text))


def _typed(reference: str) -> str:
    """Quotes alone would turn a lone reference into text."""
    return double_quoted(f"{reference[:-2]}| typed >>")


def inline(piece: Fragment) -> str:
    if isinstance(piece, dict):
        return "{" + ", ".join(f"{key}: {inline(item)}" for key, item in piece.items()) + "}"
    return "[" + ", ".join(map(inline, piece)) + "]" if isinstance(piece, list) else piece


def fits_a_line(piece: Fragment) -> bool:
    if isinstance(piece, list):
        return all(isinstance(item, str) and re.fullmatch(r'[\w."/-]+', item) for item in piece)
    return isinstance(piece, str) or not piece


def block(piece: Fragment, step: int) -> list[str]:
    """Lines in block style, nested by `step` spaces."""
    lines = []
    if isinstance(piece, str) or fits_a_line(piece):
        lines.append(inline(piece))
    elif isinstance(piece, list):
        for item in piece:
            first, *rest = block(item, step)
            lines += [f"- {first}", *(f"  {line}" for line in rest)]
    else:
        for key, item in piece.items():
            if fits_a_line(item):
                lines.append(f"{key}: {inline(item)}".rstrip())
            else:
                lines += [f"{key}:", *(" " * step + line for line in block(item, step))]
    return lines
