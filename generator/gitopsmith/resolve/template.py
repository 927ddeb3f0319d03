"""A string with references in it."""

import posixpath
import re
from functools import cached_property
from typing import Any, NamedTuple

from gitopsmith.base import limits, meter
from gitopsmith.base.yaml.nodes import with_data
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.scalars import spell
from gitopsmith.problems.problem import GitopsmithError, Problem, error, nearest, plural, suggest
from gitopsmith.resolve.filters import (
    FILTERS,
    MOVES_ITEMS,
    READS_NUMBERS,
    InvalidReference,
    check_size,
    text_of,
)
from gitopsmith.resolve.scalars import Scalars
from gitopsmith.resolve.terms import Scope, Undefined
from gitopsmith.resolve.value import LIVE, Layer, Live, Value, build
from gitopsmith.spec.references import ROOTS, KeyPath, Reference

# Go's toJson leaves these as they are, and its YAML reader then refuses or folds them.
UNFIT_FOR_JSON = re.compile("[\x7f-\x9f\ufeff\ufffe\uffff]")


class _InFile(NamedTuple):
    """A scope that knows `file.dir`, which depends on where the reference is written."""

    scope: Scope
    folder: Value

    def lookup(self, path: KeyPath) -> Value:
        return self.folder if path == ("file", "dir") else self.scope.lookup(path)

    def spend(self, size: int) -> None:
        self.scope.spend(size)


class Template:
    def __init__(
        self, parts: list[str | Reference], node: Node, layer: Layer, bare: bool, scalars: Scalars
    ) -> None:
        self.node, self.layer, self._parts = node, layer, parts
        self._scalars = scalars
        self.references = [part for part in parts if isinstance(part, Reference)]
        alone = len(parts) == 1
        for reference in self.references:
            _check(reference, alone)
        self._typed = alone and (bare or ("typed", ()) in self.references[0].filters)
        # Each path to look up, its reference, and whether `default` covers it.
        self._inputs = [
            (path, reference, path is reference.path and reference.has_default)
            for reference in self.references
            for path in reference.paths
        ]
        self._length = sum(len(reference.text) for reference in self.references)
        self.paths = [path for path, _, _ in self._inputs]
        self._names_file = any(path[0] == "file" for path in self.paths)
        self._cost = len(self._inputs) + self._length // 32
        self._literal = sum(len(part) for part in parts if isinstance(part, str))
        self._results: dict[tuple[Value | None, ...], Value] = {}
        self._problems: dict[tuple[Reference, str], Problem] = {}

    def evaluate(self, scope: Scope) -> Value:
        meter.charge(self._cost, self.node)
        if self._names_file:
            scope = _InFile(scope, self._folder)
        inputs: tuple[Value | None, ...]
        try:
            inputs = tuple(map(scope.lookup, self.paths))
        except (Undefined, InvalidReference, GitopsmithError):
            inputs = self._look_up_each(scope)
        result = self._results.get(inputs)
        if result is None:
            result = self._results[inputs] = self._combine(inputs, scope)
        return result

    open = evaluate

    @cached_property
    def _folder(self) -> Value:
        folder = posixpath.dirname(self.node.file.name) or "."
        return Value(folder, with_data(self.node, folder), self.layer)

    def _look_up_each(self, scope: Scope) -> tuple[Value | None, ...]:
        """None for a path that `default` covers. All other failures are raised together."""
        inputs: list[Value | None] = []
        problems: list[Problem] = []
        for path, reference, optional in self._inputs:
            try:
                inputs.append(scope.lookup(path))
            except Undefined as missing:
                inputs.append(None)
                # An argument of `default` is needed only if the path before it may be undefined.
                spare = _is_fallback(path, reference) and inputs[-2] is not None
                if not optional and (not spare or reference.path[0] == "live"):
                    problems.append(self._undefined(reference, path, missing))
            except InvalidReference as failure:
                inputs.append(None)
                problems.append(self._problem(reference, failure))
            except GitopsmithError as failure:
                inputs.append(None)
                problems += failure.problems
        if problems:
            meter.charge(len(problems))
            raise GitopsmithError(*dict.fromkeys(problems))
        return tuple(inputs)

    def _combine(self, inputs: tuple[Value | None, ...], scope: Scope) -> Value:
        meter.charge(10 + self._length // 2 + self._literal // 16, self.node)
        sources = tuple(filter(None, inputs))
        found = dict(zip(self.paths, inputs, strict=True))
        for path, source in found.items():
            if source is not None:
                self._scalars.check_words(source, path)
        pieces: list[str] = []
        size, reference = 0, self.references[0]
        try:
            for part in self._parts:
                if isinstance(part, str):
                    pieces.append(part)
                    continue
                reference = part
                value = self._filtered(part, found, scope) if part.filters else found[part.path]
                assert value is not None
                check_size(size := size + value.size)
                scope.spend(value.size)
                if self._typed:
                    return self._adopt(value, sources, 0)
                pieces.append(text_of(value))
            return Value(_joined(pieces), self.node, self.layer, "", sources)
        except InvalidReference as failure:
            raise GitopsmithError(self._problem(reference, failure)) from None

    def _filtered(
        self, reference: Reference, found: dict[KeyPath, Value | None], scope: Scope
    ) -> Value | None:
        def argument(given: object) -> Any:
            if type(given) is KeyPath:
                return found[given]
            built = build(given, self.node, self.layer)
            meter.charge(built.size // 16)
            return built

        value = found[reference.path]
        for name, given in reference.filters:
            arguments = [argument(each) for each in given]
            if name == "default" and reference.path[0] == "live" and value and arguments[0]:
                if arguments[0].varies_by & LIVE:
                    raise InvalidReference("the default of a live value cannot be live")
                field = value.data.parts[0]._replace(default=text_of(arguments[0]))
                value = Value(Live([field]), value.node, value.layer)
            elif name == "default":
                value = value or arguments[0]
            elif name != "typed":
                assert value is not None
                is_live = any(each.varies_by & LIVE for each in (value, *arguments))
                if is_live and name not in MOVES_ITEMS:
                    help = "the engine fills it in later, so only `default` can apply"
                    raise InvalidReference(f"`{name}` cannot be applied to a live value", help)
                if name in READS_NUMBERS:
                    value = self._scalars.checked(value, reference.path)
                meter.charge(sum(each.size for each in (value, *arguments)) // 64)
                value = build(FILTERS[name][0](value, *arguments), self.node, self.layer)
                check_size(value.size)
                scope.spend(value.size)
        return value

    def _adopt(self, value: Value, sources: tuple[Value, ...], depth: int) -> Value:
        """The same data as defined here, with every leaf leading back to its source."""
        if depth > limits.NESTING:
            message = f"the result is nested past the limit of {limits.NESTING} levels"
            raise InvalidReference(message)
        data = value.data
        if isinstance(data, dict):
            data = {key: self._adopt(item, (item,), depth + 1) for key, item in data.items()}
        elif isinstance(data, list):
            data = [self._adopt(item, (item,), depth + 1) for item in data]
        text = spell(data) if isinstance(data, bool) else value.text
        return Value(data, self.node, self.layer, text, sources)

    def _problem(self, reference: Reference, failure: InvalidReference) -> Problem:
        message, *help = failure.args
        if (reference, message) not in self._problems:
            self._problems[reference, message] = Problem(message, reference.place, *help)
        return self._problems[reference, message]

    def _undefined(self, reference: Reference, path: KeyPath, missing: Undefined) -> Problem:
        message = f"{path} is not defined"
        if (reference, message) in self._problems:
            return self._problems[reference, message]
        parent, rest = path[: missing.depth], path[missing.depth + 1 :]
        if missing.help:
            help = missing.help
        elif match := nearest(path[missing.depth], missing.known):
            help = f"did you mean {KeyPath((*parent, match, *rest))}?"
        elif path[0] == "shared":
            help = "define it under `shared`, or add `| default(…)`"
        else:
            help = suggest(path[missing.depth], missing.known)
        return self._problem(reference, InvalidReference(message, help))


def _is_fallback(path: KeyPath, reference: Reference) -> bool:
    return reference.has_default and reference.filters[0][1][0] is path


def _joined(pieces: list[str]) -> str:
    if Live not in map(type, pieces):
        return "".join(pieces)
    text = Live(part for each in pieces for part in (each.parts if type(each) is Live else [each]))
    if UNFIT_FOR_JSON.search(text):
        raise InvalidReference("text around a live value cannot hold control characters")
    return text


def _check(reference: Reference, alone: bool) -> None:
    root, last = reference.path[0], len(reference.filters) - 1
    if root not in ROOTS:
        help = f"{suggest(root, ROOTS)} (write \\<< for a literal <<)"
        raise error(f"a reference cannot start with {root}", reference.place, help)
    for index, (name, arguments) in enumerate(reference.filters):
        if name not in FILTERS:
            raise error(f"unknown filter {name}", reference.place, suggest(name, FILTERS))
        _, fewest, most = FILTERS[name]
        if not fewest <= len(arguments) <= most:
            bound, count = ("least", fewest) if len(arguments) < fewest else ("most", most)
            message = f"`{name}` takes at {bound} {count} {plural('argument', count)}"
            raise error(message, reference.place)
        if name == "default" and index:
            help = "it covers only an undefined path"
            raise error("`default` must be the first filter", reference.place, help)
        if name == "typed" and not (alone and index == last):
            message = "`typed` must be the last filter of a reference that stands alone"
            raise error(message, reference.place)
