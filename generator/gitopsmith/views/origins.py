"""Where each setting of a deployment comes from.

for key, leaf in Trees(spec).of(deployment).leaves():
    print(key, leaf.data, [origin.location for origin in origins(leaf)])
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from gitopsmith.resolve.estate import Deployment, Manifest, Settings
from gitopsmith.resolve.value import Layer, Value, build
from gitopsmith.spec.model import Service, Spec
from gitopsmith.spec.references import has_reference

DEFAULT = Layer("default")  # what nobody has set


class Origin(NamedTuple):
    """A definition, `depth` references away from the value that was asked for."""

    value: Value
    depth: int = 0

    @property
    def file(self) -> str:
        return self.value.node.file.name

    @property
    def line(self) -> int:
        return self.value.node.line

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def layer(self) -> str:
        return self.value.layer.label

    @property
    def template(self) -> str | None:
        """The text as it was typed, if that holds references."""
        node = self.value.node
        return node.text if has_reference(node.data) else None


def origins(value: Value) -> list[Origin]:
    """The definition that won, then each one that its references lead to, depth first."""
    found: dict[Value, Origin] = {}

    def follow(value: Value, depth: int) -> None:
        if value not in found:
            found[value] = Origin(value, depth)
            for source in sources(value):
                follow(source, depth + 1)

    follow(value, 0)
    return list(found.values())


def sources(value: Value) -> Iterator[Value]:
    """What a value's references led to, less the steps that stay on the same spot."""
    for source in value.sources:
        if source.node is value.node and source.layer.label == value.layer.label:
            yield from sources(source)
        else:
            yield source


class Trees:
    """Deployments as Values in the shape of `show --format json`, with every default filled in."""

    def __init__(self, spec: Spec) -> None:
        self._project = spec.project
        self._settings = cache(self._of_settings)

    def of(self, deployment: Deployment) -> Value:
        settings, key = deployment.settings, deployment.service.key
        data = self._settings(settings, deployment.service).copy()

        def objects(manifests: tuple[Manifest, ...]) -> Value:
            return Value([each.body for each in manifests], key, DEFAULT)

        if settings.dependencies:
            given = {each.name: each.value.at("name") for each in settings.dependencies}
            waits = [_located(name, given[name]) for name in deployment.depends_on]
            data["dependsOn"] = _located(waits, settings.value.at("dependsOn"))
        if deployment.values.layer.label:
            data["values"] = deployment.values
        if deployment.manifests:
            data["manifests"] = objects(deployment.manifests)
        if deployment.manifests_before:
            data["manifestsBefore"] = objects(deployment.manifests_before)
        if labels := deployment.namespace_labels:
            data["namespaceLabels"] = _located(labels, data["namespaceLabels"])
        return Value(data, key, DEFAULT)

    def _of_settings(self, settings: Settings, service: Service) -> dict[str, Value]:
        sync, secret = settings.sync, settings.external_secret
        final = {
            "namespace": settings.namespace,
            "release": settings.release,
            "chart": settings.chart,
            "dependsOn": [],
            "values": {},
            "manifests": [],
            "sync": {
                "auto": sync.auto,
                "prune": sync.prune,
                "selfHeal": sync.self_heal,
                "serverSide": sync.server_side,
                "timeout": sync.timeout,
                "takeOwnership": sync.take_ownership,
            },
            "manifestsBefore": [],
            "externalSecret": secret and secret.body,
            "kustomize": settings.kustomize and settings.kustomize.path,
            "valuesFrom": settings.values_from,
            "skipCrds": settings.skip_crds,
            "protect": settings.protect,
            "ignoreDrift": settings.ignore_drift,
            "namespaceLabels": settings.namespace_labels,
            "names": settings.names,
            "fleet": settings.fleet,
            "argocd": settings.argocd,
        }
        unset = Value(None, service.key, DEFAULT)
        project_name = Value(None, self._project.node.data["name"], DEFAULT)
        given = {"namespace": project_name, **settings.value.data}
        return {key: _located(data, given.get(key, unset), unset) for key, data in final.items()}


def _located(data: Any, given: Value, unset: Value | None = None) -> Value:
    """Checked data, each part at the place of what was given for it."""
    if isinstance(data, Value):
        return data
    if isinstance(data, dict) and isinstance(given.data, dict):
        absent = unset or Value(None, given.node, DEFAULT)
        data = {k: _located(item, given.data.get(k, absent), unset) for k, item in data.items()}
    elif isinstance(data, dict):
        data = {key: _located(item, given, unset) for key, item in data.items()}
    elif isinstance(data, list) and isinstance(given.data, list):
        data = [_located(item, each, unset) for item, each in zip(data, given.data, strict=False)]
    else:
        data = build(data, given.node, given.layer).data
    return Value(data, given.node, given.layer, given.text, given.sources)
