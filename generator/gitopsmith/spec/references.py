"""The syntax of `<< path | filter(argument) >>`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from gitopsmith.base import limits, meter
from gitopsmith.base.place import Place
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.scalars import Scalar, meaning
from gitopsmith.problems.problem import error

# Even `<< shared[` opens a reference. A further root cannot, since that may be some spec's text.
_OPENERS = ("shared", "project", "cluster", "service", "services", "live")
ROOTS = (*_OPENERS, "each", "file")

_BLANK = r"[ \t\xa0\u202f\u3000]"  # also those that look like a space
_OPENING = re.compile(
    rf"(?<!\\)(\\*+)<<(?={_BLANK}*+(?:[A-Za-z_][\w-]*+\.[\w\[]|(?:{'|'.join(_OPENERS)})[.\[]))"
)
_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_NAME = r"\w[\w-]*"
_STEP = re.compile(rf"\.({_NAME})|\[{_BLANK}*(-?[0-9]{{1,9}}|{_STRING}){_BLANK}*\]")
_CONSTANTS = {"true": True, "false": False, "none": None, "null": None}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", '"': '"', "'": "'"}


class KeyPath(tuple[str, ...]):
    """Keys and list indexes. It prints as it would be typed."""

    __slots__ = ()

    def __str__(self) -> str:
        steps = (f".{key}" if re.fullmatch(_NAME, key) else f'["{_escape(key)}"]' for key in self)
        return "".join(steps).removeprefix(".")


@dataclass(frozen=True, eq=False)
class Reference:
    """A filter's argument is a KeyPath or plain data."""

    path: KeyPath
    filters: tuple[tuple[str, tuple[Any, ...]], ...]
    node: Node
    text: str

    @property
    def place(self) -> Place:
        return locate(self.node, self.text)

    @property
    def paths(self) -> list[KeyPath]:
        """Its own path, and then those among its filters' arguments."""
        arguments = (argument for _, given in self.filters for argument in given)
        return [self.path, *(path for path in arguments if type(path) is KeyPath)]

    @property
    def has_default(self) -> bool:
        return bool(self.filters) and self.filters[0][0] == "default"


def has_reference(text: object) -> bool:
    return isinstance(text, str) and "<<" in text and _OPENING.search(text) is not None


def literal(text: str) -> str:
    """What to write in a spec so that it stands for this very text."""
    return _OPENING.sub(lambda found: f"{found[1] * 2}\\<<", text)


def parse(node: Node) -> list[str | Reference]:
    """A string as its literal pieces and its references."""
    text, at = node.text, 0
    parts: list[str | Reference] = []
    while found := _OPENING.search(text, at):
        backslashes, escaped = divmod(len(found[1]), 2)
        parts.append(text[at : found.start()] + "\\" * backslashes)
        at = found.end()
        if escaped:
            parts[-1] = f"{parts[-1]}<<"
        else:
            parser = _Parser(node, at)
            parts.append(parser.reference())
            at = parser.at
    return [part for part in (*parts, text[at:]) if part]


def paths_in(node: Node) -> list[KeyPath]:
    """The paths that the references of one scalar name."""
    if not has_reference(node.data):
        return []
    return [path for part in parse(node) if isinstance(part, Reference) for path in part.paths]


def may_overlap(one: Sequence[str], other: Sequence[str]) -> bool:
    """Whether one path may lead into the other. An index from the end may be any item."""
    steps = zip(one, other, strict=False)
    return all(a == b or a.startswith("-") or b.startswith("-") for a, b in steps)


def parse_path(text: str) -> KeyPath:
    """A path from the command line, such as `values.hosts[0]` or `values["a.b/c"]`."""
    steps, at = [], 0
    dotted = text if text.startswith("[") else f".{text}"
    while found := _STEP.match(dotted, at):
        steps.append(_step(found))
        at = found.end()
    if at < len(dotted):
        raise error(f"{text} is not a path", help='write it like values.hosts[0] or a["b.c/d"]')
    return KeyPath(steps)


def from_start(step: str, length: int) -> str:
    """A step into a list as a plain index: `-1` is the last. Any other stays as it is."""
    if not re.fullmatch("-?[0-9]{1,9}", step) or not -length <= int(step) < length:
        return step
    return str(int(step) % length)


def _escape(key: str) -> str:
    return key.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


def _unquote(string: str) -> str:
    def unescape(found: re.Match[str]) -> str:
        return chr(int(found[1], 16)) if found[1] else _ESCAPES.get(found[2], found[0])

    return re.sub(r"\\(?:u(?![dD][89a-fA-F])([0-9a-fA-F]{4})|(.))", unescape, string[1:-1])


def _step(found: re.Match[str]) -> str:
    return found[1] or (_unquote(found[2]) if found[2][0] in "\"'" else found[2])


def locate(node: Node, piece: str) -> Place:
    """Where a piece of a scalar stands, which may be many lines into it."""
    lines, start = node.file.lines, node.column - 1
    for number in range(max(node.line, 1), min(node.line + len(node.text), len(lines)) + 1):
        meter.charge(1 + len(lines[number - 1]) // 1024)
        if (column := lines[number - 1].find(piece, start)) >= 0:
            return Place(node.file, number, column + 1, len(piece))
        if '"' in piece and not node.bare and "<<" in lines[number - 1]:
            break  # YAML's escapes hide it
        start = 0
    return node.place


class _Parser:
    def __init__(self, node: Node, at: int) -> None:
        self._node, self._text, self._start, self.at = node, node.text, at - 2, at

    def reference(self) -> Reference:
        path = self._path(self._expect(_NAME, "a path"))
        filters = []
        while self._take(r"\|"):
            name = self._expect(r"\w+", "the name of a filter")
            filters.append((name, tuple(self._items(r"\)", 0)) if self._take(r"\(") else ()))
        self._expect(">>", "| or >>")
        return Reference(path, tuple(filters), self._node, self._text[self._start : self.at])

    def _take(self, pattern: str) -> str:
        meter.charge(6, self._node)
        found = re.compile(rf"{_BLANK}*({pattern})").match(self._text, self.at)
        self.at = found.end() if found else self.at
        return found[1] if found else ""

    def _expect(self, pattern: str, what: str) -> str:
        return self._take(pattern) or self._fail(f"expected {what}")

    def _fail(self, reason: str) -> NoReturn:
        piece = self._text[self._start : self.at + 80].partition("\n")[0]
        place = locate(self._node, "".join(piece.partition(">>")[:2]))
        help = "write << path | filter(argument) >> on one line, or \\<< for a literal <<"
        raise error(f"this reference is not complete: {reason}", place, help)

    def _path(self, root: str) -> KeyPath:
        steps = [root]
        while found := _STEP.match(self._text, self.at):
            steps.append(_step(found))
            self.at = found.end()
        meter.charge(4 * len(steps))
        return KeyPath(steps)

    def _items(self, closing: str, depth: int) -> list[Any]:
        items = []
        while not self._take(closing):
            item = self._argument(depth)
            if closing == r"\}":
                if not isinstance(item, str):
                    self._fail("a key must be in quotes")
                self._expect(":", "a colon")
                item = item, self._argument(depth)
            items.append(item)
            if not self._take(","):
                self._expect(closing, f"a comma or {closing[1]}")
                break
        return items

    def _argument(self, depth: int) -> object:
        if depth > limits.NESTING:
            self._fail(f"it is nested past the limit of {limits.NESTING} levels")
        if string := self._take(_STRING):
            return _unquote(string)
        if number := self._take(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?![\w.])"):
            return Number(meaning(number), number)
        if self._take(r"\["):
            return self._items(r"\]", depth + 1)
        if self._take(r"\{"):
            return dict(self._items(r"\}", depth + 1))
        word = self._expect(_NAME, "an argument")
        if word.lower() in _CONSTANTS:
            return _CONSTANTS[word.lower()]
        if word not in ROOTS or depth:
            self._fail(f"put {word} in quotes, and give arguments without names")
        return self._path(word)


@dataclass(frozen=True)
class Number:
    """A number in an argument, which keeps its spelling like any other."""

    data: Scalar
    text: str
