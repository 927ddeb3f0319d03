"""Turn the nodes of a file into terms, and follow `!file`, `!template` and `!include`."""

from __future__ import annotations

import math
import posixpath
import re
from collections.abc import Container
from contextlib import suppress
from functools import cache, partial, reduce

from gitopsmith.base import limits, meter
from gitopsmith.base.place import File, Place
from gitopsmith.base.trees import children
from gitopsmith.base.yaml.nodes import with_data
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.scalars import spell
from gitopsmith.base.yaml.tags import INCLUDE, OF_FILES, REPLACE, TEMPLATE, UNSET
from gitopsmith.problems.problem import GitopsmithError, Memo, Problem, error
from gitopsmith.resolve.leaks import Leaks
from gitopsmith.resolve.paths import Paths
from gitopsmith.resolve.scalars import RetypedKey, Scalars
from gitopsmith.resolve.template import Template
from gitopsmith.resolve.terms import (
    Broken,
    KeyedMapTerm,
    ListEdit,
    ListTerm,
    MapTerm,
    Removal,
    Replace,
    Scope,
    Term,
    Unresolved,
    Unset,
    map_term,
    merge,
)
from gitopsmith.resolve.value import Layer, Value
from gitopsmith.spec.references import KeyPath, Reference, check_lookalikes, has_reference, parse
from gitopsmith.spec.shape import AnyMap, PassThrough, Record, Shape, describe
from gitopsmith.system.source import with_unix_newlines

# Both engines turn each object into JSON, which leaves these bare, and then read that as YAML.
_UNDEPLOYABLE = re.compile("[\x7f-\x84\x86-\x9f\ufffe\uffff]")
_NEXT_LINE = "\x85"  # it does not fail, but becomes a space
# A key with a list index in it: `0`, `[0]`, `hosts[0].name` or `hosts.0.name`.
INDEX = re.compile(r"(^|\.)\d+(\.|$)|\[\d+\]")


class Compiler:
    """Makes terms. With `as_helm`, keys are read as Helm reads them: `on` is `true`."""

    def __init__(self, paths: Paths) -> None:
        self.paths = paths
        self._problems = paths.problems
        self.leaks = Leaks(paths.problems)
        self.scalars = Scalars(paths.mistakes)
        self._file_tags = _FileTags(self)
        self.referenced: dict[KeyPath, set[Node]] = {}  # each with the texts that name it
        self.defaulted: list[Reference] = []
        self.has_index_keys = False
        self.has_dotted_keys = False
        self._terms: dict[tuple[Node, Layer, bool], Term] = {}

    def references_to(self, services: Container[str]) -> list[Node]:
        """The texts that name one of these services, in the order of their files."""
        nodes: set[Node] = set()
        for path, texts in self.referenced.items():
            if path[0] == "services" and len(path) > 1 and path[1] in services:
                nodes |= texts
        return sorted(nodes, key=lambda node: (node.file.name, node.line, node.column))

    def data(self, node: Node, layer: Layer) -> Term:
        """The term for values, shared values or an object, after a check for secrets."""
        self.leaks.check(node)
        return self.term(node, layer, True)

    def setting(self, node: Node, layer: Layer, shape: Shape) -> Term:
        """The term for a setting, less the keys that its shape does not know and has reported."""
        if type(shape) in (AnyMap, PassThrough):
            return self.data(node, layer)
        is_plain_map = isinstance(node.data, dict) and not node.tag
        if not isinstance(shape, Record) or not is_plain_map or any(map(has_reference, node.data)):
            return self.term(node, layer)
        known = [key for key in node.data if key in shape.fields]
        entries = {key: self.setting(node.data[key], layer, shape.fields[key]) for key in known}
        return map_term(entries, node, layer)

    def file_text(self, text: Node, tag: Node, layer: Layer) -> Term:
        """The whole of the file that `!file` or `!template` names."""
        self.leaks.check_file(text, tag)
        self._check_characters(text, tag)
        if tag.tag == TEMPLATE:
            return self._text(text, layer, False, tag)
        # A node without the text, in which nothing can be taken for a reference.
        return Value(text.text, with_data(text, ""), layer)

    def term(self, node: Node, layer: Layer, as_helm: bool = False) -> Term:
        if not node.tag:
            return self.without_tag(node, layer, as_helm)
        if fault := _misuse(node):
            self._problems.add(fault)
            return Broken(GitopsmithError(fault))
        if node.tag in OF_FILES:
            return _FileTerm(node, self._text(node, layer, False), as_helm, self._file_tags)
        if node.tag == UNSET and node.data is None:
            return Unset(node)
        tagged = self.without_tag(node, layer, as_helm)
        if node.tag == UNSET:
            return Removal(node, tagged)
        return Replace(tagged) if node.tag == REPLACE else ListEdit(tagged, node, layer)

    def without_tag(self, node: Node, layer: Layer, as_helm: bool) -> Term:
        data = node.data
        if isinstance(data, str):
            if not data.isprintable():
                self._check_characters(node)
            return self._text(node, layer, node.bare)
        if not isinstance(data, dict | list):
            if as_helm and isinstance(data, float) and not math.isfinite(data):
                help = f'write "{node.text}" to keep it as text'
                self._problems.error(f"Helm cannot hold the number {node.text}", node.place, help)
            return Value(data, node, layer, node.text)
        key = node, layer, as_helm  # aliases and files meet the same node again
        if key not in self._terms:
            meter.charge(10 * len(data), node)
            compile = self._map if isinstance(data, dict) else self._list
            self._terms[key] = compile(node, layer, as_helm)
        return self._terms[key]

    def _list(self, node: Node, layer: Layer, as_helm: bool) -> Term:
        items = [self.term(item, layer, as_helm) for item in node.data]
        if all(type(item) is Value for item in items):
            return Value(items, node, layer)
        return ListTerm(items, node, layer)

    def _map(self, node: Node, layer: Layer, as_helm: bool) -> Term:
        entries: dict[str, Term] = {}
        for typed, child in node.data.items():
            key = self._key(node.keys[typed]) if as_helm else typed
            if key in entries:
                help = "Helm reads an earlier key of this map the same way; put both in quotes"
                self._problems.error(f"duplicate key {key}", node.keys[typed].place, help)
            entries[key] = self.term(child, layer, as_helm)
            if not key.isalpha() and INDEX.search(key):
                self.has_index_keys = True
            if is_dotted(key):
                self.has_dotted_keys = True
        if not any(map(has_reference, entries)):
            return map_term(entries, node, layer)
        keys = [
            self._text(key, layer, False) if has_reference(name) else Value(name, key, layer)
            for name, key in zip(entries, node.keys.values(), strict=False)
        ]
        return KeyedMapTerm(keys, node, layer, partial(self.term, as_helm=as_helm))

    def _text(self, node: Node, layer: Layer, bare: bool, tag: Node | None = None) -> Term:
        """The term for a string. For the text of a whole file, `tag` is its `!template`."""
        meter.charge(len(node.text) // 256)
        check_lookalikes(node, self.paths.mistakes, tag)
        if not has_reference(node.text):
            return Value(node.text, node, layer)
        try:
            parts = parse(node)
            if all(isinstance(part, str) for part in parts):
                return Value("".join(map(str, parts)), node, layer)
            template = Template(parts, node, layer, bare, self.scalars)
            for path in template.paths:
                self.referenced.setdefault(path, set()).add(node)
            self.defaulted += (used for used in template.references if used.has_default)
            return template
        except GitopsmithError as failure:
            self._problems.absorb(failure)
            return Broken(failure)

    def _key(self, node: Node) -> str:
        """A key as Helm reads it."""
        if isinstance(node.data, str):
            if not node.data.isprintable():
                self._check_characters(node)
            check_lookalikes(node, self.paths.mistakes)
            return node.data
        key = spell(node.data)
        if node.data is None:
            self._problems.error("a key cannot be null", node.place, "put it in quotes")
        elif key != node.text.lower():
            key = RetypedKey(key)
            key.node = node
        return key

    def _check_characters(self, node: Node, tag: Node | None = None) -> None:
        help = "remove it, or use base64"
        if _NEXT_LINE in node.text:
            message = "both engines turn the control character U+0085 into a space"
            self.paths.mistakes.refuse_unless_allowed(
                "control-character", message, node.place, help, (tag or node).place
            )
        if match := _UNDEPLOYABLE.search(node.text):
            message = f"neither engine can deploy an object that holds U+{ord(match[0]):04X}"
            self._problems.warn(message, node.place, f"the install fails: {help}")


def is_dotted(key: str) -> bool:
    """Whether a key could be meant as a path. One with a slash is a label or an annotation."""
    return "." in key and "/" not in key


def _misuse(node: Node) -> Problem | None:
    """What is wrong with a tag, whatever lies below it."""
    data = node.data
    is_empty = data in (None, "") and not node.text

    def takes(wanted: str, help: str = "") -> Problem:
        given = "nothing" if is_empty else describe(data)
        return Problem(f"{node.tag} takes {wanted}, not {given}", node.place, help)

    if node.tag in OF_FILES:
        return None if isinstance(data, str) and data else takes("a path")
    if node.tag == UNSET:
        return None if isinstance(data, dict) or (data is None and is_empty) else takes("nothing")
    if has_reference(data):
        return None
    if node.tag == REPLACE:
        return None if isinstance(data, dict) else takes("a map", "all else replaces without a tag")
    help = "maps merge without a tag" if isinstance(data, dict) else f"write {node.tag} [a, b]"
    return None if isinstance(data, list) else takes("a list", help)


class _FileTags:
    """Reads the files that tags name, each once for each way that leads to it."""

    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler
        self._paths = compiler.paths
        self._once = Memo()
        self._ways: dict[File, tuple[str, ...]] = {}  # the files that include it, and itself
        self._depth = cache(self._measure_depth)

    def content(self, tag: Node, path: Value, as_helm: bool) -> Term:
        return self._once((path, as_helm), self._compile, tag, path, as_helm)

    def _compile(self, tag: Node, path: Value, as_helm: bool) -> Term:
        name, matches = self._paths.find(path)
        layer = path.layer.varying_by(path.varies_by)  # the content varies as its path does
        if matches is None and self._paths.source.kind(name) == "folder":
            raise error(f"{name} is a folder", tag.place, f"write {name}/* for its files")
        if tag.tag == INCLUDE:
            compile = self._compiler.data if as_helm else self._compiler.term
            roots = (self._document(file, tag) for file in matches or [name])
            return reduce(merge, (compile(root, layer) for root in roots))
        if matches is None:
            return self._text(name, tag, layer, path)
        texts: dict[str, Term] = {}
        for file in matches:
            if (key := posixpath.basename(file)) in texts:
                message = f"{name} matches two files with the name {key}"
                raise error(message, tag.place, "the name is the key: rename one")
            texts[key] = self._text(file, tag, layer, path)
        return map_term(texts, tag, layer)

    def _text(self, name: str, tag: Node, layer: Layer, path: Value) -> Term:
        node = self._once(("text", name), self._read_text, name, tag.place)
        return _FileText(self._compiler.file_text(node, tag, layer), tag, layer, path.sources)

    def _read_text(self, name: str, place: Place) -> Node:
        content = with_unix_newlines(self._paths.read(name, place))
        with suppress(UnicodeDecodeError):
            if "\0" not in (text := content.decode("utf-8-sig")):
                node = Node(text, File(name, text), 1)
                node.text = text
                node.bare = True
                return node
        help = "if it is text, save it as UTF-8; if not, keep its base64 in a file"
        raise error(f"{name} is binary, or its encoding is not UTF-8", place, help)

    def _document(self, name: str, tag: Node) -> Node:
        way = self._ways.get(tag.file) or (self._paths.source.real(tag.file.name),)
        if (real := self._paths.source.real(name)) in way:
            cycle = " -> ".join([*way[way.index(real) :], real])
            raise error(f"files include each other in a cycle: {cycle}", tag.place)
        if len(way) > limits.REFERENCE_CHAIN:
            message = f"files include others past the limit of {limits.REFERENCE_CHAIN} steps"
            raise error(message, tag.place)
        root = self._once((name, way), self._read_document, name, tag.place)
        self._ways[root.file] = *way, real
        return root

    def _read_document(self, name: str, place: Place) -> Node:
        meter.charge(1000, place)
        return self._paths.document(name, place, OF_FILES)

    def check_size(self, value: Value, tag: Node) -> None:
        if value.size > limits.FILE_DATA:
            limit = limits.spell(limits.FILE_DATA)
            raise error(f"{tag.tag} expands past the limit of {limit}", tag.place)
        if self._depth(value) > limits.NESTING:
            raise error(f"this is nested past the limit of {limits.NESTING} levels", tag.place)

    def _measure_depth(self, value: Value) -> int:
        if not isinstance(value.data, dict | list):
            return 0
        return 1 + max(map(self._depth, children(value).values()), default=0)


class _FileTerm(Unresolved):
    """A tag that names a file. Its path may hold references, so only a cluster tells which."""

    def __init__(self, node: Node, path: Term, as_helm: bool, files: _FileTags) -> None:
        self.node, self._path, self._as_helm, self._files = node, path, as_helm, files

    def open(self, scope: Scope) -> Value | MapTerm:
        meter.charge(20, self.node)
        content = self._files.content(self.node, self._path.evaluate(scope), self._as_helm)
        opened = content.open(scope)
        if isinstance(opened, Value):
            self._files.check_size(opened, self.node)
        return opened

    def evaluate(self, scope: Scope) -> Value:
        value = self.open(scope).evaluate(scope)
        self._files.check_size(value, self.node)
        return value


class _FileText(Unresolved):
    """A file's text as defined at its tag, and leading on to the file."""

    def __init__(self, text: Term, node: Node, layer: Layer, of_path: tuple[Value, ...]) -> None:
        self._text = text
        self._at_tag = cache(lambda value: Value(value.data, node, layer, "", (value, *of_path)))

    def evaluate(self, scope: Scope) -> Value:
        return self._at_tag(self._text.evaluate(scope))
