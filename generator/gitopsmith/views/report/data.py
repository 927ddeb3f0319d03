"""What the page's script reads. Deployments share most of their values, so each is stored once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from functools import cache
from typing import Any

from gitopsmith.labels import Selector
from gitopsmith.resolve.estate import Estate
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Cluster
from gitopsmith.spec.references import KeyPath
from gitopsmith.views.origins import DEFAULT, Origin, Trees, sources, with_named_objects
from gitopsmith.views.versions import version_of
from gitopsmith.yaml.scalars import meaning
from gitopsmith.yaml.write import double_quoted, flow


def page_data(estate: Estate) -> dict[str, Any]:
    """A service's `cells` follow `clusters`: each is null, or its version and its root node."""
    trees, store, services = Trees(estate), _Store(), []
    for name in estate.spec.services:
        on = {each.cluster.name: each for each in estate.deployments_of(name)}
        version_on = {cluster: version_of(each) for cluster, each in on.items()}
        counted = Counter(version_on.values()).most_common()
        rank = {version: index for index, (version, _) in enumerate(counted)}
        cells = {
            cluster: (rank[version_on[cluster]], store.add(with_named_objects(trees.of(each))))
            for cluster, each in on.items()
        }
        versions = [{"chart": chart, "image": image, "count": n} for (chart, image), n in counted]
        row = list(map(cells.get, estate.spec.clusters))
        services.append({"name": name, "versions": versions, "cells": row})
    return {
        "clusters": list(map(_cluster, estate.spec.clusters.values())),
        "services": services,
        "nodes": list(store.nodes),
        "shapes": list(store.shapes),
        "sites": list(store.sites),
    }


def _cluster(cluster: Cluster) -> dict[str, Any]:
    if cluster.target is None:
        reach = f"every cluster with {Selector.of(cluster.selector)}"
    else:
        reach = f"target {cluster.target}" if cluster.target != cluster.name else ""
    return {"name": cluster.name, "groups": cluster.groups, "reach": reach}


class _Table(dict[Hashable, int]):
    """Gives each distinct entry the next number."""

    def __missing__(self, entry: Hashable) -> int:
        return self.setdefault(entry, len(self))


class _Store:
    """Values as a graph of numbered nodes.

    A leaf is (text, site, *the nodes that its references led to), and a map or a list is
    (shape, site, *its items). A shape lists their keys, and a site is where one was defined.
    """

    def __init__(self) -> None:
        self.nodes, self.shapes, self.sites = _Table(), _Table(), _Table()
        self._known: dict[Value, int] = {}
        self._shape = cache(lambda keys: self.shapes[tuple(map(_step, keys))])

    def add(self, value: Value) -> int:
        if value not in self._known:
            self._known[value] = self.nodes[self._node(value)]
        return self._known[value]

    def _node(self, value: Value) -> tuple[str | int, ...]:
        data, origin = value.data, Origin(value)
        place = (origin.location, origin.layer, origin.template)
        site = self.sites[None if value.layer is DEFAULT else place]
        if data and isinstance(data, dict):
            return self._shape(tuple(data)), site, *map(self.add, data.values())
        if data and isinstance(data, list):
            return self._shape(range(len(data))), site, *map(self.add, data)
        return _text(data), site, *map(self.add, sources(value))


def _step(key: str | int) -> str:
    """A key as it continues a path: `.tag`, `[0]` or `["a.b/c"]`."""
    return f"[{key}]" if isinstance(key, int) else str(KeyPath(("_", key)))[1:]


def _text(data: Any) -> str:
    """A string has quotes only where it would be taken for something else."""
    if not isinstance(data, str):
        return flow(data)
    is_clear = data == data.strip() and data[:1] != '"' and data not in ("[]", "{}")
    if "\n" in data.strip() or (is_clear and data.isprintable() and meaning(data) == data):
        return str(data)
    return double_quoted(data)
