"""Find the label groups that change each service on a selector entry: its axes.

Some are written in the service: in its overrides, `only` and `except`. Others reach it through
references, and which those are may itself depend on labels. So the service is resolved for each
variant by the axes known so far, while its lookups are watched, until no further group turns up.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

from gitopsmith.base.yaml.scalars import meaning, spell
from gitopsmith.problems.problem import GitopsmithError
from gitopsmith.resolve.layers import Layers, Plan
from gitopsmith.resolve.scope import ClusterScope, ServiceScope
from gitopsmith.resolve.terms import MapTerm, Term
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Cluster, Service
from gitopsmith.spec.references import KeyPath
from gitopsmith.spec.variants import Axes, axes_of_layers, axes_on, variants_by


class LabelledEntry:
    """A selector entry whose clusters label groups can hold, with a scope for each variant."""

    def __init__(self, layers: Layers, entry: Cluster) -> None:
        self._layers, self.cluster = layers, entry
        self.scopes: dict[Cluster, WatchedCluster] = {}
        self.written_axes = cache(self._written_axes)
        self.groups_sharing = cache(self._groups_sharing)

    def explore(
        self, service: Service, visit: Callable[[ClusterScope], object]
    ) -> tuple[Axes, list[WatchedCluster]]:
        """A service's axes, and the scopes of its variants. `visit` looks up all that it reads."""
        groups = set(self.written_axes(service.definition))
        visited: set[WatchedCluster] = set()
        while True:
            axes = axes_on(self.cluster, groups)
            scopes = list(map(self._scope, variants_by(self.cluster, axes)))
            for scope in scopes:
                if scope not in visited:
                    visited.add(scope)
                    with scope.watching() as consulted:
                        visit(scope)
                    groups |= consulted | scope.groups_behind(service.definition)
            if len(groups) == len(axes):
                return axes, scopes

    def _scope(self, variant: Cluster) -> WatchedCluster:
        if variant not in self.scopes:
            self.scopes[variant] = WatchedCluster(self._layers, variant, self)
        return self.scopes[variant]

    def _written_axes(self, definition: str) -> set[str]:
        """The label groups that a definition names, and those whose `defaults` reach it."""
        entry = self.cluster
        service = self._layers.spec.definitions[definition]
        admitting = axes_of_layers(entry, service.only or ())
        if not admitting and not service.goes_to(entry):
            return set()
        overridden = [layer for body in service.bodies for layer in body.overrides]
        with_defaults = entry.label_groups.keys() & self._layers.defaults.keys()
        return admitting | axes_of_layers(entry, [*service.excluded, *overridden]) | with_defaults

    def _groups_sharing(self, path: KeyPath) -> set[str]:
        """The label groups whose `shared` may change the value at a path that starts there."""
        shared = self._layers.shared
        groups = self.cluster.label_groups.keys() & shared.keys()
        return {name for name in groups if _may_set(shared[name].term, path[1:])}


def _may_set(term: Term, steps: tuple[str, ...]) -> bool:
    """Whether a layer may set anything at, above or below a path."""
    for step in steps:
        if not isinstance(term, Value | MapTerm) or not isinstance(term.data, dict):
            return True  # it replaces all below it, or only a cluster can tell its keys
        written = term.data | term.unset if isinstance(term, MapTerm) else term.data
        key = step if step in written or not step else spell(meaning(step))
        if key not in written:
            return False
        term = written[key]
    return True


class WatchedCluster(ClusterScope):
    """A variant's scope, which notes the label groups that could change what is looked up."""

    def __init__(self, layers: Layers, variant: Cluster, entry: LabelledEntry) -> None:
        self._entry = entry
        self._consulted: set[str] = set()
        self.behind_lookups: dict[KeyPath | tuple[str, KeyPath], set[str]] = {}
        self._behind_for_each: dict[str, set[str]] = {}
        self.instances: dict[str, dict[str, Value]] = {}  # of each `forEach` that is on here
        super().__init__(layers, variant)
        self.behind_lookups.clear()  # those lookups were made before the instances were known

    @contextmanager
    def watching(self) -> Iterator[set[str]]:
        """Gives the set that gets the groups behind each lookup in the block."""
        outer, self._consulted = self._consulted, set()
        try:
            yield self._consulted
        finally:
            outer |= self._consulted
            self._consulted = outer

    def groups_behind(self, definition: str) -> set[str]:
        """The groups that change a definition's layers or its `forEach`."""
        return self._entry.written_axes(definition) | self._behind_for_each.get(definition, set())

    def groups_defining(self, path: KeyPath) -> set[str]:
        """The groups that may change a path's value, other than through further references."""
        if path[0] == "shared":
            return self._entry.groups_sharing(path)
        if path[0] == "services" and len(path) > 1:
            definitions = self.layers.spec.definitions.values()
            named = (other for other in definitions if _may_be_named(other, path[1]))
            return set().union(*(self.groups_behind(other.name) for other in named))
        return set()

    def _items_of(self, definition: Service, for_each: Term) -> dict[str, Value] | None:
        with self.watching() as self._behind_for_each[definition.name]:
            items = super()._items_of(definition, for_each)
        if items is not None:
            self.instances[definition.name] = items
        return items

    def _new_scope(self, service: Service, plan: Plan) -> ServiceScope:
        return _WatchedService(self, service, plan)


def _may_be_named(definition: Service, name: str) -> bool:
    """Whether a name is a definition's, or may be that of one of its instances."""
    if definition.makes_instances:
        return name.startswith(f"{definition.name}-")
    return name == definition.name


class _WatchedService(ServiceScope):
    parent: WatchedCluster

    def lookup(self, path: KeyPath) -> Value:
        cluster = self.parent
        with cluster.watching() as consulted:
            try:
                return super().lookup(path)
            finally:
                # A result that is remembered makes no further lookups, so their groups are too.
                key = path if path in cluster.known else (self.service.name, path)
                if key not in cluster.behind_lookups:
                    cluster.behind_lookups[key] = set(cluster.groups_defining(path))
                cluster.behind_lookups[key] |= consulted
                consulted |= cluster.behind_lookups[key]

    @property
    def values(self) -> Term:
        """The values, found anew for each reader: the choice of files and ranges has lookups."""
        if self.written_plan.ranges:
            with suppress(GitopsmithError):
                self.chart_release()
        return self.parent.layers.fold(self.value_layers())
