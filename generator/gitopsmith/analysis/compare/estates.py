"""Compare two estates: what changes on which cluster, whatever the text of their specs."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from itertools import groupby
from typing import Literal, NamedTuple

from gitopsmith.analysis.compare.pairs import deployment_pairs
from gitopsmith.analysis.compare.project import frames
from gitopsmith.analysis.compare.sides import Side
from gitopsmith.analysis.compare.warnings import warn_of_more
from gitopsmith.analysis.data import labelled, none_labelled
from gitopsmith.analysis.hiding import Hider, file_sides, passwords_of
from gitopsmith.analysis.trace.origins import OBJECT_LISTS, Trees, by_name
from gitopsmith.base.differences import TreeDiff
from gitopsmith.base.trees import Json, Map, children, find
from gitopsmith.engines.addresses import address
from gitopsmith.engines.installed import objects_in
from gitopsmith.kube.selector import Selector
from gitopsmith.output import local_objects, moves, takeovers
from gitopsmith.output.lock import ranks_of
from gitopsmith.output.losses import NOWHERE, Loss, describe, leaving, removed
from gitopsmith.problems.problem import GitopsmithError, Problems, metered
from gitopsmith.problems.secrecy.text import hide
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.folder_leaks import generator_inputs
from gitopsmith.resolve.settings import Settings
from gitopsmith.resolve.value import DEFAULT, Value, build
from gitopsmith.spec.model import Cluster, Service
from gitopsmith.spec.references import KeyPath


class Field(NamedTuple):
    """A side is None where the key is absent."""

    key: KeyPath
    old: Value | None
    new: Value | None

    def as_data(self) -> dict[str, Json]:
        data: Map = {"key": str(self.key)}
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

    def as_data(self) -> dict[str, Json]:
        data = {"cluster": self.cluster, "service": self.service, "change": self.change}
        new_name = self.renamed_to and self.renamed_to.service.name
        extras = {"uninstalls": list(map(hide, self.uninstalls)), "renamedTo": new_name}
        fields = {"fields": [each.as_data() for each in self.fields]}
        return data | fields | {key: item for key, item in extras.items() if item}


@dataclass(frozen=True)
class Diff:
    """`removals` are the lines with which `generate` would ask for --allow-removal.

    `warnings` say where clusters may get more than the differences show.
    """

    old: Estate | None
    new: Estate
    differences: list[Difference]
    removals: list[str] = field(default_factory=list)
    warnings: Problems = field(default_factory=Problems)
    rendered: bool = False


def compare(old: Side | None, new: Side) -> Diff:
    """Without an old side, everything is added."""
    if old is None:
        added = [Difference(x.cluster.name, x.service.name, new=x) for x in new.estate.deployments]
        return Diff(None, new.estate, added)

    warnings = Problems()
    losses = _losses(old, new, warnings)
    uninstalls = _uninstalls([loss for loss in losses if not loss.where])
    moved = moves.moved(old.stored.bootstrap or old.tree.files, new.tree)
    taken = describe(loss for loss in losses if loss.where) + list(map(moves.describe, moved))
    project = Difference(None, None, fields=hidden_fields(*frames(old.estate, new.estate)))
    project.uninstalls = uninstalls.get((NOWHERE, NOWHERE), []) + taken
    found = [project, *_of_deployments(old.estate, new.estate, uninstalls)]
    removals = describe(loss for loss in losses if not loss.where) + taken
    differences = [each for each in found if each.matters]
    warn_of_more(old, new, _listed(differences), warnings)
    return Diff(old.estate, new.estate, differences, removals, warnings)


def _listed(differences: list[Difference]) -> set[tuple[str, str]]:
    """The service and the entry of each side of the differences, named as they are installed."""
    sides = (side for change in differences for side in (change.old, change.new) if side)
    return {(side.service.installed_as, side.cluster.installed_as) for side in sides}


def narrowed(diff: Diff, selector: Selector) -> Diff:
    """To the deployments with some labels on either side. The project's changes touch them too."""
    estates = [each for each in (diff.old, diff.new) if each]
    if not any(labelled(each.clusters, selector) for each in estates):
        raise none_labelled(selector, *estates)
    kept = [
        each
        for each in diff.differences
        if not each.service
        or any(selector.matches(x.settings.labels) for x in (each.old, each.new) if x)
    ]
    removals = dict.fromkeys(line for each in kept for line in each.uninstalls)
    return replace(diff, differences=kept, removals=list(removals))


def _losses(old: Side, new: Side, warnings: Problems) -> list[Loss]:
    """What `generate` would ask about. Objects that cannot be compared get a warning."""
    before, after = old.tree.installed, new.tree.installed
    with metered():
        handovers = takeovers.handovers(ranks_of(old.tree), new.tree)
        losses = [*removed(before, after), *takeovers.lost_services(handovers, before, new.tree)]
    services = old.tree.rendered | {item.service for item in objects_in(leaving(before, after))}
    if not services:
        return losses
    try:
        uninstalled = {loss.key for loss in losses}
        objects = local_objects.compare(old.estate, new.estate, services, uninstalled, handovers)
    except GitopsmithError as failure:
        warnings.warn(failure.problems[0].message, help=failure.problems[0].help)
        return losses
    for service, cause in objects.unknown.items():
        warnings.warn(f"{service} may lose data: its objects cannot be compared, since {cause}")
    for problem in objects.errors:
        warnings.add(replace(problem, severity="warning"))
    return list({loss.key: loss for loss in losses + objects.losses}.values())


def _of_deployments(
    old: Estate, new: Estate, uninstalls: dict[tuple[str, str], list[str]]
) -> Iterator[Difference]:
    comparer = Comparer(old, new)
    for _, pairs in groupby(deployment_pairs(old, new), key=lambda pair: pair.cluster):
        here = [Difference(*pair) for pair in pairs]
        _mark_renames(here)
        for each in here:
            if each.old:
                installed = each.old.cluster.installed_as, each.old.service.installed_as
                each.uninstalls = uninstalls.get(installed, [])
            if each.old and each.successor:
                each.fields = comparer.fields(each.old, each.successor)
        yield from here


class Fields:
    """The smallest parts in which two values differ. Clusters share values, and so the work."""

    def __init__(self) -> None:
        self._diff = TreeDiff(_are_paired, Value.same)

    def __call__(self, old: Value, new: Value) -> list[Field]:
        fields: list[Field] = []
        for path in self._diff.paths(old, new):
            was, now = find(old, path, children), find(new, path, children)
            if was and now:
                fields.append(Field(KeyPath(path), was, now))
            else:
                fields += _one_sided(KeyPath(path), was, now)
        return fields


def _are_paired(old: Value, new: Value) -> bool:
    if type(old.data) is list and type(new.data) is list:
        return _line_up(old.data, new.data)
    return type(old.data) is dict and type(new.data) is dict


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


def hidden_fields(old: Value, new: Value, known: frozenset[str] = frozenset()) -> list[Field]:
    """As they may be printed. The real values are compared, so a changed secret is among them."""
    hider = Hider(known)
    return [Field(each.key, *hider.sides(each.key, old, new)) for each in Fields()(old, new)]


class Comparer:
    def __init__(self, old: Estate, new: Estate) -> None:
        self._trees = Trees(old), Trees(new)
        self._engines = old.spec.project.engine, new.spec.project.engine
        self._fields = Fields()
        self._hider = cache(lambda service: Hider(passwords_of(service, old, new)))
        self._of_clusters, self._of_files = cache(self._clusters), cache(_files)

    def fields(self, old: Deployment, new: Deployment) -> list[Field]:
        before, after = map(_comparable, self._trees, (old, new), self._engines)
        keys = (each.key for each in self._fields(before, after))
        return [
            *self._of_clusters(old.cluster, new.cluster),
            *_new_name(old.service, new.service),
            *(Field(key, *self._hider(new.service.name).sides(key, before, after)) for key in keys),
            *self._of_files(old.settings, new.settings),
        ]

    def _clusters(self, old: Cluster, new: Cluster) -> list[Field]:
        def entry(cluster: Cluster) -> Value:
            data = {"name": cluster.name, **address(cluster)}
            if len(set(self._engines)) > 1:  # not every engine has workspaces
                del data["workspace"]
            return build({"cluster": data}, cluster.key, DEFAULT)

        return hidden_fields(entry(old), entry(new))


def _new_name(old: Service, new: Service) -> list[Field]:
    """After a `rename`. Any other new name is a removal, and is shown as one."""
    if old.name == new.name or old.installed_as != new.installed_as:
        return []
    was, now = (Value(each.name, each.key, DEFAULT) for each in (old, new))
    return [Field(KeyPath(("service", "name")), was, now)]


def _comparable(trees: Trees, deployment: Deployment, engine: str) -> Value:
    """Less what makes no difference: order, values with no chart, the other engine's options."""
    tree = trees.of(deployment)
    data = tree.data | {key: by_name(tree.data[key]) for key in OBJECT_LISTS}
    data["dependsOn"] = build(sorted(deployment.listed_waits, key=str), tree.node, DEFAULT)
    unused = [other for other in deployment.settings.options_by_engine if other != engine]
    unused += [] if deployment.settings.chart else ["values"]
    data |= dict.fromkeys(unused, Value({}, tree.node, DEFAULT))
    return Value(data, tree.node, DEFAULT)


def _files(old: Settings, new: Settings) -> list[Field]:
    """Within a local chart or a kustomization, if both sides have one."""

    def value(text: str | None) -> Value | None:
        return None if text is None else Value(text, new.value.node, DEFAULT)

    folders = {
        "chartFiles": (old.local_chart, new.local_chart),
        "kustomizeFiles": (old.kustomization, new.kustomization),
    }
    fields = []
    for key, (was, now) in folders.items():
        if not was or not now or was.files == now.files:
            continue
        secret_files = generator_inputs(was.files) | generator_inputs(now.files)
        for path in sorted(was.files | now.files):
            before, after = was.files.get(path), now.files.get(path)
            if before != after:
                texts = file_sides(path, _text(before), _text(after), path in secret_files)
                fields.append(Field(KeyPath((key, path)), *map(value, texts)))
    return fields


def _text(content: bytes | None) -> str | None:
    if content is None:
        return None
    if b"\0" in content:
        return f"binary, sha256 {hashlib.sha256(content).hexdigest()[:16]}"
    return content.decode(errors="backslashreplace")


def _uninstalls(losses: list[Loss]) -> dict[tuple[str, str], list[str]]:
    """The losses in words, by cluster entry and service as the lock names those."""
    grouped: dict[tuple[str, str], list[Loss]] = {}
    for loss in losses:
        grouped.setdefault((loss.entry, loss.service), []).append(loss)
    return {key: describe(group) for key, group in grouped.items()}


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
        or (
            old.service.item == new.service.item
            and _as_typed(old.service) == _as_typed(new.service)
        )
    )


@lru_cache(maxsize=1024)
def _as_typed(service: Service) -> object:
    return service.node.plain()
