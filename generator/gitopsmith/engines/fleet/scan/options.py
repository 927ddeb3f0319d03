"""Merge a customization into a bundle's options (internal/cmd/controller/options/calculate.go)."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from gitopsmith.engines.fleet.scan.model import FOR_ALL_CLUSTERS, Bundle, Customization
from gitopsmith.engines.fleet.scan.schema import OPTIONS
from gitopsmith.yaml.nodes import at, list_at, with_data, with_entry
from gitopsmith.yaml.read import Node

_CHART = ("helm.repo", "helm.chart", "helm.version")
_REPLACED = (
    *_CHART,
    *("namespace", "defaultNamespace", "serviceAccount", "forceSyncGeneration", "kustomize.dir"),
    *("helm.releaseName", "helm.timeoutSeconds"),
)
ONLY_SWITCHED_ON = (
    *("keepResources", "helm.force", "helm.atomic", "helm.takeOwnership", "helm.waitForJobs"),
    *("helm.disablePreProcess", "helm.disableDNS"),
)
NOT_PER_CLUSTER = (
    *("ignore", "createNamespace", "deleteNamespace", "deleteCRDResources"),
    *("helm.maxHistory", "helm.skipSchemaValidation", "helm.disableDependencyUpdate"),
)
# A later entry with the same identity replaces an earlier one.
_APPENDED = {
    "helm.valuesFrom": ("configMapKeyRef", "secretKeyRef"),
    "diff.comparePatches": ("apiVersion", "kind", "namespace", "name"),
    "downstreamResources": ("kind", "name"),
    "yaml.overlays": (),
}


def merged_options(bundle: Bundle, customizations: Iterable[Customization]) -> Node:
    """The options that a cluster gets, less `helm.values` and `helm.valuesFiles`."""
    top = bundle.folder.options
    options = with_data(top, {key: node for key, node in top.data.items() if key in OPTIONS})
    if helm := top.get("helm"):
        kept = {
            key: node for key, node in helm.data.items() if key not in ("values", "valuesFiles")
        }
        options.data["helm"] = with_data(helm, kept)

    spec = bundle.gitrepo.spec
    for key in ("serviceAccount", "keepResources", "deleteNamespace"):
        options = _replaced(options, key, spec.get(key))
    if (enabled := at(spec, "correctDrift.enabled")) and enabled.data:
        options = _replaced(options, "correctDrift", spec.get("correctDrift"))

    for each in customizations:
        options = _customized(options, each.options, top)
    for each in bundle.folder.labelling_namespaces:
        for key in FOR_ALL_CLUSTERS:
            options = _extended(options, key, each.options.get(key))
    return _replaced(options, "namespace", spec.get("targetNamespace"))


def merged_values(lower: Node, higher: Node) -> Node:
    """Maps merge; lists, scalars and null replace. Each value keeps its place."""
    if not (isinstance(lower.data, dict) and isinstance(higher.data, dict)):
        return higher
    merged = with_data(lower, dict(lower.data))
    merged.keys = lower.keys | higher.keys
    for key, node in higher.data.items():
        merged.data[key] = merged_values(lower.data[key], node) if key in lower.data else node
    return merged


def _customized(options: Node, custom: Node, top: Node) -> Node:
    # Any `helm` block inherits the top-level chart, which undoes an earlier match's.
    for path in _CHART if custom.get("helm") else ():
        options = _replaced(options, path, at(top, path))
    for path in (*_REPLACED, *ONLY_SWITCHED_ON):
        options = _replaced(options, path, at(custom, path))
    if drift := custom.get("correctDrift"):
        options = with_entry(options, "correctDrift", drift)
    for path, identity in _APPENDED.items():
        if (added := at(custom, path)) and added.data:
            entries = [*list_at(options, path), *added.data]
            unique = {_identity(each, identity): each for each in entries}
            options = with_entry(options, path, with_data(added, list(unique.values())))
    return _extended(options, "helm.templateValues", at(custom, "helm.templateValues"))


def _identity(entry: Node, keys: tuple[str, ...]) -> Any:
    data = entry.plain()
    parts = (data.get(key) for key in keys)
    return repr([sorted(p.items()) if isinstance(p, dict) else p for p in parts]) if keys else entry


def _replaced(options: Node, path: str, value: Node | None) -> Node:
    return with_entry(options, path, value) if value and value.data else options


def _extended(options: Node, path: str, added: Node | None) -> Node:
    if not added:
        return options
    return with_entry(options, path, merged_values(at(options, path) or added, added))
