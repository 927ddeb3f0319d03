"""What each value has overridden, as `explain` says, without asking it about every leaf."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from functools import cache
from typing import NamedTuple

from gitopsmith.analysis.trace.definitions import Stack, paths_in, stack_of
from gitopsmith.analysis.trace.explain import Explainer, Step
from gitopsmith.analysis.trace.origins import OBJECT_LISTS, Trees
from gitopsmith.base.trees import children
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.terms import MapTerm
from gitopsmith.resolve.value import Value
from gitopsmith.spec.references import KeyPath

_SAME_FOR_ALL_SERVICES = ("shared", "cluster", "project")


class Lost(NamedTuple):
    """`below` goes on by key for a map or a list, and by source for a leaf."""

    overridden: tuple[Value, ...] = ()
    below: tuple[tuple[Hashable, Lost], ...] = ()


NOTHING = Lost()


class Losses:
    def __init__(self, estate: Estate) -> None:
        self._estate, self._trees = estate, Trees(estate)
        self._scope = cache(estate.scope)
        self._refers = cache(self._find_references)
        self._paths = cache(lambda node: tuple(paths_in(node)))
        self._of_references: dict[Hashable, Lost] = {}

    def of(self, deployment: Deployment) -> tuple[Value, Lost]:
        """A deployment's tree, and what has lost in it."""
        cluster = self._scope(deployment.cluster.name)
        explainer = Explainer(self._estate, deployment, self._trees, cluster)
        written = {key for layer in explainer.scope.plan.layers for key in layer.options}
        below = []
        for root, value in explainer.tree.data.items():
            rivals: Stack | None = []
            if root in ("externalSecret", *OBJECT_LISTS):  # their layers have another shape
                rivals = None if value.data else []
            elif root == "values" or root in written:
                rivals = stack_of(root, explainer.scope)
            if rivals != [] or self._refers(value):
                below.append((root, self._walk(explainer, (root,), value, rivals)))
        return explainer.tree, _lost((), below)

    def _walk(
        self, explainer: Explainer, path: tuple[str, ...], value: Value, rivals: Stack | None
    ) -> Lost:
        """`rivals` are the layers that may define the path. None stands for any."""
        if rivals and len(rivals) == 1 and rivals[0][0].origin == value.layer.origin:
            rivals = []
        if rivals == [] and not self._refers(value):
            return NOTHING
        if not (items := children(value)):
            return self._leaf(explainer, KeyPath(path), value, rivals != [])
        below = [
            (key, self._walk(explainer, (*path, key), item, rivals and _at(rivals, key)))
            for key, item in items.items()
            if rivals != [] or self._refers(item)
        ]
        return _lost((), below)

    def _leaf(self, explainer: Explainer, key: KeyPath, leaf: Value, has_rivals: bool) -> Lost:
        if has_rivals:
            return _nested(explainer.explain_value(key, leaf).steps)
        # Most references are to shared values, which lose alike for all services of a cluster.
        alike = explainer.scope.parent, self._paths(leaf.node), leaf.sources
        if alike in self._of_references:
            return self._of_references[alike]
        steps = explainer.explain_value(key, leaf).steps
        lost = _nested(steps)
        if not lost.overridden and all(map(_is_same_for_all_services, steps[1:])):
            self._of_references[alike] = lost
        return lost

    def _find_references(self, value: Value) -> bool:
        return bool(value.sources) or any(map(self._refers, children(value).values()))


def _is_same_for_all_services(step: Step) -> bool:
    is_plain = not any(leaf.sources for each in step.overridden for _, leaf in each.leaves())
    return is_plain and bool(step.key) and step.key[0] in _SAME_FOR_ALL_SERVICES


def _at(rivals: Stack, key: str) -> Stack | None:
    """Those that give the key. Where one is no plain map, only `explain` can tell."""
    found: Stack = []
    for layer, term in rivals:
        if not isinstance(term, MapTerm | Value) or not isinstance(term.data, dict):
            return None
        if key in term.data:
            found.append((layer, term.data[key]))
    return found


def _nested(steps: list[Step]) -> Lost:
    """Steps come depth first, so from the end each one finds its sources ready."""
    waiting: dict[int, list[tuple[Hashable, Lost]]] = {}
    for origin, _, overridden in reversed(steps):
        lost = _lost(tuple(overridden), waiting.pop(origin.depth + 1, []))
        waiting.setdefault(origin.depth, []).append((origin.value, lost))
    return lost


def _lost(overridden: tuple[Value, ...], below: Iterable[tuple[Hashable, Lost]]) -> Lost:
    kept = tuple([each for each in below if each[1] is not NOTHING])
    return Lost(overridden, kept) if overridden or kept else NOTHING
