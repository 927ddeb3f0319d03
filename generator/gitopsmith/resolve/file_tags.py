"""`!file`, `!template` and `!include`: a value that lies in a file of its own."""

from __future__ import annotations

import posixpath
from collections.abc import Callable
from functools import cache, reduce
from typing import Protocol

from gitopsmith.base import limits, meter
from gitopsmith.base.place import File, Place
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import INCLUDE, OF_FILES
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.memo import Memo
from gitopsmith.problems.problem import Problems, error
from gitopsmith.resolve.paths import Paths
from gitopsmith.resolve.terms import MapTerm, Scope, Term, map_term, merge
from gitopsmith.resolve.value import Layer, Value
from gitopsmith.system.source import Source, with_final_newline, with_unix_newlines


class Compiles(Protocol):
    def included(self, root: Node, layer: Layer, as_helm: bool) -> Term: ...

    def file_text(self, text: Node, tag: Node, layer: Layer) -> Term: ...


class FileTags:
    """Each file is read once for each way that leads to it."""

    def __init__(
        self, source: Source, paths: Paths, compiler: Compiles, problems: Problems
    ) -> None:
        self._source, self._paths, self._compiler = source, paths, compiler
        self._problems, self._once = problems, Memo()
        self._ways: dict[File, tuple[str, ...]] = {}  # the files that include it, and itself
        self._depth = cache(self._measure)

    def term(self, tag: Node, path: Term, as_helm: bool) -> Term:
        def content(found: Value) -> Term:
            return self._once((found, as_helm), self._content, tag, found, as_helm)

        return _FileTerm(tag, path, content, self._check_size)

    def _content(self, tag: Node, path: Value, as_helm: bool) -> Term:
        name, matches = self._paths.find(path)
        layer = path.layer.varying_by(path.varies_by)  # those of the path have chosen the file
        if matches is None and self._source.kind(name) == "folder":
            raise error(f"{name} is a folder", tag.place, f"write {name}/* for its files")
        if tag.tag == INCLUDE:
            roots = (self._document(each, tag) for each in matches or [name])
            return reduce(merge, (self._compiler.included(x, layer, as_helm) for x in roots))
        if matches is None:
            return self._text(name, tag, layer, path)
        texts: dict[str, Term] = {}
        for each in matches:
            if (key := posixpath.basename(each)) in texts:
                message = f"{name} matches two files with the name {key}"
                raise error(message, tag.place, "the name is the key: rename one")
            texts[key] = self._text(each, tag, layer, path)
        return map_term(texts, tag, layer)

    def _text(self, name: str, tag: Node, layer: Layer, path: Value) -> Term:
        node = self._once(("text", name), self._read_text, name, tag.place)
        return _Text(self._compiler.file_text(node, tag, layer), tag, layer, path.sources)

    def _read_text(self, name: str, place: Place) -> Node:
        content = with_unix_newlines(self._paths.read(name, place))
        help = "if it is text, save it as UTF-8; if not, keep its base64 in a file"
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise error(f"{name} is binary, or its encoding is not UTF-8", place, help) from None
        if "\0" in text:
            raise error(f"{name} is binary, or its encoding is not UTF-8", place, help)
        node = Node(text, File(name, text), 1)
        node.text, node.bare = text, True
        return node

    def _document(self, name: str, tag: Node) -> Node:
        way = self._ways.get(tag.file) or (self._source.real(tag.file.name),)
        if (real := self._source.real(name)) in way:
            cycle = " -> ".join([*way[way.index(real) :], real])
            raise error(f"files include each other in a cycle: {cycle}", tag.place)
        if len(way) > limits.REFERENCE_CHAIN:
            message = f"files include others past the limit of {limits.REFERENCE_CHAIN} steps"
            raise error(message, tag.place)
        return self._once((name, way), self._read_document, name, (*way, real), tag.place)

    def _read_document(self, name: str, way: tuple[str, ...], place: Place) -> Node:
        meter.charge(1000, place)
        content = with_final_newline(self._paths.read(name, place))
        root = read_document(content, name, self._problems, OF_FILES)
        self._ways[root.file] = way
        return root

    def _check_size(self, value: Value, tag: Node) -> None:
        if value.size > limits.FILE_DATA:
            limit = limits.spell(limits.FILE_DATA)
            raise error(f"{tag.tag} expands past the limit of {limit}", tag.place)
        if self._depth(value) > limits.NESTING:
            raise error(f"this is nested past the limit of {limits.NESTING} levels", tag.place)

    def _measure(self, value: Value) -> int:
        if not isinstance(value.data, dict | list):
            return 0
        items = value.data.values() if isinstance(value.data, dict) else value.data
        meter.charge(2 * len(items))
        return 1 + max(map(self._depth, items), default=0)


class _FileTerm:
    """Its path may hold references, so which file it is shows only on a cluster."""

    def __init__(
        self,
        node: Node,
        path: Term,
        content: Callable[[Value], Term],
        check: Callable[[Value, Node], None],
    ) -> None:
        self.node, self._path, self._content, self._check = node, path, content, check

    def open(self, scope: Scope) -> Value | MapTerm:
        meter.charge(20, self.node)
        opened = self._content(self._path.evaluate(scope)).open(scope)
        if isinstance(opened, Value):
            self._check(opened, self.node)
        return opened

    def evaluate(self, scope: Scope) -> Value:
        value = self.open(scope).evaluate(scope)
        self._check(value, self.node)
        return value


class _Text:
    """A file's text as defined at its tag, and leading on to the file."""

    def __init__(self, text: Term, node: Node, layer: Layer, of_path: tuple[Value, ...]) -> None:
        self._text = text
        self._at_tag = cache(lambda found: Value(found.data, node, layer, "", (found, *of_path)))

    def evaluate(self, scope: Scope) -> Value:
        return self._at_tag(self._text.evaluate(scope))

    open = evaluate
