"""Terms: data that may still hold references.

Layers are merged as terms, once, and only the references are evaluated for each cluster. A term
remembers its results by their inputs, so clusters that agree share the very same Value.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Protocol

from gitopsmith.base import meter
from gitopsmith.base.trees import merge_maps
from gitopsmith.base.yaml.read import Node
from gitopsmith.problems.problem import GitopsmithError, Problem, error
from gitopsmith.resolve.value import LIVE, Layer, Value
from gitopsmith.spec.references import KeyPath
from gitopsmith.spec.shape import describe


class Scope(Protocol):
    def lookup(self, path: KeyPath) -> Value: ...

    def spend(self, size: int) -> None: ...


class Term(Protocol):
    def open(self, scope: Scope) -> Value | MapTerm:
        """Evaluate no more than it takes to see a map's keys: its entries may refer to others."""

    def evaluate(self, scope: Scope) -> Value: ...


class Undefined(Exception):
    """A path leads nowhere: `known` is what there is after its first `depth` steps."""

    def __init__(self, depth: int, known: Iterable[str], help: str = "") -> None:
        self.depth, self.known, self.help = depth, known, help


def evaluate_all(terms: Collection[Term], scope: Scope, at: Node | None) -> tuple[Value, ...]:
    """The values of some terms, charged to `at`. It goes on after a failure, to find all errors."""
    meter.charge(1 + len(terms), at)
    values = []
    problems: dict[Problem, None] = {}
    for term in terms:
        try:
            values.append(term.evaluate(scope))
        except GitopsmithError as failure:
            problems.update(dict.fromkeys(failure.problems))
            meter.charge(20 + len(failure.problems))
    if problems:
        raise GitopsmithError(*problems)
    return tuple(values)


class ListTerm:
    def __init__(self, items: list[Term], node: Node, layer: Layer) -> None:
        self.items, self.node, self.layer = items, node, layer
        self._results: dict[tuple[Value, ...], Value] = {}

    def evaluate(self, scope: Scope) -> Value:
        items = evaluate_all(self.items, scope, self.node)
        if items not in self._results:
            self._results[items] = Value(list(items), self.node, self.layer)
        return self._results[items]

    open = evaluate


class Unset:
    """`key: !unset`. The map around it takes it out, and so it is never evaluated there."""

    def __init__(self, node: Node) -> None:
        self.node = node

    def evaluate(self, scope: Scope) -> Value:
        help = "write `key: !unset`, or `!unset {name: NAME}` as an item of !merge"
        raise error("!unset cannot stand here", self.node.place, help)

    open = evaluate


class MapTerm:
    """`unset` are the keys that it takes from the map below."""

    def __init__(self, data: dict[str, Term], node: Node, layer: Layer) -> None:
        self.data, self.node, self.layer = data, node, layer
        self._open = {key: term for key, term in data.items() if type(term) is not Value}
        self.unset = {key: term for key, term in self._open.items() if type(term) is Unset}
        for key in self.unset:
            del self.data[key], self._open[key]
        self._results: dict[tuple[Value, ...], Value] = {}

    def open(self, scope: Scope) -> MapTerm:
        return self

    def evaluate(self, scope: Scope) -> Value:
        values = evaluate_all(self._open.values(), scope, self.node)
        result = self._results.get(values)
        if result is None:
            meter.charge(10 + len(self.data) * 2)
            data = self.data.copy()
            data.update(zip(self._open, values, strict=True))
            result = self._results[values] = Value(data, self.node, self.layer)
        return result


def map_term(data: dict[str, Term], node: Node, layer: Layer) -> Value | MapTerm:
    if all(type(term) is Value for term in data.values()):
        return Value(data, node, layer)
    return MapTerm(data, node, layer)


class KeyedMapTerm:
    """A map with references in its keys. `compile` makes an entry's term for a layer."""

    def __init__(
        self,
        entries: list[tuple[Term, Node]],
        node: Node,
        layer: Layer,
        compile: Callable[[Node, Layer], Term],
    ) -> None:
        self.entries, self.node, self.layer, self._compile = entries, node, layer, compile
        self._results: dict[tuple[Value, ...], Value | MapTerm] = {}

    def open(self, scope: Scope) -> Value | MapTerm:
        keys = evaluate_all([key for key, _ in self.entries], scope, self.node)
        if keys not in self._results:
            meter.charge(20 * len(keys))
            data: dict[str, Term] = {}
            for key, (_, node) in zip(keys, self.entries, strict=True):
                if key.varies_by & LIVE:
                    raise error("a key cannot hold a live value", key.place)
                if not isinstance(key.data, str):
                    message = f"a key must be text, not {describe(key.data)}"
                    raise error(message, key.place, "leave out `| typed`")
                if key.data in data:
                    raise error(f"duplicate key {key.data}", key.place, "another key gives it too")
                data[key.data] = self._compile(node, self.layer.varying_by(key.varies_by))
            self._results[keys] = map_term(data, self.node, self.layer)
        return self._results[keys]

    def evaluate(self, scope: Scope) -> Value:
        return self.open(scope).evaluate(scope)


class Broken:
    """A term that could not be made. It fails wherever it is used."""

    def __init__(self, failure: GitopsmithError) -> None:
        self._problems = failure.problems

    def evaluate(self, scope: Scope) -> Value:
        raise GitopsmithError(*self._problems)

    open = evaluate


class MapOnly:
    """A whole layer of values, which must turn out to be a map or nothing."""

    def __init__(self, term: Term, what: str) -> None:
        self._term, self._what = term, what

    @classmethod
    def of(cls, term: Term, what: str) -> Term:
        return term if is_map(term) or type(term) is Replace else cls(term, what)

    def open(self, scope: Scope) -> Value | MapTerm:
        found = self._term.open(scope)
        if is_map(found):
            return found
        if found.data is None:
            return Value({}, found.node, found.layer)
        raise error(f"{self._what} must be a map, not {describe(found.data)}", found.node.place)

    def evaluate(self, scope: Scope) -> Value:
        return self.open(scope).evaluate(scope)


class Edit:
    """A term with a tag, which says what becomes of the term below. Alone, it has none below."""

    def over(self, low: Term) -> Term:
        raise NotImplementedError


class Replace(Edit):
    def __init__(self, own: Term) -> None:
        self._own = MapOnly.of(own, "what follows !replace")

    def open(self, scope: Scope) -> Value | MapTerm:
        return self._own.open(scope)

    def evaluate(self, scope: Scope) -> Value:
        return self._own.evaluate(scope)

    def over(self, low: Term) -> Term:
        return self._own


Replaces = Callable[[Mapping[str, Term], Mapping[str, Term]], bool]


class Overlay:
    """Two terms, of which it is not yet known whether both are maps."""

    def __init__(self, low: Term, high: Term, replaces: Replaces | None = None) -> None:
        self._low, self._high, self._replaces = low, high, replaces
        self._results: dict[tuple[Term, Term], Term] = {}

    def open(self, scope: Scope) -> Value | MapTerm:
        meter.charge(2)
        high = self._high.open(scope)
        if not is_map(high):
            return high
        pair = self._low.open(scope), high
        if pair not in self._results:
            self._results[pair] = merge(*pair, self._replaces)
        return self._results[pair].open(scope)

    def evaluate(self, scope: Scope) -> Value:
        return self.open(scope).evaluate(scope)


def is_map(term: Term) -> bool:
    return type(term) is MapTerm or (type(term) is Value and type(term.data) is dict)


def _is_no_map(term: Term) -> bool:
    return type(term) in (ListTerm, Unset) or (type(term) is Value and type(term.data) is not dict)


def merge(low: Term, high: Term, replaces: Replaces | None = None) -> Term:
    """Maps merge key by key, unless `replaces` says so of their keys. All else replaces."""
    if isinstance(high, Edit):
        return high.over(low)
    if _is_no_map(low) or _is_no_map(high):
        return high
    if not isinstance(low, Value | MapTerm) or not isinstance(high, Value | MapTerm):
        return Overlay(low, high, replaces)
    if replaces and replaces(low.data, high.data):
        return high
    meter.charge(10 + 2 * (len(low.data) + len(high.data)), high.node)
    data = merge_maps(low.data, high.data, merge)
    for key in high.unset if type(high) is MapTerm else ():
        data.pop(key, None)
    # The entries know their own varies_by. The map itself has only those that both sides have.
    layer = high.layer.varying_by(high.layer.varies_by & low.layer.varies_by)
    return map_term(data, high.node, layer)
