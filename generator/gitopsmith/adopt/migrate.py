"""A lowered repo, for the other engine."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any, cast

from gitopsmith.adopt.model import Data, Entry, Lowered, Observed, Unit
from gitopsmith.inventory import Cluster, Inventory

_LET_GO = {
    "fleet": "Set keepResources: true on the GitRepo, wait until it is Ready, and then delete it.",
    "argocd": "Delete the roots, the sets and then the Applications, but not what they made:\n"
    "argocd app delete --cascade=false NAME\n"
    "kubectl delete applicationsets.argoproj.io --cascade=orphan NAME",
}
_TITLES = {"fleet": "Fleet", "argocd": "Argo CD"}
_HUBS = {"fleet": "local", "argocd": "in-cluster"}
_ABSENCES = (None, ["CreateNamespace=false"])  # they only take back a generated option
_HARMLESS = ("labels", "annotations", "metadata", "project")  # of the bundle or Application itself


def migrated(lowered: Lowered, old: str, new: str) -> tuple[Lowered, dict[str, str]]:
    """Also gives each cluster's new name by its old one."""
    names = {_HUBS[old]: _HUBS[new]}
    entries = []
    for entry in lowered.entries:
        keys: Data = {"selector": entry.keys["selector"]} if "selector" in entry.keys else {}
        if not keys:
            target = entry.keys.get("target", entry.name)
            # A server's URL and Rancher's c-xxxxx mean nothing to the other engine.
            is_internal = "://" in target or target.startswith("c-")
            target = names.setdefault(target, entry.name if is_internal else target)
            keys = {"target": target} if target != entry.name else {}
        entries.append(Entry(entry.name, keys, entry.labels))
    clusters = (_cluster(x, names.get(x.name, x.name), new) for x in lowered.inventory.clusters)
    project = {x: lowered.project[x] for x in ("name", "repo", "branch") if x in lowered.project}
    if project.get("branch") == "HEAD":  # Fleet would take it for a branch's name
        del project["branch"]
    register = f"Register each cluster with {_TITLES[new]}, under the spec's name or labels."
    lost = lowered.project.get("fleet", {}).get("gitRepo", ())
    return Lowered(
        project | {"engine": new},
        Inventory(tuple(clusters)),
        entries,
        [_unit(each, old, new) for each in lowered.units],
        notes=lowered.notes + [f"the GitRepo's {key} does not carry over" for key in lost],
        precautions=[register, _LET_GO[old]],
        steps=[f"Start {_TITLES[new]} on the repo:\nkubectl apply -f deploy/bootstrap/"],
    ), names


def left_behind(unit: Unit, old: str) -> list[str]:
    """The options that only the old engine has."""
    keys = []
    for key, value in unit.settings.get(old, {}).items():
        if key not in _HARMLESS:
            inner = value.items() if isinstance(value, dict) else ()
            keys += [f"{key}.{x}" for x, item in inner if item not in _ABSENCES] if inner else [key]
    return [f"{old}.{key} does not carry over" for key in keys]


def lost_order(old: Observed) -> list[str]:
    """Argo CD orders by rank, which does not say what a service needs."""
    is_ranked = re.search("sync-wave|RollingSync", repr(old.options))
    return ["its place in the order does not carry over: write dependsOn"] if is_ranked else []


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
