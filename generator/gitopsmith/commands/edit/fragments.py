"""The YAML that an edit puts in: maps and lists around scalars that are spelt out already."""

import re
from typing import NamedTuple, TypeAlias

from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.write import double_quoted, flow, quoted
from gitopsmith.spec.references import has_reference, literal

Fragment: TypeAlias = "str | list[Fragment] | dict[str, Fragment]"

EMPTY = object()  # nothing after the key

_FLOW_SYNTAX = re.compile(r"[][{},?]")  # what bare text cannot hold inside brackets
_VERSION = re.compile(r"[0-9]+\.[0-9]+\.[0-9][\w.+-]*", re.ASCII)


class SpecText(str):
    """Text whose references are meant. All other text is written so that it stays text."""


class QuotedSpecText(SpecText):
    """Text with references that is written in quotes, so that even a lone one gives text."""


class Tagged(NamedTuple):
    tag: str
    data: object


def as_spec_text(text: str) -> str:
    return text if isinstance(text, SpecText) else literal(text)


def spell_text(text: str, style: str = "") -> str:
    """The text as a YAML scalar on one line, in the quotes of `style` if those can hold it."""
    if style == "'" and text.isprintable():
        return "'" + text.replace("'", "''") + "'"
    if style == '"':
        return double_quoted(text)
    return text if _VERSION.fullmatch(text) else quoted(text)


def to_fragment(data: object, in_flow: bool = False) -> Fragment:
    """The data with each scalar spelt as YAML. Nodes stay as they were typed, references and all."""
    if data is EMPTY:
        return ""
    if isinstance(data, Tagged):
        return f"{data.tag} {inline(to_fragment(data.data, in_flow=True))}"
    if isinstance(data, Node) and data.tag:
        return f"{data.tag} {'' if data.data is None else inline(_as_typed(data, in_flow=True))}"
    if isinstance(data, Node):
        return _as_typed(data, in_flow)
    if isinstance(data, dict):
        return map_fragment(data, in_flow)
    if isinstance(data, list):
        return [to_fragment(item, in_flow) for item in data]
    if isinstance(data, QuotedSpecText):
        return double_quoted(data)
    if isinstance(data, SpecText) and is_lone_reference(data):
        is_plain = not in_flow or not _FLOW_SYNTAX.search(data)
        return data if is_plain and not re.search(": | #", data) else _quoted_reference(data)
    return spell_text(as_spec_text(data)) if isinstance(data, str) else flow(data)


def map_fragment(data: dict[str | Node, object], in_flow: bool) -> dict[str, Fragment]:
    return {str(to_fragment(key, in_flow)): to_fragment(data[key], in_flow) for key in data}


def _as_typed(node: Node, in_flow: bool) -> Fragment:
    if isinstance(node.data, dict):
        return to_fragment({node.keys[key]: item for key, item in node.data.items()}, in_flow)
    if isinstance(node.data, list):
        return to_fragment(node.data, in_flow)
    if not node.bare or "\n" in node.text:
        return double_quoted(node.text)
    if not in_flow or not _FLOW_SYNTAX.search(node.text):
        return node.text or "null"
    return (
        _quoted_reference(node.text) if is_lone_reference(node.text) else double_quoted(node.text)
    )


def is_lone_reference(text: str) -> bool:
    return has_reference(text) and bool(re.fullmatch(r"<<((?!>>).)*>>", text))


def _quoted_reference(reference: str) -> str:
    """A lone reference in quotes. The filter `typed` keeps the quotes from making it text."""
    return double_quoted(f"{reference[:-2]}| typed >>")


def inline(fragment: Fragment) -> str:
    """The fragment on one line, with brackets around its maps and lists."""
    if isinstance(fragment, dict):
        return "{" + ", ".join(f"{key}: {inline(item)}" for key, item in fragment.items()) + "}"
    return "[" + ", ".join(map(inline, fragment)) + "]" if isinstance(fragment, list) else fragment


def fits_a_line(fragment: Fragment) -> bool:
    """Whether a fragment is a scalar, an empty map, or a list of single words."""
    if isinstance(fragment, list):
        return all(isinstance(item, str) and re.fullmatch(r'[\w."/-]+', item) for item in fragment)
    return isinstance(fragment, str) or not fragment


def block_lines(fragment: Fragment, step: int) -> list[str]:
    """Lines in block style, nested by `step` spaces."""
    if isinstance(fragment, str) or fits_a_line(fragment):
        return [inline(fragment)]
    lines = []
    if isinstance(fragment, list):
        for item in fragment:
            first, *rest = block_lines(item, step)
            lines += [f"- {first}", *(f"  {line}" for line in rest)]
        return lines
    for key, item in fragment.items():
        if fits_a_line(item):
            lines.append(f"{key}: {inline(item)}".rstrip())
        else:
            lines += [f"{key}:", *(" " * step + line for line in block_lines(item, step))]
    return lines
