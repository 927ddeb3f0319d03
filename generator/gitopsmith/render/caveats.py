"""Where a cluster may get something other than what is rendered here."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import reduce
from typing import Any

from gitopsmith.errors import Problem
from gitopsmith.resolve.estate import Settings

# The engines' own options that change a service's objects.
_NOT_APPLIED = [
    "fleet.namespace",
    "fleet.helm.values",
    "fleet.helm.templateValues",
    "fleet.helm.valuesFrom",
    "argocd.sources",
    "argocd.source.kustomize",
    "argocd.source.plugin",
    "argocd.source.helm.parameters",
    "argocd.source.helm.fileParameters",
    "argocd.source.helm.valueFiles",
    "argocd.source.helm.skipCrds",
    "argocd.source.helm.namespace",
    "argocd.source.helm.kubeVersion",
    "argocd.source.helm.apiVersions",
]
_SKIP_SCHEMA = ["fleet.helm.skipSchemaValidation", "argocd.source.helm.skipSchemaValidation"]


def caveats(settings: Settings, engine: str) -> Iterator[Problem]:
    def warning(message: str, help: str, key: str) -> Problem:
        return Problem(message, settings.value.at(*key.split(".")).place, help, "warning")

    if settings.values_from and settings.chart:
        message = "valuesFrom is read on the cluster, so this is rendered without those values"
        yield warning(message, "on the cluster they outrank all others", "valuesFrom")
    for key in _NOT_APPLIED:
        if _option(settings, engine, key):
            message = f"{key} is left to the engine, so this is rendered without it"
            yield warning(message, "the cluster's objects may differ", key)


def carried(files: dict[str, bytes], engine: str) -> dict[str, bytes]:
    """Fleet leaves out names that start with a dot."""
    if engine != "fleet":
        return files
    return {name: content for name, content in files.items() if not re.search(r"(^|/)\.", name)}


def installs_crds(settings: Settings, engine: str) -> bool:
    """Fleet can skip only those of a chart in this repo."""
    return not settings.skip_crds or (engine == "fleet" and not settings.local_chart)


def skips_schema(settings: Settings, engine: str) -> bool:
    return any(_option(settings, engine, key) for key in _SKIP_SCHEMA)


def _option(settings: Settings, engine: str, key: str) -> Any:
    def step(data: Any, name: str) -> Any:
        return data.get(name) if isinstance(data, dict) else None

    return reduce(step, key.split("."), {engine: getattr(settings, engine)})
