"""What each value has overridden, as `explain` says, without asking it about every leaf."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from functools import cache
from typing import NamedTuple

from gitopsmith.analysis.trace.definitions import LayerTerms, layer_terms
from gitopsmith.analysis.trace.explain import Explainer, Trace
from gitopsmith.analysis.trace.origins import OBJECT_LISTS, DeploymentTrees
from gitopsmith.base.trees import children
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.terms import MapTerm
from gitopsmith.resolve.value import Value
from gitopsmith.spec.references import KeyPath, paths_in

_SAME_FOR_ALL_SERVICES = ("shared", "cluster", "project")


class Overridden(NamedTuple):
    """What a value has overridden. `below` is by key for a map or list, by source for a leaf."""

    values: tuple[Value, ...] = ()
    below: tuple[tuple[Hashable, Overridden], ...] = ()


NOTHING = Overridden()


class OverrideFinder:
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
        below = []
        for root, value in explainer.tree.data.items():
            rivals: LayerTerms | None = []
            if root in ("externalSecret", *OBJECT_LISTS):  # their layers have another shape
                rivals = None if value.data else []
            elif root == "values" or root in written:
                rivals = layer_terms(root, explainer.scope)
            if rivals != [] or self._has_references(value):
                below.append((root, self._of_tree(explainer, (root,), value, rivals)))
        return explainer.tree, _pruned((), below)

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
        below = [
            (
                key,
                self._of_tree(explainer, (*path, key), item, rivals and _rivals_below(rivals, key)),
            )
            for key, item in items.items()
            if rivals != [] or self._has_references(item)
        ]
        return _pruned((), below)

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
