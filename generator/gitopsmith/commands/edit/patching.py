"""A change to one file as a tree of keys, and the YAML text that its new data is spelt as."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeAlias, TypeVar

from gitopsmith.base.yaml.nodes import list_at, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import MERGE, OF_FILES, REPLACE, UNSET
from gitopsmith.base.yaml.write import double_quoted, flow, quoted
from gitopsmith.problems.problem import error
from gitopsmith.resolve.value import Value
from gitopsmith.spec.references import from_start, has_reference, literal
from gitopsmith.spec.shape import describe

NodeOrValue = TypeVar("NodeOrValue", bound=Node | Value)
# Maps and lists around scalars that are spelt as YAML already.
Fragment: TypeAlias = "str | list[Fragment] | dict[str, Fragment]"

ABSENT = object()  # no such key
EMPTY = object()  # nothing after the key
BY_HAND = "make the change by hand"

_FLOW_SYNTAX = re.compile(r"[][{},?]")  # what bare text cannot hold inside brackets
_VERSION = re.compile(r"[0-9]+\.[0-9]+\.[0-9][\w.+-]*", re.ASCII)


class Patch(dict[str, Any]):
    """A key or an index leads to a deeper Patch, or to the data that replaces what is there."""

    def put(self, path: Sequence[str], new: object) -> None:
        patch = self
        for step in path[:-1]:
            patch = patch.below(step, Patch())
        patch[path[-1]] = new

    def below(self, step: str, new: "Patch") -> "Patch":
        """The patch that a step leads to. If there is none yet, `new` is put there."""
        deeper = self.setdefault(step, new)
        if not isinstance(deeper, Patch):
            raise error(f"{step} is given both whole and in part", help="give one of the two")
        return deeper


class ByName(Patch):
    """Changes to a list with `!merge`. Each key is the name of an item, which may be a new one."""


class Copied(Patch):
    """Changes to a lower layer's list, which is then written anew in the edited layer."""

    def __init__(self, node: Node) -> None:
        self.node = node


class SpecText(str):
    """Text whose references are meant. All other text is written so that it stays text."""


class QuotedSpecText(SpecText):
    """Text with references that is written in quotes, so that even a lone one gives text."""


class Tagged(NamedTuple):
    tag: str
    data: object


UNSET_KEY = Tagged(UNSET, EMPTY)  # `key: !unset`, which takes out what lower layers say


def child(parent: NodeOrValue | None, step: str) -> NodeOrValue | None:
    """A map's entry or a list's item, if there is one. The index `-1` is the last item."""
    data: dict[str, NodeOrValue] | list[NodeOrValue] | None = parent.data if parent else None
    if isinstance(data, list):
        index = from_start(step, len(data))
        return data[int(index)] if index.isdecimal() and int(index) < len(data) else None
    return data.get(step) if isinstance(data, dict) else None


def descend(parent: NodeOrValue | None, path: Sequence[str]) -> NodeOrValue | None:
    return reduce(child, path, parent)


def plain(value: Value | None) -> object:
    return ABSENT if value is None else value.plain()


def data_at(roots: Iterable[Node | Value | None], path: Sequence[str]) -> list[object]:
    """The data at a path, in each of the trees that has that path."""
    return [leaf.data for root in roots if (leaf := descend(root, path))]


def has_list_at(roots: Iterable[Node | Value | None], path: Sequence[str]) -> bool:
    return any(isinstance(data, list) for data in data_at(roots, path))


def is_index(step: str) -> bool:
    return step.removeprefix("-").isdecimal()


def without(node: Node, paths: Sequence[Sequence[str]], kept: Collection[Node] = ()) -> Patch:
    """A patch that removes the paths below a node, and each map left empty that is not `kept`."""
    patch = Patch()
    for step in dict.fromkeys(path[0] for path in paths):
        below = child(node, step)
        assert below
        rests = [path[1:] for path in paths if path[0] == step]
        inner = without(below, rests, kept) if all(rests) else ABSENT
        # An item keeps its place, and a tag says something even of nothing.
        is_emptied = inner == dict.fromkeys(below.keys, ABSENT) and node.keys and not below.tag
        key = step if node.keys else from_start(step, len(node.data))
        patch[key] = ABSENT if is_emptied and below not in kept else inner
    return patch


def refuse_unless_applicable(node: Node, patch: Patch) -> None:
    """Raise if a patch leads into a scalar, into a file's content or to a missing list item."""
    first = next(iter(patch))
    if node.tag in OF_FILES:
        help = f"change {node.text}, or set it above that with --on"
        raise error(f"cannot set {first} inside this: it comes from a file", node.place, help)
    if isinstance(node.data, list):
        if missing := [step for step in patch if not child(node, step)]:
            help = f"its length is {len(node.data)}; give a whole list as KEY:='[a, b]'"
            raise error(f"this list has no item {missing[0]}", node.place, help)
    elif not isinstance(node.data, dict) and (node.text or node.data is not None):
        what = "a reference" if has_reference(node.data) else describe(node.data)
        help = "make the change by hand, or replace it whole with KEY:='{a: b}'"
        raise error(f"cannot set {first} inside this: it is {what}", node.place, help)


def patched(node: Node | None, new: object) -> object:
    """A node's data after a change, for `to_fragment`. Keys and values that stay remain nodes."""
    if not isinstance(new, Patch):
        return new
    if isinstance(new, Copied):
        return _patched_children(new.node, new)
    if isinstance(new, ByName):
        changes, added = by_position(node, new)
        items = _patched_children(node, changes) if node and changes else list_at(node)
        return Tagged(MERGE, [*items, *added])
    data = _patched_children(node, new)
    tag = REPLACE if node and node.tag == UNSET else node and node.tag  # lower keys stay out
    return Tagged(tag, data) if tag else data


def _patched_children(node: Node | None, patch: Patch) -> Any:
    if node is None:
        return {key: patched(None, item) for key, item in patch.items() if item is not ABSENT}
    refuse_unless_applicable(node, patch)
    if isinstance(node.data, list):
        items = ((item, patch.get(str(index), item)) for index, item in enumerate(node.data))
        return [patched(item, new) for item, new in items if new is not ABSENT]
    old = node.data or {}
    return {
        node.keys.get(key, key): patched(old.get(key), item)
        for key, item in (old | patch).items()
        if item is not ABSENT
    }


def index_of_name(name: str, items: Node | None) -> str:
    """The index of a list's last item with this `name`, as a step of a path. Empty if none."""
    indexes = {text_at(item, "name"): str(index) for index, item in enumerate(list_at(items))}
    return indexes.get(name, "")


def by_position(items: Node | None, patch: ByName) -> tuple[Patch, list[object]]:
    """The changes to the items that a list has, by index, and the items that it needs besides."""
    changes = Patch()
    added = []
    for name, new in patch.items():
        if index := index_of_name(name, items):
            changes[index] = new
        else:
            added.append(patched(None, Patch(name=name, **new)) if type(new) is Patch else new)
    return changes, added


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
    """The data with each scalar spelt as YAML. Nodes stay as they were typed."""
    if data is EMPTY:
        return ""
    if isinstance(data, Tagged):
        return f"{data.tag} {inline(to_fragment(data.data, in_flow=True))}".rstrip()
    if isinstance(data, Node) and data.tag:
        return f"{data.tag} {'' if data.data is None else inline(_as_typed(data, in_flow=True))}"
    if isinstance(data, Node):
        return _as_typed(data, in_flow)
    if isinstance(data, dict):
        return {str(to_fragment(key, in_flow)): to_fragment(data[key], in_flow) for key in data}
    if isinstance(data, list):
        return [to_fragment(item, in_flow) for item in data]
    return _spell_new_text(data, in_flow) if isinstance(data, str) else flow(data)


def _spell_new_text(text: str, in_flow: bool) -> str:
    if isinstance(text, QuotedSpecText):
        return double_quoted(text)
    if not (isinstance(text, SpecText) and is_lone_reference(text)):
        return spell_text(as_spec_text(text))
    needs_quotes = re.search(": | #", text) or (in_flow and _FLOW_SYNTAX.search(text))
    return _in_quotes(text) if needs_quotes else text


def _as_typed(node: Node, in_flow: bool) -> Fragment:
    if isinstance(node.data, dict):
        return to_fragment({node.keys[key]: item for key, item in node.data.items()}, in_flow)
    if isinstance(node.data, list):
        return to_fragment(node.data, in_flow)
    if not node.bare or "\n" in node.text:
        return double_quoted(node.text)
    if in_flow and _FLOW_SYNTAX.search(node.text):
        return _in_quotes(node.text)
    return node.text or "null"


def is_lone_reference(text: str) -> bool:
    return has_reference(text) and bool(re.fullmatch(r"<<((?!>>).)*>>", text))


def _in_quotes(text: str) -> str:
    """Bare text in quotes. A lone reference gets the filter `typed`, or it would turn into text."""
    return double_quoted(f"{text[:-2]}| typed >>" if is_lone_reference(text) else text)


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
