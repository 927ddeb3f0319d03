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

Steps = tuple[str | int, ...]  # keys and list positions
CommentPosition = Literal["above", "beside", "below"]

_START = re.compile(r"(?<!\S)#")


class Comment(NamedTuple):
    steps: Steps
    side: CommentPosition
    text: str


def comments_in(layers: list[Node]) -> list[Comment]:
    """Of values as they are written, lowest first. A value that is overridden loses its own."""
    found: list[Comment] = []
    replaced: set[Steps] = set()
    for layer in reversed(layers):
        by_line = dict(_by_line(layer.file.text))
        entries = list(_entries(layer))
        own = []
        for steps, line, _ in entries if by_line else ():
            comments = by_line.pop(line, ())  # of several entries on a line, the outermost has them
            if not any(steps[:end] in replaced for end in range(1, len(steps) + 1)):
                own += [Comment(steps, side, text) for side, text in comments]
        replaced |= {steps for steps, _, node in entries if not isinstance(node.data, dict)}
        found[:0] = own
    return found


def holds(data: Any, steps: Steps) -> bool:
    """Whether plain values have the entry that a comment is about."""
    for step in steps:
        if step not in (range(len(data)) if isinstance(data, list) else plain_map(data)):
            return False
        data = data[step]
    return True


def commented(text: str, comments: list[Comment]) -> str:
    """YAML that `dump` wrote, with comments at its entries."""
    if not comments:
        return text
    lines = text.split("\n")
    root = read_document(text.encode(), "", Problems(), TAGS)
    positions = {steps: line - 1 for steps, line, _ in _entries(root)}
    above: dict[int, list[str]] = defaultdict(list)
    beside: dict[int, str] = {}
    below: dict[int, list[str]] = defaultdict(list)
    for steps, side, comment in comments:
        at = positions[steps]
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
    return {text for each in files for line in _by_line(each).values() for _, text in line}


def _entries(node: Node, steps: Steps = ()) -> Iterator[tuple[Steps, int, Node]]:
    """Each map entry and list item below a node, with its first line and its value."""
    children: list[tuple[str | int, int, Node]] = []
    if isinstance(node.data, dict):
        children = [(spell(node.keys[x].data), node.keys[x].line, y) for x, y in node.data.items()]
    elif isinstance(node.data, list):
        children = [(at, item.line, item) for at, item in enumerate(node.data)]
    for step, line, child in children:
        yield (*steps, step), line, child
        yield from _entries(child, (*steps, step))


@lru_cache(maxsize=1024)
def _by_line(text: str) -> dict[int, list[tuple[CommentPosition, str]]]:
    """A file's comments, by the line that each is about."""
    if "#" not in text:
        return {}
    lines = File("", text).lines
    found: dict[int, list[tuple[CommentPosition, str]]] = defaultdict(list)
    previous = 0
    waiting: list[tuple[int, str]] = []  # comments on lines of their own, with their indents

    def settle(following: int, indent: int) -> None:
        """What is indented past the following line still belongs to the previous one."""
        is_below = bool(previous)
        for column, comment in waiting:
            if is_below := is_below and column > indent:
                found[previous].append(("below", comment))
            else:
                found[following].append(("above", comment))
        waiting.clear()

    for number, line in enumerate(_without_scalars(text, lines), 1):
        start = match.start() if (match := _START.search(line)) else len(line)
        comment = lines[number - 1][start:].rstrip()
        if line[:start].strip() not in ("", "---"):
            settle(number, _indent(line))
            previous = number
            found[number] += [("beside", comment)] if comment else []
        elif comment:
            waiting.append((start, comment))
    settle(0, -1)
    return {number: comments for number, comments in found.items() if comments}


def _without_scalars(text: str, lines: list[str]) -> list[str]:
    """The lines with each `#` inside a scalar struck out. What is not YAML has no lines."""
    struck = list(lines)
    try:
        for token in yaml.scan(text, yaml.CSafeLoader):
            if not isinstance(token, yaml.ScalarToken) or "#" not in token.value:
                continue
            start, end = token.start_mark, token.end_mark
            assert start and end
            is_block = token.style in ("|", ">")  # its first line may end in a comment
            for at in range(start.line + is_block, min(end.line + 1, len(lines))):
                line = struck[at]
                left = start.column if at == start.line else 0
                right = end.column if at == end.line else len(line)
                struck[at] = line[:left] + line[left:right].replace("#", "x") + line[right:]
    except yaml.YAMLError:
        return []
    return struck


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
