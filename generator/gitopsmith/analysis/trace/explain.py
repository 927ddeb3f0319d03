"""Why the keys of a deployment have their values: what won, what that refers to, and what lost."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

from gitopsmith.analysis.trace.definitions import (
    OBJECT_LISTS,
    DeploymentTrees,
    LayerTerms,
    Position,
    by_name,
    definitions,
    layer_terms,
    origin_data,
    overridden,
    position,
    rival_objects,
    sources,
    tag_on_the_way,
)
from gitopsmith.base.groups import grouped
from gitopsmith.base.place import Place
from gitopsmith.base.trees import Json, children, find
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import OF_FILES, REPLACE, UNSET
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import GitopsmithError, Problems, error, nearest, some
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.scope import ClusterScope, ServiceScope
from gitopsmith.resolve.terms import MapTerm
from gitopsmith.resolve.value import DEFAULT, Value, build
from gitopsmith.spec.references import KeyPath, from_start, paths_in
from gitopsmith.spec.shape import describe

_Address = tuple[KeyPath, ServiceScope]  # a path, and the service in whose scope it is looked up
_KeyedLeaf = tuple[KeyPath, Value]
_SAME_FOR_ALL_SERVICES = ("shared", "cluster", "project")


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
        origins = [origin_data(self.value)]
        for source in self.references():
            way = {"key": str(source.key), "overridden": list(map(origin_data, source.overridden))}
            origins.append(origin_data(source.value) | way)
        data: dict[str, Json] = {
            "value": self.value.plain(),
            "origins": origins,
            "overridden": list(map(origin_data, self.overridden)),
        }
        if parts:
            data["leaves"] = {str(part.key): part.as_data() for part in parts}
        return data


class Explainer:
    """Traces the keys of one deployment. Explainers that share `trees` and `cluster` save work."""

    def __init__(
        self,
        estate: Estate,
        deployment: Deployment,
        trees: DeploymentTrees | None = None,
        cluster: ClusterScope | None = None,
    ) -> None:
        self.deployment = deployment
        scope = (cluster or estate.scope(deployment.cluster.name)).service(deployment.service.name)
        assert scope
        self.scope = scope
        self._layer_terms = cache(layer_terms)
        self._rival_objects = cache(rival_objects)
        self._referenced_leaves = cache(_referenced_leaves)
        tree = (trees or DeploymentTrees(estate)).of(deployment)
        if tree.data["hold"].layer is DEFAULT:  # a hold is listed only where a layer names one
            listed = {key: item for key, item in tree.data.items() if key != "hold"}
            tree = Value(listed, tree.node, DEFAULT)
        named = {key: by_name(objects) for key in OBJECT_LISTS if (objects := tree.data[key].data)}
        self.tree = build(tree.data | named, tree.node, DEFAULT) if named else tree

    @cached_property
    def _input_settings(self) -> dict[str, Value]:
        """The settings that can be asked for, but are not listed. Most only lead to others."""
        node = self.deployment.service.key
        given = self.deployment.settings.value.data
        inputs = {
            key: given[key] if key in given and given[key].data else Value(unset, node, DEFAULT)
            for key, unset in (("enabled", True), ("secrets", {}), ("hold", None))
        }
        files = Value([], node, DEFAULT)
        for key, term in self.scope.plan.values:
            if key == "valuesFiles":  # the lists add up, and stand at the place of the last
                listed = term.evaluate(self.scope)
                paths = listed.data if isinstance(listed.data, list) else [listed]
                files = Value(files.data + paths, listed.node, listed.layer)
        return inputs | {"valuesFiles": files}

    def everything(self) -> list[Trace]:
        return [self.trace(key, leaf) for key, leaf in self.tree.leaves()]

    def explain(self, key: KeyPath) -> Trace:
        """The trace of a key as a user types it. A key that is not set is an error."""
        value = Value(self.tree.data | self._input_settings, self.tree.node, DEFAULT)
        steps: list[str] = []
        for step in key:
            entries = children(value)
            if len(steps) == 1 and steps[0] in OBJECT_LISTS:  # `show` numbers the objects
                step = {str(index): name for index, name in enumerate(entries)}.get(step, step)
            if isinstance(value.data, list):
                step = from_start(step, len(entries))
            if step not in entries:
                raise self._not_set(key, KeyPath(steps), value)
            value = entries[step]
            steps.append(step)
        return self.trace(KeyPath(steps), value)

    def parts(self, whole: Trace) -> list[Trace]:
        """The trace of each leaf of a map or a list."""
        leaves = whole.value.leaves(whole.key)
        return [self.trace(key, leaf) for key, leaf in leaves if leaf is not whole.value]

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
        candidates = self._referenced_leaves(value.node, scope).get(position(source), [])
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
        root, *path = key
        if root == "externalSecret":  # made from `secrets`, so that is where anything has lost
            inputs = self._input_settings["secrets"].leaves(("secrets",))
            given = next((path for path, leaf in inputs if position(leaf) == position(value)), None)
            return self._overridden(given, value) if given else []
        if root in OBJECT_LISTS and path:
            body = self.tree.at(*key[:2])
            replaced = self._rival_objects(body, root, self.scope)[:-1]  # the last wins whole
            return definitions(replaced, path[1:], self.scope)
        if root in (*OBJECT_LISTS, "valuesFiles"):  # the items of all layers add up
            return []
        return overridden(self._layer_terms(root, self.scope), path, self.scope, value)

    def _overridden_in_reference(self, address: _Address, value: Value) -> list[Value]:
        """The definitions that have lost at the path which a reference names."""
        path, scope = address
        if not path:
            return []
        if path[0] in ("service", "services"):
            path = KeyPath(path[1 if path[0] == "service" else 2 :])
        elif path[0] != "shared":
            return []
        if path[0] == "secret":
            path = KeyPath(("secrets", "name"))
        return overridden(self._layer_terms(path[0], scope), path[1:], scope, value)

    def _not_set(self, key: KeyPath, reached: KeyPath, last: Value) -> GitopsmithError:
        """The error for a key that leads only as far as `reached`, whose value is `last`."""
        on = f"{self.deployment.service.name} on {self.deployment.cluster.name}"
        message = f"{key} is not set for {on}"
        place = None
        tagged = tag_on_the_way(self._layer_terms(key[0], self.scope), key[1:], self.scope)
        if tagged and tagged.tag in (UNSET, REPLACE):
            place = tagged.place
            message += f": {tagged.tag} has left it out"
        elif not isinstance(last.data, dict) and last.layer != DEFAULT:
            place = last.place
            size = f" of length {len(last.data)}" if isinstance(last.data, list) else ""
            message += f": {reached} is {describe(last.data)}{size}"
        message += f"\n  searched, highest first: {', '.join(self._searched_layers(key[0]))}"
        if key[0] == "shared":
            help = f"for a shared value, write: gitopsmith explain {key}"
        elif default := self._place_of_chart_default(key):
            help = f"the chart's own default is at {default.file.name}:{default.line}"
        elif match := self._similar_key(key, reached, last):
            help = f"did you mean {match}?"
        else:
            help = f"{reached or 'a service'} has {some(children(last), 24) or 'no keys'}"
        return error(message, place, help)

    def _similar_key(self, key: KeyPath, reached: KeyPath, last: Value) -> KeyPath | None:
        """A key that ends the same way, one whose name holds the dots, or a misspelt step."""
        known = {path[: at + 1]: None for path, _ in self.tree.leaves() for at in range(len(path))}
        typed = ".".join(key)
        for path in sorted(known, key=len):
            if f".{'.'.join(path)}".endswith(f".{typed}"):
                return KeyPath(path)
        if step := nearest(key[len(reached)], children(last)):
            whole = (*reached, step, *key[len(reached) + 1 :])
            return KeyPath(whole if whole in known else (*reached, step))
        same_ends = (path for path in known if (path[0], path[-1]) == (key[0], key[-1]))
        return next(map(KeyPath, same_ends), None)

    def _searched_layers(self, root: str) -> Iterator[str]:
        """The name of each layer, highest first, with the other files that it reads."""
        terms_by_layer = self._layer_terms(root, self.scope)
        for settings in reversed(self.deployment.layers):
            stack = [(layer, term) for layer, term in terms_by_layer if layer == settings.layer]
            files = [value.node.file for value in definitions(stack, (), self.scope)]
            others = [file.name for file in files if file is not settings.node.file]
            name = settings.layer.origin
            yield f"{name} (with {some(others, len(others))})" if others else name

    def _place_of_chart_default(self, key: KeyPath) -> Place | None:
        chart = self.deployment.settings.local_chart
        if key[0] != "values" or not chart or "values.yaml" not in chart.files:
            return None
        with suppress(GitopsmithError):
            name = f"{chart.path}/values.yaml"
            parent = find(read_document(chart.files["values.yaml"], name, Problems()), key[1:-1])
            if parent and key[1:] and key[-1] in parent.keys:
                return parent.keys[key[-1]].place
        return None


def _referenced_leaves(node: Node, scope: ServiceScope) -> dict[Position, list[_KeyedLeaf]]:
    """Every leaf that the references of a scalar lead to, by its position."""
    values = {path: scope.try_lookup(path) for path in paths_in(node)}
    leaves = (keyed for path, value in values.items() if value for keyed in value.leaves(path))
    return grouped((position(leaf), (path, leaf)) for path, leaf in leaves)


class Overridden(NamedTuple):
    """What a value has overridden. `below` is by key for a map or list, by source for a leaf."""

    values: tuple[Value, ...] = ()
    below: tuple[tuple[Hashable, Overridden], ...] = ()


NOTHING = Overridden()


class OverrideFinder:
    """Finds what each value has overridden, without a trace of the leaves that have no rival."""

    def __init__(self, estate: Estate) -> None:
        self._estate = estate
        self._trees = DeploymentTrees(estate)
        self._scope = cache(estate.scope)
        self._has_references = cache(self._find_whether_has_references)
        self._paths = cache(lambda node: tuple(paths_in(node)))
        self._of_references: dict[Hashable, Overridden] = {}

    def of(self, deployment: Deployment) -> tuple[Value, Overridden]:
        """A deployment's tree, and what has lost in it."""
        cluster = self._scope(deployment.cluster.name)
        explainer = Explainer(self._estate, deployment, self._trees, cluster)
        written = {key for layer in explainer.scope.plan.layers for key in layer.options}
        below = {}
        for root, value in explainer.tree.data.items():
            rivals: LayerTerms | None = []
            if root in ("externalSecret", *OBJECT_LISTS):  # their layers have another shape
                rivals = None if value.data else []
            elif root == "values" or root in written:
                rivals = layer_terms(root, explainer.scope)
            below[root] = self._of_tree(explainer, (root,), value, rivals)
        return explainer.tree, _pruned((), below.items())

    def _of_tree(
        self, explainer: Explainer, path: tuple[str, ...], value: Value, rivals: LayerTerms | None
    ) -> Overridden:
        """What has lost in a value. `rivals` are the layers that define its path, if known."""
        if rivals and len(rivals) == 1 and rivals[0][0].origin == value.layer.origin:
            rivals = []  # the only layer is the winner's own
        if rivals == [] and not self._has_references(value):
            return NOTHING
        if not (items := children(value)):
            return self._of_leaf(explainer, KeyPath(path), value, rivals != [])
        below = {
            key: self._of_tree(explainer, (*path, key), item, rivals and _rivals_below(rivals, key))
            for key, item in items.items()
            if rivals != [] or self._has_references(item)
        }
        return _pruned((), below.items())

    def _of_leaf(
        self, explainer: Explainer, key: KeyPath, leaf: Value, has_rivals: bool
    ) -> Overridden:
        if has_rivals:
            return _of_trace(explainer.trace(key, leaf))
        # Most references are to shared values, which lose alike for all services of a cluster.
        cache_key = explainer.scope.parent, self._paths(leaf.node), leaf.sources
        if cache_key in self._of_references:
            return self._of_references[cache_key]
        trace = explainer.trace(key, leaf)
        lost = _of_trace(trace)
        if not lost.values and all(map(_is_same_for_all_services, trace.references())):
            self._of_references[cache_key] = lost
        return lost

    def _find_whether_has_references(self, value: Value) -> bool:
        return bool(value.sources) or any(map(self._has_references, children(value).values()))


def _is_same_for_all_services(source: Trace) -> bool:
    has_references = any(leaf.sources for loser in source.overridden for _, leaf in loser.leaves())
    return not has_references and bool(source.key) and source.key[0] in _SAME_FOR_ALL_SERVICES


def _rivals_below(rivals: LayerTerms, key: str) -> LayerTerms | None:
    """What each layer gives for a key. None if one is no plain map: then `explain` must tell."""
    below: LayerTerms = []
    for layer, term in rivals:
        if not isinstance(term, MapTerm | Value) or not isinstance(term.data, dict):
            return None
        if key in term.data:
            below.append((layer, term.data[key]))
    return below


def _of_trace(trace: Trace) -> Overridden:
    """A trace without its keys, and without the branches in which nothing is overridden."""
    below = [(source.value, _of_trace(source)) for source in trace.sources]
    return _pruned(tuple(trace.overridden), below)


def _pruned(
    overridden: tuple[Value, ...], below: Iterable[tuple[Hashable, Overridden]]
) -> Overridden:
    kept = tuple([(key, lost) for key, lost in below if lost is not NOTHING])
    return Overridden(overridden, kept) if overridden or kept else NOTHING
