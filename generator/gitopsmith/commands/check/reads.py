"""Which values a chart's templates can read, whatever features are on.

The templates are followed with paths in place of values, into every branch. The answer is a tree
of the keys that they name. Where a value goes somewhere that is not followed, such as `toYaml`,
all that lies below it counts as read.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from gitopsmith.base.place import File
from gitopsmith.base.trees import Map
from gitopsmith.kube.chart_template import ChartTemplate, TemplateBody
from gitopsmith.kube.gotemplate.parse import Action, Operand, Pipeline

ANY = "\0any"  # in the tree: each key or item
WHOLE = "\0whole"  # in the tree: this is passed on with all that it holds

Path = tuple[str, ...]
# What an expression holds: pairs of a place inside its result, and the value that lies there.
# `dict "a" .Values.b` holds (("a",), ("b",)).
Holds = frozenset[tuple[Path, Path]]
Variables = dict[str, set[tuple[Path, Path]]]

_NOTHING: Holds = frozenset()
_VALUES: Holds = frozenset([((), ())])
_CONTEXT: Holds = frozenset([(("Values",), ())])
_DEEPEST, _MOST_STEPS = 16, 2_000_000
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
    pass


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
    templates: Iterable[TemplateBody], named: dict[str, TemplateBody], own: Iterable[str] = ()
) -> Map:
    """The `own` named templates count even without a call: its name may be computed."""
    reader = _Reader(named)
    try:
        for body in templates:
            reader.run(body, _CONTEXT)
        for name in set(own) - {name for name, _ in reader.calls}:
            reader.run(named[name], _NOTHING)
    except (_TooLong, RecursionError):
        reader.tree[WHOLE] = {}
    return reader.tree


def add_path(tree: Map, path: Iterable[str]) -> None:
    for key in path:
        tree = tree.setdefault(key, {})


class _Reader:
    def __init__(self, named: dict[str, TemplateBody]) -> None:
        self.tree: Map = {}
        self.calls: set[tuple[str, Holds]] = set()
        self._named, self._steps = named, 0
        self._running: list[str] = []
        self._walks_a_path = False

    def run(self, body: TemplateBody, dot: Holds) -> None:
        outer, self._walks_a_path = self._walks_a_path, False
        self._block(body, {".": set(dot), "$": set(dot)})
        self._walks_a_path = outer

    def _block(self, body: TemplateBody, outer: Variables) -> None:
        variables = dict(outer)  # `:=` hides an outer variable, and `=` adds to it
        for part in body:
            if isinstance(part, Action) and part.keyword in ("print", "if", "with", "range"):
                self._action(part, variables)

    def _action(self, action: Action, outer: Variables) -> None:
        pipeline, variables = action.pipeline, outer if action.keyword == "print" else dict(outer)
        holds = self._pipeline(pipeline, variables)
        if action.keyword == "range":
            holds = self._field(holds, ANY)
            variables |= {key: set() for key in pipeline.variables[:-1]}
        self._bind(pipeline, holds, variables)
        if action.keyword == "print":
            self._passed_on(_NOTHING if pipeline.variables else holds)
            return
        self._block(action.body, variables | ({} if action.keyword == "if" else {".": set(holds)}))
        self._block(action.otherwise, variables)

    def _bind(self, pipeline: Pipeline, holds: Holds, variables: Variables) -> None:
        for name in pipeline.variables[-1:]:
            if not pipeline.assigns:
                variables[name] = set()
            variables.setdefault(name, set()).update(holds)

    def _pipeline(self, pipeline: Pipeline, variables: Variables) -> Holds:
        piped: list[_Argument] = []
        for head, *rest in pipeline.commands:
            arguments = [self._argument(each, variables) for each in rest] + piped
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
            self._passed_on(_joined(arguments))  # to a method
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
                self._passed_on(_joined(rest))
            case "index" | "get" | "hasKey":
                found = self._along(self._start(first, rest, variables), rest)
                return _NOTHING if name == "hasKey" else found
            case "dig" if len(arguments) > 2:
                return self._along(arguments[-1].holds, arguments[:-2]) | arguments[-2].holds
            case "keys":
                self._field(_joined(arguments), ANY)
            case "first" | "last":
                return self._field(first.holds, "0" if name == "first" else ANY)
            case "dict" | "list" | "concat" | "append":
                return self._collection(name, arguments)
            case "include" | "tpl" | "set":
                return self._leaving(name, first, _joined(rest))
            case _ if name in _MERGES:
                return self._merge(first, _joined(rest), variables)
            case _:
                self._passed_on(_joined(arguments))
        return _NOTHING

    def _start(self, first: _Argument, keys: list[_Argument], variables: Variables) -> Holds:
        """A helper that walks a dotted path is given that of a key which the chart has anyway."""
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

    def _leaving(self, function: str, first: _Argument, rest: Holds) -> Holds:
        """A call that may take its other arguments where they cannot be followed."""
        name = first.key
        if function == "include" and name in self._named and name not in self._running:
            if (name, rest) not in self.calls:
                self.calls.add((name, rest))
                self._running.append(name)
                self.run(self._named[name], rest)
                self._running.pop()
            return _NOTHING
        # The context is left out: wherever it ends up, what is read from `.Values` is seen.
        self._passed_on(frozenset(x for x in rest if x[1] or x[0][-1:] != ("Values",)))
        if function == "set":
            return first.holds
        self._passed_on(first.holds)
        return _NOTHING

    def _merge(self, first: _Argument, rest: Holds, variables: Variables) -> Holds:
        """It changes its first argument."""
        if first.variable in variables:
            variables[first.variable].update(rest)
        return first.holds | rest

    def _along(self, holds: Holds, keys: list[_Argument]) -> Holds:
        for each in keys:
            holds = self._field(holds, each.key)
        return holds

    def _field(self, holds: Holds, name: str) -> Holds:
        found = set(_VALUES if name == "Values" else ())
        for inside, path in holds:
            if inside:
                if name == inside[0] or ANY in (name, inside[0]):
                    found.add((inside[1:], path))
            elif name == "AsMap":
                found.add((inside, path))
            elif name in _METHODS or len(path) > _DEEPEST:
                add_path(self.tree, (*path, WHOLE))
            else:
                add_path(self.tree, (*path, name))
                found.add(((), (*path, name)))
        return frozenset(found)

    def _inside(self, key: str, holds: Holds) -> Holds:
        self._passed_on(frozenset(each for each in holds if len(each[0]) > _DEEPEST))
        return frozenset(((key, *at), path) for at, path in holds if len(at) <= _DEEPEST)

    def _passed_on(self, holds: Holds) -> None:
        for _, path in holds:
            add_path(self.tree, (*path, WHOLE))


def _joined(arguments: list[_Argument]) -> Holds:
    return _NOTHING.union(*(each.holds for each in arguments))
