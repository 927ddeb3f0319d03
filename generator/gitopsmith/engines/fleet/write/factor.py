"""Move what a bundle's clusters share to the top of fleet.yaml, as far as Fleet's merging allows.

A row is one cluster's options, with dotted keys such as `helm.version`.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

from gitopsmith.engines.fleet.write.bundles import Bundle
from gitopsmith.errors import Problems

Row = dict[str, Any]

_SECTIONS = ("helm", "kustomize", "diff", "yaml")
_CHART = ("helm.repo", "helm.chart", "helm.version")
# How Fleet merges a customization into the top level. It reads no other key there.
_REPLACED = {
    *("defaultNamespace", "namespace", "serviceAccount", "kustomize.dir", "helm.releaseName"),
    *("helm.timeoutSeconds", "forceSyncGeneration"),
}
_ONLY_ADDED = {
    *("keepResources", "correctDrift", "helm.values", "helm.templateValues", "helm.force"),
    *("helm.atomic", "helm.takeOwnership", "helm.disablePreProcess", "helm.waitForJobs"),
    "helm.disableDNS",
}
_APPENDED = {
    *("helm.valuesFrom", "helm.valuesFiles", "diff.comparePatches", "yaml.overlays"),
    "downstreamResources",
}


def flattened(options: dict[str, Any]) -> Row:
    row: Row = {}
    for key, value in options.items():
        if key in _SECTIONS and isinstance(value, dict):
            row |= {f"{key}.{inner}": item for inner, item in value.items()}
        else:
            row[key] = value
    return row


def nested(row: Row) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for key, value in row.items():
        section, _, inner = key.partition(".")
        if inner and section in _SECTIONS:
            options.setdefault(section, {})[inner] = value
        else:
            options[key] = value
    return options


def factor(rows: list[Row], bundle: Bundle, problems: Problems) -> tuple[Row, list[Row]]:
    """The top-level options, and what is left for each cluster."""
    top: Row = {}
    own: list[Row] = [{} for _ in rows]
    chart = _usual_chart(rows)
    for key in {key: None for row in rows for key in row}:
        column = [row.get(key) for row in rows]
        agree = column.count(column[0]) == len(column)
        agree = agree and (key != "helm.values" or _values_agree(rows))
        if key in _APPENDED:
            # Fleet ignores top-level files without a chart, and lets own values outrank them.
            apart = key == "helm.valuesFiles" and not (chart and _values_agree(rows))
            shared = [] if apart else _common_start(column)
            column = [items and items[len(shared) :] for items in column]
            top[key] = shared or None
            for mine, items in zip(own, column, strict=True):
                if items:
                    mine[key] = items
            continue
        if key in _CHART:
            top[key] = chart.get(key)
        elif agree:
            top[key] = column[0]
        elif key in _REPLACED:
            top[key] = None if None in column else _most_common(column)
        elif key not in _ONLY_ADDED:
            top[key] = _for_all(key, column, bundle, problems)
            continue
        if not agree or top[key] is None:
            for mine, value in zip(own, column, strict=True):
                if value is not None and value != top.get(key):
                    mine[key] = value
    return {key: value for key, value in top.items() if value is not None}, own


def _most_common(column: list[Any]) -> Any:
    counts = Counter(map(repr, column))
    return max(column, key=lambda value: counts[repr(value)])


def _values_agree(rows: list[Row]) -> bool:
    """Compared as text, since to Python 1 equals true."""
    return len({repr(row.get("helm.values")) for row in rows}) == 1


def _usual_chart(rows: list[Row]) -> Row:
    """A customization inherits each part of the top-level chart, and Fleet downloads that too."""
    charts = Counter(tuple(map(row.get, _CHART)) for row in rows)
    if len({tuple(part is None for part in chart) for chart in charts}) > 1:
        return {}
    usual = charts.most_common(1)[0][0]
    return {key: part for key, part in zip(_CHART, usual, strict=True) if part}


def _common_start(lists: list[list[Any] | None]) -> list[Any]:
    start = lists[0] or []
    for items in lists:
        while start != (items or [])[: len(start)]:
            start = start[:-1]
    return start


def _for_all(key: str, column: list[Any], bundle: Bundle, problems: Problems) -> Any:
    """An option that differs by cluster, though Fleet has it only for the whole bundle."""
    shared: Any = None
    keys, help = ["fleet", *key.split(".")], "set it alike for all of the service's clusters"
    report, message = problems.error, f"Fleet cannot vary {key} by cluster"
    if key == "paused":
        keys, report = ["sync", "auto"], problems.warn
        message = "Fleet pauses a bundle on all clusters or none: changes are applied here too"
        help = "to hold one cluster back, set spec.paused on its Cluster"
    elif key == "namespaceLabels":
        keys, report = [key], problems.warn
        message = (
            "Fleet gives all clusters the same namespace labels: those that differ are not set"
        )
        pairs = [set((labels or {}).items()) for labels in column]
        shared = dict(sorted(set.intersection(*pairs))) or None
    for install, value in zip(bundle.installs, column, strict=True):
        if value is not None and value != shared:
            deployment = install.deployment
            report(message, deployment.settings.value.at(*keys).place, help, **deployment.on)
    return shared
