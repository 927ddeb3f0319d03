"""A lowered repo, for the other engine."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

from gitopsmith.adopt.model import Data, Entry, Lowered, Unit
from gitopsmith.inventory import Cluster, Inventory

TITLES = {"fleet": "Fleet", "argocd": "Argo CD"}
_HUBS = {"fleet": "local", "argocd": "in-cluster"}
_HARMLESS = ("labels", "annotations", "metadata", "project")  # of the bundle or Application itself


def migrated(lowered: Lowered, old: str, new: str) -> tuple[Lowered, dict[str, str]]:
    """Also gives each cluster's new name by its old one."""
    names = {each.name: each.name for each in lowered.inventory.clusters}
    entries = []
    for entry in lowered.entries:
        keys: Data = {"selector": entry.keys["selector"]} if "selector" in entry.keys else {}
        if not keys:
            target = entry.keys.get("target", entry.name)
            # A server's URL and Rancher's c-xxxxx mean nothing to the other engine.
            is_internal = "://" in target or target.startswith("c-")
            renamed = _HUBS[new] if target == _HUBS[old] else entry.name if is_internal else target
            names[target] = renamed = (
                names[target] if names.get(target, target) != target else renamed
            )
            keys = {"target": renamed} if renamed != entry.name else {}
        entries.append(Entry(entry.name, keys, entry.labels))
    clusters = tuple(_cluster(each, names[each.name], new) for each in lowered.inventory.clusters)
    project = {x: lowered.project[x] for x in ("name", "repo", "branch") if x in lowered.project}
    steps = [
        f"Register each cluster with {TITLES[new]}, under the name or labels that the spec gives.",
        f"Stop {TITLES[old]} from managing the services, and keep their objects: see adopting.md.",
        "kubectl apply -f deploy/bootstrap/",
    ]
    units = [_unit(each, old, new) for each in lowered.units]
    result = Lowered(project | {"engine": new}, Inventory(clusters), entries, units)
    return replace(result, skipped=lowered.skipped, notes=lowered.notes, steps=steps), names


def left_behind(unit: Unit, old: str) -> list[str]:
    """The options that only the old engine has."""
    keys = []
    for key, value in unit.settings.get(old, {}).items():
        if key not in _HARMLESS:
            keys += [f"{key}.{inner}" for inner in value] if isinstance(value, dict) else [key]
    return [f"{old}.{key} does not carry over" for key in keys]


def _unit(unit: Unit, old: str, new: str) -> Unit:
    settings = {key: value for key, value in unit.settings.items() if key != old}
    if new == "fleet":  # Helm refuses objects that it did not install
        settings["sync"] = settings.get("sync", {}) | {"takeOwnership": True}
    if unit.objects:
        settings.pop("release", None)
    return replace(unit, name="", settings=settings)


def _cluster(cluster: Cluster, name: str, engine: str) -> Cluster:
    workspace = "fleet-local" if name == "local" else "fleet-default"
    namespace = workspace if engine == "fleet" else "argocd"
    labels = dict(cluster.labels) or {"stand-in": "sample"}
    labels |= {"argocd.argoproj.io/secret-type": "cluster"} if engine == "argocd" else {}
    server = "https://kubernetes.default.svc" if name == "in-cluster" else f"https://{name}"
    return Cluster(cast(Any, engine), name, namespace, labels, cluster.annotations, server=server)
