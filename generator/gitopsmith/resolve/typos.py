"""Mistakes that leave a valid spec, in which a value silently reaches nobody."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from gitopsmith.errors import Problems, nearest
from gitopsmith.inventory import Selector
from gitopsmith.spec.model import Cluster, Spec
from gitopsmith.spec.references import KeyPath
from gitopsmith.yaml.read import Node

_WHOLE = None  # in a tree of keys: all that lies below is used
_MOST_COMPARED = 100_000


def check_shared(spec: Spec, referenced: Iterable[KeyPath], problems: Problems) -> None:
    """Warn of a group's or a cluster's key that nothing uses, but that resembles one in use."""
    used: dict[str | None, Any] = {}
    for reference in referenced:
        branch = used
        for key in reference:
            branch = branch.setdefault(key, {})
        branch[_WHOLE] = {}
    scopes = (
        entry.node.get("shared") for entry in (*spec.groups.values(), *spec.clusters.values())
    )
    start, lowest = used.get("shared", {}), spec.node.get("shared")
    pending: list[tuple[Node | None, Node | None, Any, tuple[str, ...]]]
    pending = [(node, lowest, start, ("shared",)) for node in scopes]
    compared = 0
    while pending and compared < _MOST_COMPARED:
        node, below, branch, path = pending.pop()
        if _WHOLE in branch or node is None or not isinstance(node.data, dict):
            continue
        for key, child in node.data.items():
            lower = below.get(key) if below else None
            if key in branch:
                pending.append((child, lower, branch[key], (*path, key)))
            elif lower is None and compared < _MOST_COMPARED:
                compared += len(branch) * 10
                if match := nearest(key, [each for each in branch if each not in node.data]):
                    message = f"nothing uses {KeyPath((*path, key))}"
                    problems.warn(message, node.keys[key].place, f"did you mean {match}?")


def check_overrides(spec: Spec, problems: Problems) -> None:
    """Warn of `overrides` that were indented into `values`."""
    layers = spec.groups.keys() | spec.clusters.keys()
    for service in spec.services.values():
        values = service.node.get("values")
        found = values.get("overrides") if values else None
        if values and found and found.keys and found.keys.keys() <= layers:
            message = "this `overrides` is a Helm value, and overrides nothing"
            problems.warn(message, values.keys["overrides"].place, "indent it like `values`")


def check_selectors(spec: Spec, problems: Problems) -> None:
    """Warn of a selector that no cluster can reach."""
    earlier: dict[Cluster, Selector] = {}
    for entry in (each for each in spec.clusters.values() if each.rank and not each.flawed):
        selector = Selector.of(entry.selector)
        if not selector.overlaps(selector):
            problems.warn(f"no labels can match the selector of {entry.name}", entry.place)
            continue
        for rival, theirs in earlier.items():
            if rival.workspace == entry.workspace and theirs.covers(selector):
                message = f"{entry.name} gets no cluster: {rival.name} matches them all first"
                problems.warn(message, entry.place, f"move it above {rival.name}")
                break
        earlier[entry] = selector
