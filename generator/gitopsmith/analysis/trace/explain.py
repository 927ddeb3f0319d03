"""Why a key of one deployment has its value: what won, what it refers to, and what lost."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

from gitopsmith.analysis.trace.definitions import (
    Position,
    definitions,
    objects_like,
    overridden,
    position,
    stack_of,
    tag_on_the_way,
)
from gitopsmith.analysis.trace.origins import (
    OBJECT_LISTS,
    Origin,
    Trees,
    sources,
    with_named_objects,
)
from gitopsmith.base.place import Place
from gitopsmith.base.trees import Json, children, find
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import OF_FILES, REPLACE, UNSET
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import GitopsmithError, Problems, error, nearest, some
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.scope import ClusterScope, ServiceScope
from gitopsmith.resolve.value import DEFAULT, Value
from gitopsmith.spec.references import KeyPath, from_start, paths_in
from gitopsmith.spec.shape import describe

_Address = tuple[KeyPath, ServiceScope]  # a path, and whose it is


class Trace(NamedTuple):
    """A definition that won, those that it overrode, and the traces of its references.

    The `key` of a source is the path that the reference took. It is empty where a filter hides it.
    """

    key: KeyPath
    value: Value
    overridden: list[Value]
    sources: list[Trace]

    def references(self) -> Iterator[Trace]:
        """The sources at any depth, depth first."""
        for source in self.sources:
            yield source
            yield from source.references()

    def as_data(self, parts: Sequence[Trace] = ()) -> dict[str, Json]:
        """The trace as JSON. `parts` are a map's or a list's leaves, which each have a layer."""
        origins = [Origin(self.value).as_data()]
        for source in self.references():
            way: dict[str, Json] = {
                "key": str(source.key),
                "overridden": _origins_data(source.overridden),
            }
            origins.append(Origin(source.value).as_data() | way)
        data: dict[str, Json] = {
            "value": self.value.plain(),
            "origins": origins,
            "overridden": _origins_data(self.overridden),
        }
        if parts:
            data["leaves"] = {str(part.key): part.as_data() for part in parts}
        return data


def _origins_data(values: list[Value]) -> list[dict[str, Json]]:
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

    def everything(self) -> list[Trace]:
        return [self.trace(key, leaf) for key, leaf in self.tree.leaves()]

    def explain(self, key: KeyPath) -> Trace:
        return self.trace(*self._find(key))

    def parts(self, whole: Trace) -> list[Trace]:
        """Each leaf of a map or a list."""
        leaves = whole.value.leaves(whole.key)
        return [self.trace(key, leaf) for key, leaf in leaves if leaf is not whole.value]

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

    def trace(self, key: KeyPath, value: Value) -> Trace:
        """The trace of one of the deployment's keys, which has that value."""
        traced_sources = self._sources(value, (key, self.scope), seen={value})
        return Trace(key, value, self._overridden(key, value), traced_sources)

    def _sources(self, value: Value, address: _Address | None, seen: set[Value]) -> list[Trace]:
        """The traces of what a value's references led to. Each definition is traced once."""
        traces = []
        for source in sources(value):
            if source in seen:
                continue
            seen.add(source)
            reached = self._follow(value, address, source) if address else None
            path = reached[0] if reached else KeyPath()
            lost = self._overridden_in_reference(reached, source) if reached else []
            traces.append(Trace(path, source, lost, self._sources(source, reached, seen)))
        return traces

    def _follow(self, value: Value, address: _Address, source: Value) -> _Address | None:
        """The path by which one of a value's references has reached this source."""
        key, scope = address
        if value.node.tag in OF_FILES and source.node.file is not value.node.file:
            return KeyPath(), scope  # the file's own references are the same service's
        candidates = self._reachable(value.node, scope).get(position(source), [])
        paths = [path for path, leaf in candidates if leaf.same(source)]
        if not paths:
            return None

        # With `db: << shared.db >>`, all leaves of db have the position of that one reference.
        # Prefer the path that ends as the key does: shared.db.host for values.db.host.
        def mismatches_from_the_end(path: KeyPath) -> list[bool]:
            return [a != b for a, b in zip(reversed(path), reversed(key), strict=False)]

        path = min(paths, key=mismatches_from_the_end)
        owner = scope.parent.service(path[1]) if path[0] == "services" else None
        return path, owner or scope

    def _overridden(self, key: KeyPath, value: Value) -> list[Value]:
        root, path = key[0], key[1:]
        if root == "externalSecret":
            inputs = self._inputs["secrets"].leaves(("secrets",))
            given = next((path for path, leaf in inputs if position(leaf) == position(value)), None)
            return self._overridden(given, value) if given else []
        if root in OBJECT_LISTS and path:
            body = self.tree.at(*key[:2])
            replaced = self._objects_like(body, root, self.scope)[:-1]  # the last wins whole
            return list(definitions(replaced, path[1:], self.scope))
        if root in (*OBJECT_LISTS, "valuesFiles"):  # every layer's count
            return []
        return overridden(self._stack(root, self.scope), path, self.scope, value)

    def _overridden_in_reference(self, address: _Address, value: Value) -> list[Value]:
        path, scope = address
        if not path:
            return []
        if path[0] in ("service", "services"):
            path = KeyPath(path[1 if path[0] == "service" else 2 :])
        elif path[0] != "shared":
            return []
        if path[0] == "secret":
            path = KeyPath(("secrets", "name"))
        return overridden(self._stack(path[0], scope), path[1:], scope, value)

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


def _reachable(node: Node, scope: ServiceScope) -> dict[Position, list[tuple[KeyPath, Value]]]:
    """Every leaf that the references of a scalar lead to, by its position."""
    found: dict[Position, list[tuple[KeyPath, Value]]] = {}
    for reference in paths_in(node):
        if value := scope.try_lookup(reference):
            for path, leaf in value.leaves(reference):
                found.setdefault(position(leaf), []).append((path, leaf))
    return found


def _items(value: Value) -> list[Value]:
    return value.data if isinstance(value.data, list) else [value]
