"""Why a key of one deployment has its value: what won, what it refers to, and what lost."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import takewhile
from typing import NamedTuple

from gitopsmith.analysis.trace.definitions import (
    Spot,
    Stack,
    before_each_layer,
    definitions,
    objects_like,
    paths_in,
    spot,
    stack_of,
    tag_on_the_way,
)
from gitopsmith.analysis.trace.origins import (
    OBJECT_LISTS,
    Origin,
    Trees,
    origins,
    with_named_objects,
)
from gitopsmith.base.place import Place
from gitopsmith.base.trees import Json, children, find
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import APPEND, MERGE, OF_FILES, REPLACE, UNSET
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import GitopsmithError, Problems, error, nearest, some
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.filters import InvalidReference
from gitopsmith.resolve.scope import ClusterScope, ServiceScope
from gitopsmith.resolve.terms import Undefined
from gitopsmith.resolve.value import DEFAULT, Value
from gitopsmith.spec.references import KeyPath, from_start
from gitopsmith.spec.shape import describe

_Address = tuple[KeyPath, ServiceScope]  # a path, and whose it is


class Step(NamedTuple):
    """`key` is the path of a reference; it is empty where a filter hides that."""

    origin: Origin
    key: KeyPath
    overridden: list[Value]

    def as_data(self) -> dict[str, Json]:
        data = self.origin.as_data()
        if self.origin.depth:
            data |= {"key": str(self.key), "overridden": _overridden_data(self.overridden)}
        return data


class Explanation(NamedTuple):
    key: KeyPath
    value: Value
    steps: list[Step]  # the first is the definition that won

    def as_data(self, parts: Sequence[Explanation] = ()) -> dict[str, Json]:
        """The leaves of a map or a list may each come from another layer."""
        return {
            "value": self.value.plain(),
            "origins": [step.as_data() for step in self.steps],
            "overridden": _overridden_data(self.steps[0].overridden),
        } | ({"leaves": {str(each.key): each.as_data() for each in parts}} if parts else {})


def _overridden_data(values: list[Value]) -> list[dict[str, Json]]:
    return [Origin(value).as_data() for value in values]


class Explainer:
    def __init__(
        self,
        estate: Estate,
        deployment: Deployment,
        trees: Trees | None = None,
        cluster: ClusterScope | None = None,
    ) -> None:
        """To pass the last two saves work where many deployments are explained."""
        self.deployment = deployment
        scope = (cluster or estate.scope(deployment.cluster.name)).service(deployment.service.name)
        assert scope
        self.scope = scope
        self._stack, self._objects_like = cache(stack_of), cache(objects_like)
        self._reachable = cache(_reachable)
        self.tree = with_named_objects((trees or Trees(estate)).of(deployment))

    @cached_property
    def _inputs(self) -> dict[str, Value]:
        return _inputs(self.deployment, self.scope)

    def everything(self) -> list[Explanation]:
        return [self.explain_value(key, leaf) for key, leaf in self.tree.leaves()]

    def explain(self, key: KeyPath) -> Explanation:
        return self.explain_value(*self._find(key))

    def parts(self, whole: Explanation) -> list[Explanation]:
        """Each leaf of a map or a list."""
        leaves = whole.value.leaves(whole.key)
        return [self.explain_value(key, leaf) for key, leaf in leaves if leaf is not whole.value]

    def _find(self, key: KeyPath) -> tuple[KeyPath, Value]:
        found = Value(self.tree.data | self._inputs, self.tree.node, DEFAULT)
        steps: list[str] = []
        for step in key:
            entries = children(found)
            if len(steps) == 1 and steps[0] in OBJECT_LISTS:  # `show` numbers the objects
                step = {str(at): name for at, name in enumerate(entries)}.get(step, step)
            if isinstance(found.data, list):
                step = from_start(step, len(entries))
            if step not in entries:
                raise self._not_set(key, KeyPath(steps), found)
            found = entries[step]
            steps.append(step)
        return KeyPath(steps), found

    def explain_value(self, key: KeyPath, value: Value) -> Explanation:
        steps: list[Step] = []
        trail: list[tuple[Value, _Address | None]] = []
        for origin in origins(value):
            del trail[origin.depth :]
            if trail:
                address = self._follow(*trail[-1], origin.value)
                lost = self._lost_in_reference(address, origin.value) if address else []
            else:
                address, lost = (key, self.scope), self._lost(key, value)
            trail.append((origin.value, address and (address[0], _owner(*address))))
            steps.append(Step(origin, address[0] if address else KeyPath(), lost))
        return Explanation(key, value, steps)

    def _follow(self, value: Value, address: _Address | None, source: Value) -> _Address | None:
        """The path by which one of a value's references has reached this source."""
        if address is None:
            return None
        key, scope = address
        if value.node.tag in OF_FILES and source.node.file is not value.node.file:
            return KeyPath(), scope  # the file's own references are the same service's
        found = self._reachable(value.node, scope).get(spot(source), [])
        paths = [path for path, leaf in found if leaf.same(source)]
        # The leaves of a map that is itself a reference all lie on one spot.
        paths.sort(key=lambda path: list(map(str.__ne__, path[::-1], key[::-1])))
        return (paths[0], scope) if paths else None

    def _lost(self, key: KeyPath, value: Value) -> list[Value]:
        root, path = key[0], key[1:]
        if root == "externalSecret":
            inputs = self._inputs["secrets"].leaves(("secrets",))
            given = next((path for path, leaf in inputs if spot(leaf) == spot(value)), None)
            return self._lost(given, value) if given else []
        if root in OBJECT_LISTS and path:
            body = self.tree.at(*key[:2])
            return _losers(self._objects_like(body, root, self.scope), path[1:], self.scope)
        if root in (*OBJECT_LISTS, "valuesFiles"):  # every layer's count
            return []
        return _losers(self._stack(root, self.scope), path, self.scope, value)

    def _lost_in_reference(self, address: _Address, value: Value) -> list[Value]:
        path, scope = address[0], _owner(*address)
        if not path:
            return []
        if path[0] in ("service", "services"):
            path = KeyPath(path[1 if path[0] == "service" else 2 :])
        elif path[0] != "shared":
            return []
        if path[0] == "secret":
            path = KeyPath(("secrets", "name"))
        return _losers(self._stack(path[0], scope), path[1:], scope, value)

    def _not_set(self, key: KeyPath, reached: KeyPath, last: Value) -> GitopsmithError:
        on = f"{self.deployment.service.name} on {self.deployment.cluster.name}"
        lines = [f"{key} is not set for {on}"]
        place = None
        if not isinstance(last.data, dict) and last.layer != DEFAULT:
            place = last.place
            size = f" of length {len(last.data)}" if isinstance(last.data, list) else ""
            lines[0] += f": {reached} is {describe(last.data)}{size}"
        tag = tag_on_the_way(self._stack(key[0], self.scope), key[1:], self.scope)
        if tag and tag.tag in (UNSET, REPLACE):
            lines[0], place = f"{key} is not set for {on}: {tag.tag} has left it out", tag.place
        lines.append(f"  searched, highest first: {', '.join(self._searched(key[0]))}")
        if key[0] == "shared":
            help = f"for a shared value, write: gitopsmith explain {key}"
        elif default := self._chart_default(key):
            help = f"the chart's own default is at {default.file.name}:{default.line}"
        elif match := self._nearest(key, reached, last):
            help = f"did you mean {match}?"
        else:
            help = f"{reached or 'a service'} has {some(children(last), 24) or 'no keys'}"
        return error("\n".join(lines), place, help)

    def _nearest(self, key: KeyPath, reached: KeyPath, last: Value) -> KeyPath | None:
        """A key that ends the same way, one whose name holds the dots, or a misspelt step."""
        known = {path[: at + 1]: None for path, _ in self.tree.leaves() for at in range(len(path))}
        typed = ".".join(key)
        for path in sorted(known, key=len):
            if f".{'.'.join(path)}".endswith(f".{typed}"):
                return KeyPath(path)
        if step := nearest(key[len(reached)], children(last)):
            whole = (*reached, step, *key[len(reached) + 1 :])
            return KeyPath(whole if whole in known else (*reached, step))
        return next((KeyPath(p) for p in known if (p[0], p[-1]) == (key[0], key[-1])), None)

    def _searched(self, root: str) -> Iterator[str]:
        stack = self._stack(root, self.scope)
        for each in reversed(self.deployment.layers):
            given = definitions([pair for pair in stack if pair[0] == each.layer], (), self.scope)
            files = [top.node.file.name for top in given if top.node.file is not each.node.file]
            origin = each.layer.origin
            yield f"{origin} (with {some(files, len(files))})" if files else origin

    def _chart_default(self, key: KeyPath) -> Place | None:
        chart = self.deployment.settings.local_chart
        if key[0] != "values" or not chart or "values.yaml" not in chart.files:
            return None
        with suppress(GitopsmithError):
            name = f"{chart.path}/values.yaml"
            parent = find(read_document(chart.files["values.yaml"], name, Problems()), key[1:-1])
            if parent and key[1:] and key[-1] in parent.keys:
                return parent.keys[key[-1]].place
        return None


def _inputs(deployment: Deployment, scope: ServiceScope) -> dict[str, Value]:
    """These settings only lead to others, so they can be asked for but are not listed."""
    node, given = deployment.service.key, deployment.settings.value.data
    inputs = {
        key: given[key] if key in given and given[key].data else Value(unset, node, DEFAULT)
        for key, unset in (("enabled", True), ("secrets", {}))
    }
    lists = [term.evaluate(scope) for key, term in scope.plan.values if key == "valuesFiles"]
    paths = [path for each in lists for path in _items(each)]
    place = (lists[-1].node, lists[-1].layer) if lists else (node, DEFAULT)
    return inputs | {"valuesFiles": Value(paths, *place)}


def _losers(
    stack: Stack, path: tuple[str, ...], scope: ServiceScope, winner: Value | None = None
) -> list[Value]:
    """Without a `winner`, the top of the stack has won whole. Maps that merge do not lose."""
    if winner is None:
        return list(definitions(stack[:-1], path, scope))
    tag = tag_on_the_way(stack, path, scope)
    if tag and tag.tag in (APPEND, MERGE):  # the lower list goes on, and only its scalars can lose
        earlier = () if children(winner) else before_each_layer(stack, path, scope)
        return [each for each in earlier if spot(each) != spot(winner)]
    found = list(definitions(stack, path, scope))
    at = next((at for at, each in enumerate(found) if _holds(each, winner)), None)
    if at is None:
        return found
    merges = isinstance(winner.data, dict)
    merged = list(takewhile(lambda each: merges and isinstance(each.data, dict), found[at + 1 :]))
    return found[:at] + found[at + 1 + len(merged) :]


def _holds(value: Value, part: Value) -> bool:
    return spot(value) == spot(part) or any(_holds(v, part) for v in children(value).values())


def _reachable(node: Node, scope: ServiceScope) -> dict[Spot, list[tuple[KeyPath, Value]]]:
    """Every leaf that the references of a scalar lead to, by its spot."""
    found: dict[Spot, list[tuple[KeyPath, Value]]] = {}
    for reference in paths_in(node):
        with suppress(Undefined, InvalidReference, GitopsmithError):
            for path, leaf in scope.lookup(reference).leaves(reference):
                found.setdefault(spot(leaf), []).append((path, leaf))
    return found


def _owner(path: KeyPath, scope: ServiceScope) -> ServiceScope:
    return (path[:1] == ("services",) and scope.parent.service(path[1])) or scope


def _items(value: Value) -> list[Value]:
    return value.data if isinstance(value.data, list) else [value]
