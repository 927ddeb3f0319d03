"""Decide where in the spec a service's new values go, and prove that they arrive."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from gitopsmith.edit.draft import Draft
from gitopsmith.edit.effects import check_meant, compare, moves
from gitopsmith.edit.keys import holds, value_at
from gitopsmith.edit.patch import Patch, descend, patched
from gitopsmith.errors import Problems, error, suggest
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Service, Spec
from gitopsmith.spec.references import KeyPath
from gitopsmith.yaml.read import Node

# Every layer's files count, so no layer hides another's.
_FILE_LISTS = ("valuesFiles", "manifests", "manifestsBefore")


@dataclass(frozen=True)
class Wish:
    """`layer` is a group or cluster, or "" for the service itself. `clusters` should get `data`."""

    service: Service
    layer: str
    clusters: Sequence[str]
    path: KeyPath
    data: Any
    spelling: str | None = None  # what to write, if that holds references


def service_named(spec: Spec, name: str) -> Service:
    if name not in spec.services:
        raise error(f"{name} is not a service", help=suggest(name, spec.services))
    return spec.services[name]


def members(spec: Spec, layer: str) -> list[str]:
    """The clusters that a group or cluster stands for; all of them for ""."""
    if layer and layer not in spec.groups and layer not in spec.clusters:
        help = suggest(layer, [*spec.groups, *spec.clusters])
        raise error(f"{layer} is not a group or a cluster", help=help)
    return [name for name, each in spec.clusters.items() if layer in ("", name, *each.groups)]


def outranks(value: Value | None, deployment: Deployment, layer: str) -> str | None:
    """The override that gives the value, if it lies above `layer`."""
    stack = ["", *deployment.cluster.groups, deployment.cluster.name]
    label = value.layer.label if value else ""
    name = label.removeprefix(f"services.{deployment.service.name}.overrides.")
    return name if name != label and name in stack[stack.index(layer) + 1 :] else None


def settle(draft: Draft, wishes: Sequence[Wish]) -> None:
    _place(draft, wishes)
    after, problems = draft.resolve(), Problems()
    meant: dict[str, dict[str, set[Node]]] = defaultdict(dict)
    for wish in wishes:
        _check_arrival(wish, after, problems, draft.warnings)
        for cluster in wish.clusters:
            value = value_at(after.clusters[cluster].get(wish.service.name), wish.path)
            nodes = meant[cluster].setdefault(wish.service.name, set())
            nodes.update(leaf.node for _, leaf in (value.leaves() if value else ()))
    problems.raise_errors()
    effects = compare(draft.before, after)
    check_meant(effects, meant)
    draft.moves = moves(effects, after)


def _deployments(estate: Estate, wish: Wish) -> list[Deployment]:
    found = (estate.clusters[cluster].get(wish.service.name) for cluster in wish.clusters)
    return [each for each in found if each]


def _place(draft: Draft, wishes: Sequence[Wish]) -> None:
    spec = draft.before.spec
    entries = (*spec.groups.values(), *spec.clusters.values(), *spec.services.values())
    spec_files = {spec.file_name, *(entry.place.file.name for entry in entries)}
    copies: dict[tuple[str, tuple[str, ...]], tuple[Node, Patch]] = {}
    for wish in wishes:
        new, service = wish.spelling or wish.data, wish.service
        if files := _values_files(draft.before, wish, spec_files):
            for name in files:
                draft.patches[name].put(wish.path[1:], new)
            continue
        within = ("overrides", wish.layer) if wish.layer else ()
        file, prefix = service.place.file.name, ("services", service.name, *within)
        if found := _list_below(draft.before, wish, descend(service.node, within)):
            depth, node = found
            _, patch = copies.setdefault((file, prefix + wish.path[:depth]), (node, Patch()))
            patch.put(wish.path[depth:], new)
        else:
            draft.patches[file].put(prefix + wish.path, new)
    for (file, path), (node, patch) in copies.items():
        draft.patches[file].put(path, patched(node, patch))


def _values_files(estate: Estate, wish: Wish, spec_files: set[str]) -> set[str]:
    """The values files that define the key, if they serve nobody else."""
    if wish.path[0] != "values" or len(wish.path) == 1:
        return set()
    meant, nodes = _deployments(estate, wish), set()
    for deployment in meant:
        value = value_at(deployment, wish.path)
        if outranks(value, deployment, wish.layer):
            continue
        if value is None or value.node.file.name in spec_files:
            return set()
        if any(each and each.sources for each in _parents(deployment, wish.path)):
            return set()  # a reference has brought it from elsewhere in some file
        if isinstance(value.data, dict) or (wish.layer and not value.layer.owners):
            return set()
        nodes.add(value.node)
    others = {each for all in estate.clusters.values() for each in all.values()} if nodes else set()
    for deployment in others.difference(meant):
        if (value := value_at(deployment, wish.path)) and value.node in nodes:
            return set()
    return {node.file.name for node in nodes}


def _list_below(estate: Estate, wish: Wish, layer: Node | None) -> tuple[int, Node] | None:
    """A list on the way that a lower layer gives. Lists do not merge, so it must be copied."""
    deployments = _deployments(estate, wish)
    for depth in range(1, len(wish.path)):
        if descend(layer, wish.path[:depth]) is not None:
            continue
        values = [(each, value_at(each, wish.path[:depth])) for each in deployments]
        lists = {
            value.node: None
            for each, value in values
            if value and isinstance(value.data, list) and not outranks(value, each, wish.layer)
        }
        if len(lists) > 1:
            help = "lists do not merge: name one cluster at a time"
            raise error(f"{KeyPath(wish.path[:depth])} differs between these clusters", help=help)
        if lists:
            return depth, next(iter(lists))
    return None


def _check_arrival(wish: Wish, after: Estate, problems: Problems, warnings: Problems) -> None:
    deployments, name = _deployments(after, wish), wish.service.name
    switches_off = wish.path == ("enabled",) and wish.data is False
    if not deployments and not switches_off and wish.clusters:
        where = f"on {wish.layer}" if wish.layer else "anywhere"
        help = "see its `only`, `except` and `enabled`"
        problems.error(f"{name} is not deployed {where}", wish.service.place, help)
    if wish.path[0] in _FILE_LISTS:
        return
    missed = [each for each in deployments if not holds(value_at(each, wish.path), wish.data)]
    # Without --on, the service's own value is meant, and an override is there to differ from it.
    reaches_some = len(missed) < len(wish.clusters if switches_off else deployments)
    for deployment in missed:
        found = _nearest(deployment, wish.path)
        if not (above := outranks(found, deployment, wish.layer)):
            message = f"the new {wish.path} would not arrive"
            problems.error(message, found.place, "make the change by hand", **deployment.on)
            continue
        tell = warnings.warn if reaches_some and not wish.layer else problems.error
        help = f"to change it there too, add --on {above}"
        tell(f"{above} overrides {wish.path}", found.place, help, **deployment.on)


def _parents(deployment: Deployment, path: KeyPath) -> Iterable[Value | None]:
    return (value_at(deployment, path[:depth]) for depth in range(len(path) - 1, 0, -1))


def _nearest(deployment: Deployment, path: KeyPath) -> Value:
    found = value_at(deployment, path), *_parents(deployment, path)
    return next(filter(None, found), deployment.settings.value)
