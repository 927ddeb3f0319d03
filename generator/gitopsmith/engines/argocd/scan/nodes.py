"""Read and rebuild YAML nodes of any shape, so that what a set renders keeps its places."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gitopsmith.errors import Place
from gitopsmith.inventory import text_of
from gitopsmith.yaml.read import Node

Trail = tuple[str, ...]  # the keys that lead to a node, without list positions


def at(node: Node | None, *keys: str) -> Node | None:
    for key in keys:
        node = node and node.get(key)
    return node


def text(node: Node | None, *keys: str) -> str:
    found = at(node, *keys)
    return found.text if found else ""


def is_true(node: Node | None, *keys: str) -> bool:
    found = at(node, *keys)
    return found is not None and found.data is True


def items(node: Node | None, *keys: str) -> list[Node]:
    found = at(node, *keys)
    return found.data if found and isinstance(found.data, list) else []


def entries(node: Node | None, *keys: str) -> dict[str, Node]:
    found = at(node, *keys)
    return found.data if found and isinstance(found.data, dict) else {}


def place_of(node: Node, *keys: str) -> Place:
    """Where the last of these keys is written, or else the nearest one above it."""
    place = node.place
    for key in keys:
        if key not in node.keys:
            break
        place, node = node.keys[key].place, node.data[key]
    return place


def place_in(node: Node, offset: int) -> Place:
    """The line of a character in a literal block; in any other scalar, the scalar's own."""
    line = "".join(node.file.lines[node.line - 1 : node.line])
    if offset < 0 or line[node.column - 1 : node.column] != "|":
        return node.place
    return whole_line(node, node.line + 1 + node.text.count("\n", 0, offset))


def whole_line(node: Node, number: int) -> Place:
    line = "".join(node.file.lines[number - 1 : number])
    return Place(node.file, number, len(line) - len(line.lstrip()) + 1, len(line.strip()))


def holding(node: Node, data: Any, keys: dict[str, Node] | None = None) -> Node:
    """A node in the same place, with other content."""
    other = Node(data, node.file, node.line, node.column)
    other.text, other.length = text_of(data), node.length
    other.keys = node.keys if keys is None else keys
    return other


def with_entry(node: Node, key: str, value: Node) -> Node:
    return holding(node, entries(node) | {key: value}, {key: holding(value, key)} | node.keys)


def plain(node: Node | None, nulls: bool = True) -> Any:
    """The data as Go has it: the bare key `on` is "true". Without `nulls`, maps lose theirs."""
    if node is None:
        return None
    if isinstance(node.data, dict):
        return {
            text_of(node.keys[key].data): plain(child, nulls)
            for key, child in node.data.items()
            if nulls or child.data is not None
        }
    return [plain(each, nulls) for each in node.data] if isinstance(node.data, list) else node.data


def walk(node: Node | None, trail: Trail = ()) -> Iterator[tuple[Trail, Node]]:
    """Every node below this one, map keys included."""
    if node is None:
        return
    yield trail, node
    for key, child in entries(node).items():
        yield trail, node.keys[key]
        yield from walk(child, (*trail, key))
    for child in items(node):
        yield from walk(child, trail)


def embedded(root: Node, host: Node) -> Node:
    """Move YAML that was parsed out of a string to that string's lines in its own file.

    The string may have been a template, so a line is found by its text, or else by its key.
    """
    written = [line.strip() for line in host.text.split("\n")]
    starts = [0]
    for line in host.text.split("\n"):
        starts.append(starts[-1] + len(line) + 1)
    parsed, places, last = root.file.lines, {}, 0
    nodes = {id(node): node for _, node in walk(root)}.values()
    for number in sorted({node.line for node in nodes}):
        line = "".join(parsed[number - 1 : number]).strip()
        key = line.partition(":")[0] + ":"
        order = (index % len(written) for index in range(last, last + len(written)))
        found = (
            index for index in order if written[index] == line or written[index].startswith(key)
        )
        last = next(found, last)
        places[number] = place_in(host, starts[last])
    for node in nodes:
        node.file, node.line, node.column, node.length = places[node.line]
    return root
