"""Which values a chart's templates can read, whatever features are on.

The templates are followed with paths in place of values, into every branch. The answer is a tree
of the keys that they name. Where a value goes somewhere that is not followed, such as `toYaml`,
all that lies below it counts as read.
"""

import re
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from gitopsmith.base.place import File
from gitopsmith.base.trees import Map, TreePath
from gitopsmith.kube.chart_template import ChartTemplate, TemplateBody
from gitopsmith.kube.gotemplate.parse import Action, Operand, Pipeline

ANY = "\0any"  # in the tree: each key or item
WHOLE = "\0whole"  # in the tree: this is passed on with all that it holds

# What an expression holds: pairs of a place inside its result, and the value that lies there.
# `dict "a" .Values.b` holds (("a",), ("b",)).
Holds = frozenset[tuple[TreePath, TreePath]]
Variables = dict[str, set[tuple[TreePath, TreePath]]]

_NOTHING: Holds = frozenset()
_VALUES: Holds = frozenset([((), ())])
_CONTEXT: Holds = frozenset([(("Values",), ())])
_DEEPEST = 16
_MOST_STEPS = 2_000_000
_METHODS = ("YAML", "Table", "PathValue")
_TESTS = {"not", "empty", "len", "eq", "ne", "kindIs", "kindOf", "typeIs", "typeIsLike", "typeOf"}
_CHOICES = {"and", "or", "default", "coalesce", "ternary", "required"}
_COPIES = {"deepCopy", "mustDeepCopy", "omit", "pick", "unset"}
_MERGES = ("merge", "mustMerge", "mergeOverwrite", "mustMergeOverwrite")
_MENTION = re.compile(r"\.Values\b((?:\.\w+)*)")


class _Argument(NamedTuple):
    holds: Holds
    key: str = ANY  # its text, if it is a constant
    variable: str = ""  # its name, if it is no more than a variable


class _TooLong(Exception):
    """The templates take more steps than the limit."""


def readable(template: ChartTemplate) -> ChartTemplate:
    """The template, or if it cannot be parsed, one that prints each value that it mentions."""
    if not template.failure:
        return template
    mentions = "".join(f"{{{{ .Values{path} }}}}" for path in _MENTION.findall(template.file.text))
    return ChartTemplate(File("", mentions))


def parsed(text: str) -> TemplateBody:
    """The body of a text that a chart may run through `tpl`."""
    return readable(ChartTemplate(File("", text))).body


def reads_of(
    templates: Iterable[TemplateBody], named: dict[str, TemplateBody], also_run: Iterable[str] = ()
) -> Map:
    """The tree of the keys that some templates read. A computed name may call any of `also_run`."""
    reader = _ReadTracer(named)
    try:
        for body in templates:
            reader.run(body, _CONTEXT)
        for name in set(also_run) - {name for name, _ in reader.calls}:
            reader.run(named[name], _NOTHING)
    except (_TooLong, RecursionError):
        reader.tree[WHOLE] = {}
    return reader.tree


def add_path(tree: Map, path: Iterable[str]) -> None:
    for key in path:
        tree = tree.setdefault(key, {})


class _ReadTracer:
    """Follows templates, and notes each read in `tree`. A method gives what its part holds."""

    def __init__(self, named: dict[str, TemplateBody]) -> None:
        self.tree: Map = {}
        self.calls: set[tuple[str, Holds]] = set()
        self._named = named
        self._steps = 0
        self._running: list[str] = []
        self._walks_a_path = False

    def run(self, body: TemplateBody, dot: Holds) -> None:
        outer = self._walks_a_path
        self._walks_a_path = False
        self._block(body, {".": set(dot), "$": set(dot)})
        self._walks_a_path = outer

    def _block(self, body: TemplateBody, outer: Variables) -> None:
        variables = dict(outer)  # `:=` hides an outer variable, and `=` adds to it
        for part in body:
            if isinstance(part, Action) and part.keyword in ("print", "if", "with", "range"):
                self._action(part, variables)

    def _action(self, action: Action, outer: Variables) -> None:
        pipeline = action.pipeline
        variables = outer if action.keyword == "print" else dict(outer)
        holds = self._pipeline(pipeline, variables)
        if action.keyword == "range":
            holds = self._field(holds, ANY)
            variables |= {key: set() for key in pipeline.variables[:-1]}
        self._bind(pipeline, holds, variables)
        if action.keyword != "print":
            dot = {} if action.keyword == "if" else {".": set(holds)}
            self._block(action.body, variables | dot)
            self._block(action.otherwise, variables)
        elif not pipeline.variables:
            self._read_whole(holds)

    def _bind(self, pipeline: Pipeline, holds: Holds, variables: Variables) -> None:
        for name in pipeline.variables[-1:]:
            if not pipeline.assigns:
                variables[name] = set()
            variables.setdefault(name, set()).update(holds)

    def _pipeline(self, pipeline: Pipeline, variables: Variables) -> Holds:
        piped: list[_Argument] = []
        for head, *rest in pipeline.commands:
            arguments = [self._argument(term, variables) for term in rest] + piped
            piped = [_Argument(self._term(head, arguments, variables))]
        return piped[0].holds

    def _argument(self, term: Operand, variables: Variables) -> _Argument:
        if term.kind == "constant":
            return _Argument(_NOTHING, term.value)
        name = term.value if term.kind == "variable" and not term.fields else ""
        return _Argument(self._term(term, [], variables), ANY, name)

    def _term(self, term: Operand, arguments: list[_Argument], variables: Variables) -> Holds:
        if term.kind == "function":
            holds = self._function(term.value, arguments, variables)
        elif term.kind == "pipeline":
            holds = self._pipeline(term.value, variables)
            self._bind(term.value, holds, variables)
        else:
            holds = frozenset(variables.get(term.value, ()) if term.kind == "variable" else ())
            self._read_whole(_joined(arguments))  # to a method
        for name in term.fields:
            holds = self._field(holds, name)
        self._steps += 1 + len(holds)
        if self._steps > _MOST_STEPS:
            raise _TooLong
        return holds

    def _function(self, name: str, arguments: list[_Argument], variables: Variables) -> Holds:
        if name in _TESTS or not arguments:
            return _NOTHING
        if name in _CHOICES or name in _COPIES:
            return _joined(arguments)
        first, *rest = arguments
        match name:
            case "split" | "splitList" if first.key == ".":
                self._walks_a_path = True
                self._read_whole(_joined(rest))
            case "index" | "get" | "hasKey":
                holds = self._fields(self._looked_into(first, rest, variables), rest)
                return _NOTHING if name == "hasKey" else holds
            case "dig" if len(arguments) > 2:
                return self._fields(arguments[-1].holds, arguments[:-2]) | arguments[-2].holds
            case "keys":
                self._field(_joined(arguments), ANY)
            case "first" | "last":
                return self._field(first.holds, "0" if name == "first" else ANY)
            case "dict" | "list" | "concat" | "append":
                return self._collection(name, arguments)
            case "include" | "tpl" | "set":
                return self._call(name, first, _joined(rest))
            case _ if name in _MERGES:
                variables.get(first.variable, set()).update(_joined(rest))  # it changes that one
                return _joined(arguments)
            case _:
                self._read_whole(_joined(arguments))
        return _NOTHING

    def _looked_into(self, first: _Argument, keys: list[_Argument], variables: Variables) -> Holds:
        """What `index` or `get` looks into. A walk along a dotted path skips `.Values`.

        The helper that walks is given the path of a key which the chart has anyway.
        """
        if not (self._walks_a_path and keys and keys[0].key == ANY):
            return first.holds
        variables.get(first.variable, set()).difference_update(_VALUES)  # it has moved on
        return first.holds - _VALUES

    def _collection(self, function: str, arguments: list[_Argument]) -> Holds:
        if function == "concat":
            return self._inside(ANY, self._field(_joined(arguments), ANY))
        if function == "append":
            return arguments[0].holds | self._inside(ANY, _joined(arguments[1:]))
        entries = [(str(at), item) for at, item in enumerate(arguments)]
        if function == "dict":
            pairs = zip(arguments[::2], arguments[1::2], strict=False)
            entries = [(name.key, item) for name, item in pairs]
        return _NOTHING.union(*(self._inside(key, item.holds) for key, item in entries))

    def _call(self, function: str, first: _Argument, rest: Holds) -> Holds:
        """Follow `include`, `tpl` or `set`, which may take `rest` where it cannot be followed."""
        name = first.key
        if function == "include" and name in self._named and name not in self._running:
            if (name, rest) not in self.calls:
                self.calls.add((name, rest))
                self._running.append(name)
                self.run(self._named[name], rest)
                self._running.pop()
            return _NOTHING
        # The context is left out: wherever it ends up, what is read from `.Values` is seen.
        self._read_whole((at, path) for at, path in rest if path or at[-1:] != ("Values",))
        if function == "set":
            return first.holds
        self._read_whole(first.holds)
        return _NOTHING

    def _fields(self, holds: Holds, keys: list[_Argument]) -> Holds:
        return reduce(self._field, (argument.key for argument in keys), holds)

    def _field(self, holds: Holds, name: str) -> Holds:
        in_field = set(_VALUES if name == "Values" else ())
        for inside, path in holds:
            if inside:
                if name == inside[0] or ANY in (name, inside[0]):
                    in_field.add((inside[1:], path))
            elif name == "AsMap":
                in_field.add((inside, path))
            elif name in _METHODS or len(path) > _DEEPEST:
                add_path(self.tree, (*path, WHOLE))
            else:
                add_path(self.tree, (*path, name))
                in_field.add(((), (*path, name)))
        return frozenset(in_field)

    def _inside(self, key: str, holds: Holds) -> Holds:
        """What a map or list holds, if `holds` is put into it under a key."""
        self._read_whole((at, path) for at, path in holds if len(at) > _DEEPEST)
        return frozenset(((key, *at), path) for at, path in holds if len(at) <= _DEEPEST)

    def _read_whole(self, holds: Iterable[tuple[TreePath, TreePath]]) -> None:
        for _, path in holds:
            add_path(self.tree, (*path, WHOLE))


def _joined(arguments: list[_Argument]) -> Holds:
    return _NOTHING.union(*(argument.holds for argument in arguments))
