"""Compare two estates: what changes on which cluster, whatever the text of their specs."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

from gitopsmith.engines.tree import Installed, unordered
from gitopsmith.output.removals import removed
from gitopsmith.resolve.estate import Deployment, Estate, Settings
from gitopsmith.resolve.value import Value, build
from gitopsmith.spec.format import ENGINES
from gitopsmith.spec.model import Cluster, Service, Spec
from gitopsmith.spec.references import KeyPath
from gitopsmith.views.origins import DEFAULT, OBJECT_LISTS, Trees, by_name


class Field(NamedTuple):
    """A side is None where the key is absent."""

    key: KeyPath
    old: Value | None
    new: Value | None

    def as_data(self) -> dict[str, Any]:
        data: dict[str, Any] = {"key": str(self.key)}
        for side, value in ("old", self.old), ("new", self.new):
            data[side] = value and value.plain()
            # In values, null is not the same as absent: it deletes the chart's default.
            if value and value.data is None and self.key[0] == "values":
                data["null"] = side
        return data


@dataclass(eq=False)
class Difference:
    """Of one deployment or, without cluster and service, of the project."""

    cluster: str | None
    service: str | None
    old: Deployment | None = None
    new: Deployment | None = None
    fields: list[Field] = field(default_factory=list)
    uninstalls: list[str] = field(default_factory=list)
    renamed_to: Deployment | None = None

    @property
    def successor(self) -> Deployment | None:
        """What `fields` compare the old deployment with."""
        return self.new or self.renamed_to

    @property
    def change(self) -> Literal["added", "removed", "changed"]:
        if bool(self.old) == bool(self.new):
            return "changed"
        return "added" if self.new else "removed"

    @property
    def matters(self) -> bool:
        return bool(self.fields or self.uninstalls) or self.change != "changed"

    def as_data(self) -> dict[str, Any]:
        data = {"cluster": self.cluster, "service": self.service, "change": self.change}
        new_name = self.renamed_to and self.renamed_to.service.name
        extras = {"uninstalls": self.uninstalls, "renamedTo": new_name}
        fields = {"fields": [each.as_data() for each in self.fields]}
        return data | fields | {key: item for key, item in extras.items() if item}


class Side(NamedTuple):
    """An estate, and what its engine installs for it."""

    estate: Estate
    installed: list[Installed]


@dataclass(frozen=True)
class Diff:
    """`removals` are the lines with which `generate` would ask for --allow-removal."""

    old: Estate | None
    new: Estate
    differences: list[Difference]
    removals: list[str]


def compare(old: Side | None, new: Side) -> Diff:
    """Without an old side, everything is added."""
    if old is None:
        everything = [
            Difference(cluster, service, new=deployment)
            for cluster, deployments in new.estate.clusters.items()
            for service, deployment in deployments.items()
        ]
        return Diff(None, new.estate, everything, [])

    comparer, uninstalls = _Comparer(old.estate, new.estate), _uninstalls(old, new)
    specs = _project(old.estate.spec, new.estate.spec), _project(new.estate.spec, old.estate.spec)
    found = [Difference(None, None, None, None, Fields()(*specs), uninstalls.get(("-", "-"), []))]
    for before, after in _paired(old.estate.spec, new.estate.spec):
        olds, news = old.estate.clusters.get(before, {}), new.estate.clusters.get(after, {})
        here = [
            Difference(after or before, name, olds.get(name), news.get(name))
            for name in news | olds
        ]
        _mark_renames(here)
        for each in here:
            each.uninstalls = uninstalls.get((before, str(each.service)), [])
            if each.old and each.successor:
                each.fields = comparer.fields(each.old, each.successor)
        found += here
    found = [each for each in found if each.matters]
    return Diff(old.estate, new.estate, found, removed(old.installed, new.installed))


class Fields:
    """The smallest parts in which two values differ. Clusters share values, and so the work."""

    def __init__(self) -> None:
        self._below = cache(self._compare)

    def __call__(self, old: Value, new: Value) -> list[Field]:
        return list(self._compare(old, new))

    def _compare(self, old: Value, new: Value) -> tuple[Field, ...]:
        before, after = old.data, new.data
        if type(before) is dict and type(after) is dict:
            pairs = [(key, before.get(key), after.get(key)) for key in after | before]
        elif type(before) is list and type(after) is list and _line_up(before, after):
            pairs = [(str(at), before[at], item) for at, item in enumerate(after)]
        else:
            return () if old.same(new) else (Field(KeyPath(), old, new),)
        found: list[Field] = []
        for key, was, now in pairs:
            if was is None or now is None:
                found += _one_sided(KeyPath([key]), was, now)
            elif type(now.data) in (dict, list) or not was.same(now):
                found += (
                    Field(KeyPath((key, *path)), *sides) for path, *sides in self._below(was, now)
                )
        return tuple(found)


def _line_up(old: list[Value], new: list[Value]) -> bool:
    """Lists of maps are compared item by item, if that pairs like with like. Others go whole."""
    return len(old) == len(new) and all(
        type(was.data) is dict
        and type(now.data) is dict
        and ("name" not in was.data or was.at("name").same(now.at("name")))
        for was, now in zip(old, new, strict=True)
    )


def _one_sided(key: KeyPath, old: Value | None, new: Value | None) -> Iterator[Field]:
    """A map that comes or goes gives its leaves, as they are typed. An object stays whole."""
    value = old or new
    assert value
    if type(value.data) is not dict or not value.data or "apiVersion" in value.data:
        yield Field(key, old, new)
        return
    for name, item in value.data.items():
        yield from _one_sided(KeyPath((*key, name)), old and item, new and item)


class _Comparer:
    def __init__(self, old: Estate, new: Estate) -> None:
        self._trees = Trees(old), Trees(new)
        self._engines = old.spec.project.engine, new.spec.project.engine
        self._fields = Fields()
        self._of_clusters, self._of_files = cache(self._clusters), cache(_files)

    def fields(self, old: Deployment, new: Deployment) -> list[Field]:
        sides = map(_comparable, self._trees, (old, new), self._engines)
        return [
            *self._of_clusters(old.cluster, new.cluster),
            *self._fields(*sides),
            *self._of_files(old.settings, new.settings),
        ]

    def _clusters(self, old: Cluster, new: Cluster) -> list[Field]:
        def address(cluster: Cluster) -> Value:
            data = {
                "name": cluster.name,
                "target": cluster.target,
                "selector": cluster.selector and unordered(cluster.selector),
                "workspace": cluster.workspace if old.workspace and new.workspace else None,
            }
            return build({"cluster": data}, cluster.key, DEFAULT)

        return self._fields(address(old), address(new))


def _comparable(trees: Trees, deployment: Deployment, engine: str) -> Value:
    """Less what makes no difference: the order of objects, and the other engine's options."""
    tree = trees.of(deployment)
    data = tree.data | {key: by_name(tree.data[key]) for key in OBJECT_LISTS}
    data["dependsOn"] = build(sorted(deployment.depends_on), tree.node, DEFAULT)
    data |= {other: Value({}, tree.node, DEFAULT) for other in ENGINES if other != engine}
    return Value(data, tree.node, DEFAULT)


def _files(old: Settings, new: Settings) -> list[Field]:
    """Within a local chart or a kustomization, if both sides have one."""

    def text(content: bytes | None) -> Value | None:
        if content is None:
            return None
        if b"\0" in content:
            content = f"binary, sha256 {hashlib.sha256(content).hexdigest()[:16]}".encode()
        return Value(content.decode(errors="backslashreplace"), new.value.node, DEFAULT)

    folders = {
        "chartFiles": (old.local_chart, new.local_chart),
        "kustomizeFiles": (old.kustomize, new.kustomize),
    }
    return [
        Field(KeyPath((key, path)), text(was.files.get(path)), text(now.files.get(path)))
        for key, (was, now) in folders.items()
        if was and now and was.files != now.files
        for path in sorted(was.files | now.files)
        if was.files.get(path) != now.files.get(path)
    ]


def _project(spec: Spec, other: Spec) -> Value:
    """What holds for all deployments. The first selector that matches wins, so order counts."""
    project = spec.project
    data: dict[str, Any] = {
        "name": project.name,
        "repo": project.repo,
        "branch": project.branch,
        "path": project.path,
        "engine": project.engine,
        "rootName": project.root_name,
        "credentials": project.credentials,
    }
    if project.engine == other.project.engine:
        data[project.engine] = getattr(project, project.engine)
    selectors = [
        name
        for name, cluster in spec.clusters.items()
        if not cluster.target and name in other.clusters and not other.clusters[name].target
    ]
    return build({"project": data, "selectorOrder": selectors}, project.node, DEFAULT)


def _paired(old: Spec, new: Spec) -> list[tuple[str, str]]:
    """Each entry's old and new name, or "". A new name for the same cluster is no new cluster."""

    def address(cluster: Cluster) -> str:
        return repr((cluster.workspace, cluster.target, unordered(cluster.selector)))

    gone = {name: address(each) for name, each in old.clusters.items() if name not in new.clusters}
    pairs = []
    for name, cluster in new.clusters.items():
        before, wanted = name, address(cluster)
        if name not in old.clusters:
            before = next((each for each, at in gone.items() if at == wanted), "")
            gone.pop(before, None)
        pairs.append((before, name))
    return pairs + [(name, "") for name in gone]


def _uninstalls(old: Side, new: Side) -> dict[tuple[str, str], list[str]]:
    """By cluster entry and service, in the words of the lock."""
    staying = {each.identity for each in new.installed}
    sides: dict[tuple[str, str], tuple[list[Installed], list[Installed]]] = {}
    for each in old.installed:
        if each.identity not in staying:
            sides.setdefault((each.entry, each.service), ([], []))[0].append(each)
    for each in new.installed:
        if (each.entry, each.service) in sides:
            sides[each.entry, each.service][1].append(each)
    return {key: removed(*pair) for key, pair in sides.items()}


def _mark_renames(differences: list[Difference]) -> None:
    """A service that goes is renamed if one comes with its definition, or in its release."""
    added = [each.new for each in differences if each.new and not each.old]
    for each in differences:
        if each.old and not each.new:
            for new in added:
                if _is_renamed(each.old, new):
                    each.renamed_to = new
                    added.remove(new)
                    break


def _is_renamed(old: Deployment, new: Deployment) -> bool:
    was, now = old.settings, new.settings
    return (
        (was.namespace, was.release) == (now.namespace, now.release)
        or (bool(was.chart) and was.chart == now.chart and old.values.same(new.values))
        or _as_typed(old.service) == _as_typed(new.service)
    )


@lru_cache(maxsize=1024)
def _as_typed(service: Service) -> Any:
    return service.node.plain()
