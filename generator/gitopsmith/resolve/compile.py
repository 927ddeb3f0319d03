"""Turn the nodes of a file into terms."""

import math
import re
from collections.abc import Container

from gitopsmith.base import meter
from gitopsmith.base.yaml.nodes import with_data
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.scalars import spell
from gitopsmith.base.yaml.tags import OF_FILES, REPLACE, TEMPLATE, UNSET
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems
from gitopsmith.resolve.file_tags import FileTags
from gitopsmith.resolve.leaks import Leaks
from gitopsmith.resolve.list_tags import ListEdit, Removal
from gitopsmith.resolve.paths import Paths
from gitopsmith.resolve.scalars import RetypedKey, Scalars
from gitopsmith.resolve.set_syntax import INDEX, is_dotted
from gitopsmith.resolve.template import Template
from gitopsmith.resolve.terms import Broken, KeyedMapTerm, ListTerm, Replace, Term, Unset, map_term
from gitopsmith.resolve.value import Layer, Value
from gitopsmith.spec.lookalikes import check_lookalikes
from gitopsmith.spec.mistakes import Mistakes
from gitopsmith.spec.references import KeyPath, Reference, has_reference, parse
from gitopsmith.spec.shape import Data, PassThrough, Record, Shape, describe
from gitopsmith.system.source import Source

# Both engines turn each object into JSON, which leaves these bare, and then read that as YAML.
_UNDEPLOYABLE = re.compile("[\x7f-\x84\x86-\x9f\ufffe\uffff]")
_NEXT_LINE = "\x85"  # it does not fail, but becomes a space


class Compiler:
    def __init__(self, source: Source, paths: Paths, problems: Problems) -> None:
        self._problems, self.leaks = problems, Leaks(problems)
        self.mistakes = Mistakes(source, problems)
        self.scalars = Scalars(self.mistakes)
        self._file_tags = FileTags(source, paths, self, problems)
        self.referenced: dict[KeyPath, set[Node]] = {}  # each with the texts that name it
        self.defaulted: list[Reference] = []
        self.has_index_keys = False
        self.has_dotted_keys = False
        self._terms: dict[tuple[Node, Layer, bool], Term] = {}

    def references_to(self, services: Container[str]) -> list[Node]:
        """The texts that name one of these services, in the order of their files."""
        paths = (x for x in self.referenced if x[0] == "services" and x[1:] and x[1] in services)
        nodes = {node for path in paths for node in self.referenced[path]}
        return sorted(nodes, key=lambda node: (node.file.name, node.line, node.column))

    def data(self, node: Node, layer: Layer) -> Term:
        """Values, shared values or objects: scalars and keys mean what they mean to Helm."""
        self.leaks.check(node)
        return self._term(node, layer, True)

    def setting(self, node: Node, layer: Layer, shape: Shape) -> Term:
        """A setting. Keys that its shape does not know have been reported, and are left out."""
        if type(shape) in (Data, PassThrough):
            return self.data(node, layer)
        if not isinstance(shape, Record) or not isinstance(node.data, dict) or node.tag:
            return self._term(node, layer, False)
        if any(map(has_reference, node.data)):
            return self._term(node, layer, False)
        known = [key for key in node.data if key in shape.fields]
        entries = {key: self.setting(node.data[key], layer, shape.fields[key]) for key in known}
        return map_term(entries, node, layer)

    def included(self, root: Node, layer: Layer, as_helm: bool) -> Term:
        return self.data(root, layer) if as_helm else self._term(root, layer, False)

    def file_text(self, text: Node, tag: Node, layer: Layer) -> Term:
        """The whole of the file that `!file` or `!template` names."""
        self.leaks.check_file(text, tag)
        self._check_characters(text, tag)
        if tag.tag == TEMPLATE:
            return self._text(text, layer, False, tag)
        # A node without the text, in which nothing can be taken for a reference.
        return Value(text.text, with_data(text, ""), layer)

    def _term(self, node: Node, layer: Layer, as_helm: bool) -> Term:
        if not node.tag:
            return self.without_tag(node, layer, as_helm)
        if fault := _misuse(node):
            self._problems.add(fault)
            return Broken(GitopsmithError(fault))
        if node.tag in OF_FILES:
            return self._file_tags.term(node, self._text(node, layer, False), as_helm)
        if node.tag == UNSET and node.data is None:
            return Unset(node)
        own = self.without_tag(node, layer, as_helm)
        if node.tag == UNSET:
            return Removal(node, own)
        return Replace(own) if node.tag == REPLACE else ListEdit(own, node, layer)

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
        items = [self._term(item, layer, as_helm) for item in node.data]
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
            entries[key] = self._term(child, layer, as_helm)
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
        keyed = list(zip(keys, node.data.values(), strict=False))
        return KeyedMapTerm(keyed, node, layer, lambda item, at: self._term(item, at, as_helm))

    def _text(self, node: Node, layer: Layer, bare: bool, tag: Node | None = None) -> Term:
        """For the text of a whole file, `tag` is its `!template`."""
        meter.charge(len(node.text) // 256)
        check_lookalikes(node, self.mistakes, tag)
        if not has_reference(node.text):
            return Value(node.text, node, layer)
        try:
            parts = parse(node)
            if all(isinstance(part, str) for part in parts):
                return Value("".join(map(str, parts)), node, layer)
            template = Template(parts, node, layer, bare, self.scalars)
            for path in template.paths:
                self.referenced.setdefault(path, set()).add(node)
            self.defaulted += (each for each in template.references if each.has_default)
            return template
        except GitopsmithError as failure:
            self._problems.absorb(failure)
            return Broken(failure)

    def _key(self, node: Node) -> str:
        if isinstance(node.data, str):
            if not node.data.isprintable():
                self._check_characters(node)
            check_lookalikes(node, self.mistakes)
            return node.data
        if node.data is None:
            self._problems.error("a key cannot be null", node.place, "put it in quotes")
        elif spell(node.data) != node.text.lower():
            return RetypedKey.of(node)
        return spell(node.data)

    def _check_characters(self, node: Node, tag: Node | None = None) -> None:
        help = "remove it, or use base64"
        if _NEXT_LINE in node.text:
            message = "both engines turn the control character U+0085 into a space"
            self.mistakes.refuse_unless_allowed(
                "control-character", message, node.place, help, (tag or node).place
            )
        if found := _UNDEPLOYABLE.search(node.text):
            message = f"neither engine can deploy an object that holds U+{ord(found[0]):04X}"
            self._problems.warn(message, node.place, f"the install fails: {help}")


def _misuse(node: Node) -> Problem | None:
    """What is wrong with a tag, whatever lies below it."""
    data, help = node.data, ""
    if node.tag in OF_FILES:
        wanted, fits = "a path", isinstance(data, str) and bool(data)
    elif node.tag == UNSET:
        wanted, fits = "nothing", isinstance(data, dict) or (data is None and not node.text)
    elif node.tag == REPLACE:
        wanted, fits = "a map", isinstance(data, dict) or has_reference(data)
        help = "all else replaces without a tag"
    else:
        wanted, fits = "a list", isinstance(data, list) or has_reference(data)
        help = "maps merge without a tag" if isinstance(data, dict) else f"write {node.tag} [a, b]"
    given = "nothing" if data in (None, "") and not node.text else describe(data)
    return None if fits else Problem(f"{node.tag} takes {wanted}, not {given}", node.place, help)
