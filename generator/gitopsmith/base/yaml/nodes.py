"""Look into nodes of any shape, and rebuild them so that each value keeps its place.

A `path` is keys joined by dots, so it cannot name a key that holds one. What is absent, null or of
another type reads as empty.
"""

from collections.abc import Iterator
from typing import Any

from gitopsmith.base.place import Place
from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.scalars import spell

Trail = tuple[str, ...]  # the keys that lead to a node, without list positions


def at(node: Node | None, path: str) -> Node | None:
    """The node at a path, unless it is absent or null."""
    keys = path.split(".") if path else ()
    for key in keys:
        if node is None or type(node.data) is not dict:
            return None
        node = node.data.get(key)
    return None if node is None or node.data is None else node


def text_at(node: Node | None, path: str) -> str:
    """A scalar as it was typed."""
    scalar = at(node, path)
    return scalar.text if scalar else ""


def texts_at(node: Node | None, *paths: str) -> list[str]:
    return [text_at(node, path) for path in paths]


def list_at(node: Node | None, path: str = "") -> list[Node]:
    entry = at(node, path)
    return entry.data if entry and isinstance(entry.data, list) else []


def map_at(node: Node | None, path: str = "") -> dict[str, Node]:
    entry = at(node, path)
    return entry.data if entry and isinstance(entry.data, dict) else {}


def is_set(node: Node | None, path: str) -> bool:
    """Whether it is neither false nor empty."""
    entry = at(node, path)
    return bool(entry and entry.data)


def is_true(node: Node | None, path: str) -> bool:
    entry = at(node, path)
    return entry is not None and entry.data is True


def walk(node: Node | None) -> Iterator[tuple[Trail, Node]]:
    """Each node from this one down, map keys included, in the order of the file."""
    pending: list[tuple[Trail, Node]] = [((), node)] if node else []
    while pending:
        trail, node = pending.pop()
        yield trail, node
        if isinstance(node.data, dict):
            for key, child in reversed(node.data.items()):
                pending += ((*trail, key), child), (trail, node.keys[key])
        elif isinstance(node.data, list):
            pending += [(trail, child) for child in reversed(node.data)]


def scalars(node: Node | None, key: str = "") -> Iterator[tuple[str, Node]]:
    """Each scalar value below a node, with the nearest key above it."""
    if node and isinstance(node.data, dict):
        for name, child in node.data.items():
            yield from scalars(child, name)
    elif node and isinstance(node.data, list):
        for child in node.data:
            yield from scalars(child, key)
    elif node:
        yield key, node


def as_go(node: Node | None, nulls: bool = True) -> Any:
    """Plain data as Go has it: the bare key `on` is "true". Without `nulls`, maps lose theirs."""
    if node is None:
        return None
    if isinstance(node.data, dict):
        return {
            spell(node.keys[key].data): as_go(child, nulls)
            for key, child in node.data.items()
            if nulls or child.data is not None
        }
    return [as_go(item, nulls) for item in node.data] if isinstance(node.data, list) else node.data


def text_of(value: Any) -> str:
    """A scalar as Go reads it into a string field; anything else is empty."""
    return "" if value is None or isinstance(value, dict | list) else spell(value)


def plain_map(data: object) -> Map:
    return data if isinstance(data, dict) else {}


def plain_list(data: object) -> list[Any]:
    return data if isinstance(data, list) else []


def text_map(data: object) -> dict[str, str]:
    return {key: text_of(value) for key, value in plain_map(data).items()}


def with_data(node: Node, data: object, keys: dict[str, Node] | None = None) -> Node:
    """Other data at the same place. Nodes are shared, so none is ever changed."""
    changed = Node(data, node.file, node.line, node.column)
    changed.text = text_of(data)
    changed.length = node.length
    changed.keys = node.keys if keys is None else keys
    return changed


def with_entry(node: Node, path: str, value: Node) -> Node:
    """A map with `value` at the path, and with any maps that the way there needs."""
    key, _, rest = path.partition(".")
    if rest:
        value = with_entry(node.get(key) or with_data(value, {}, {}), rest, value)
    keys = node.keys if key in node.keys else node.keys | {key: with_data(value, key)}
    return with_data(node, map_at(node) | {key: value}, keys)


def place_of(node: Node, path: str) -> Place:
    """Where the path's last key is written, or else the nearest one above it."""
    last_key = node
    for key in path.split("."):
        if key not in map_at(node):
            break
        last_key = node.keys[key]
        node = node.data[key]
    return last_key.place


def place_in(node: Node, text: str) -> Place:
    """Where some of a scalar's text stands, which in a block scalar is below its start."""
    lines = node.file.lines[node.line - 1 : node.line + node.text.count("\n") + 1]
    for number, line in enumerate(lines, node.line):
        column = line.find(text, node.column - 1 if number == node.line else 0)
        if column >= 0:
            return Place(node.file, number, column + 1, len(text))
    return node.place


def place_at(node: Node, offset: int) -> Place:
    """The line of a character in a literal block; in any other scalar, the scalar's own place."""
    if offset < 0 or line_of(node.place)[node.column - 1 : node.column] != "|":
        return node.place
    number = node.line + 1 + node.text.count("\n", 0, offset)
    line = line_of(Place(node.file, number))
    return Place(node.file, number, len(line) - len(line.lstrip()) + 1, len(line.strip()))


def line_of(place: Place) -> str:
    return "".join(place.file.lines[place.line - 1 : place.line])
