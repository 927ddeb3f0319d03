"""The comments in people's values. Each goes with its key, into whichever layer gets that key."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import yaml

from gitopsmith.base.place import File
from gitopsmith.base.yaml.nodes import plain_map
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.scalars import spell
from gitopsmith.base.yaml.tags import TAGS
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import Problems

ValuePath = tuple[str | int, ...]  # keys and list positions
CommentPosition = Literal["above", "beside", "below"]

_START = re.compile(r"(?<!\S)#")


class Comment(NamedTuple):
    path: ValuePath
    side: CommentPosition
    text: str


def comments_in(layers: list[Node]) -> list[Comment]:
    """The comments in layers of values, lowest first, less those on a value that is overridden."""
    comments: list[Comment] = []
    replaced: set[ValuePath] = set()
    for layer in reversed(layers):
        by_line = dict(_by_line(layer.file.text))
        entries = list(_entries(layer))
        of_layer = []
        for path, line, _ in entries:
            on_line = by_line.pop(line, ())  # of several entries on a line, the outermost has them
            if on_line and not any(path[:end] in replaced for end in range(1, len(path) + 1)):
                of_layer += [Comment(path, side, text) for side, text in on_line]
        replaced |= {path for path, _, node in entries if not isinstance(node.data, dict)}
        comments = of_layer + comments
    return comments


def has_entry(data: Any, path: ValuePath) -> bool:
    """Whether plain values have the entry that a comment is about."""
    for step in path:
        steps = range(len(data)) if isinstance(data, list) else plain_map(data)
        if step not in steps:
            return False
        data = data[step]
    return True


def commented(text: str, comments: list[Comment]) -> str:
    """YAML that `dump` wrote, with comments at its entries."""
    if not comments:
        return text
    lines = text.split("\n")
    root = read_document(text.encode(), "", Problems(), TAGS)
    positions = {path: line - 1 for path, line, _ in _entries(root)}
    above: dict[int, list[str]] = defaultdict(list)
    beside: dict[int, str] = {}
    below: dict[int, list[str]] = defaultdict(list)
    for path, side, comment in comments:
        at = positions[path]
        indent = " " * _indent(lines[at])
        if side == "beside" and at not in beside:
            beside[at] = f"  {comment}"
        elif side == "below" and not lines[at].endswith(("|", "|-")):  # there it would be text
            below[at].append(f"{indent}  {comment}")
        else:
            above[at].append(indent + comment)
    blocks = ([*above[at], line + beside.get(at, ""), *below[at]] for at, line in enumerate(lines))
    return "\n".join(line for block in blocks for line in block)


def texts_of(files: Iterable[str]) -> set[str]:
    """What the comments of some YAML files say."""
    lines = (line for file in files for line in _by_line(file).values())
    return {text for line in lines for _, text in line}


def _entries(node: Node, path: ValuePath = ()) -> Iterator[tuple[ValuePath, int, Node]]:
    """Each map entry and list item below a node, with its first line and its value."""
    children: list[tuple[str | int, int, Node]] = []
    if isinstance(node.data, dict):
        pairs = ((node.keys[key], child) for key, child in node.data.items())
        children = [(spell(key.data), key.line, child) for key, child in pairs]
    elif isinstance(node.data, list):
        children = [(at, item.line, item) for at, item in enumerate(node.data)]
    for step, line, child in children:
        yield (*path, step), line, child
        yield from _entries(child, (*path, step))


@lru_cache(maxsize=1024)
def _by_line(text: str) -> dict[int, list[tuple[CommentPosition, str]]]:
    """A file's comments, by the line that each is about."""
    if "#" not in text:
        return {}
    lines = File("", text).lines
    about: dict[int, list[tuple[CommentPosition, str]]] = defaultdict(list)
    previous = 0
    waiting: list[tuple[int, str]] = []  # comments on lines of their own, with their indents

    def assign_waiting(following: int, indent: int) -> None:
        """Give the waiting comments to the next line or, if indented past it, the previous one."""
        is_below = bool(previous)
        for column, comment in waiting:
            is_below = is_below and column > indent
            if is_below:
                about[previous].append(("below", comment))
            else:
                about[following].append(("above", comment))
        waiting.clear()

    for number, line in enumerate(_without_scalars(text, lines), 1):
        start = match.start() if (match := _START.search(line)) else len(line)
        comment = lines[number - 1][start:].rstrip()
        if line[:start].strip() not in ("", "---"):
            assign_waiting(number, _indent(line))
            previous = number
            if comment:
                about[number].append(("beside", comment))
        elif comment:
            waiting.append((start, comment))
    assign_waiting(0, -1)
    return dict(about)


def scalar_spans(text: str) -> Iterator[tuple[yaml.ScalarToken, Any, Any]]:
    """Each scalar of a YAML text, with the marks of its start and end. Raises yaml.YAMLError."""
    for token in yaml.scan(text, yaml.CSafeLoader):
        if isinstance(token, yaml.ScalarToken):
            yield token, token.start_mark, token.end_mark


def _without_scalars(text: str, lines: list[str]) -> list[str]:
    """The lines with each `#` inside a scalar struck out. What is not YAML has no lines."""
    try:
        spans = [span for span in scalar_spans(text) if "#" in span[0].value]
    except yaml.YAMLError:
        return []
    struck = list(lines)
    for token, start, end in spans:
        is_block = token.style in ("|", ">")  # its first line may end in a comment
        for at in range(start.line + is_block, min(end.line + 1, len(lines))):
            line = struck[at]
            left = start.column if at == start.line else 0
            right = end.column if at == end.line else len(line)
            struck[at] = line[:left] + line[left:right].replace("#", "x") + line[right:]
    return struck


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
