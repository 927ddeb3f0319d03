"""A deployment as one tree of values, each of which knows where it is defined."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from gitopsmith.base.trees import Json, entries
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import OF_FILES, UNSET
from gitopsmith.kube.object import KubeObject
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.files import Manifest
from gitopsmith.resolve.settings import Settings
from gitopsmith.resolve.value import DEFAULT, Value, build
from gitopsmith.spec.model import Service
from gitopsmith.spec.references import has_reference

OBJECT_LISTS = ("manifests", "manifestsBefore")


class Origin(NamedTuple):
    """Where and how a value is defined, as that is shown."""

    value: Value

    @property
    def location(self) -> str:
        return f"{self.value.node.file.name}:{self.value.node.line}"

    @property
    def layer(self) -> str:
        return self.value.layer.origin

    @property
    def template(self) -> str | None:
        """The text as it was typed, if that holds references or names a file."""
        node = self.value.node
        if node.tag in (*OF_FILES, UNSET) and not isinstance(node.data, dict):
            return f"{node.tag} {node.text}".rstrip()
        return node.text if has_reference(node.data) else None

    def as_data(self) -> dict[str, Json]:
        node = self.value.node
        data = {"file": node.file.name, "line": node.line, "layer": self.layer}
        template = {"template": self.template} if self.template else {}
        tag = {"tag": node.tag} if node.tag else {}
        return {**data, "value": self.value.plain(), **template, **tag}


def sources(value: Value) -> Iterator[Value]:
    """The leaves that a value's references led to, less the steps that stay at one position."""
    for source in (leaf for whole in value.sources for _, leaf in whole.leaves()):
        if source.node is value.node and source.layer.origin == value.layer.origin:
            yield from sources(source)
        else:
            yield source


class Trees:
    """Deployments as Values in the shape of `show --format json`, with every default filled in."""

    def __init__(self, estate: Estate) -> None:
        self._estate, self._project = estate, estate.spec.project
        self._labels = cache(self._labels_by_namespace)
        self._settings = cache(self._of_settings)

    def of(self, deployment: Deployment) -> Value:
        settings, key = deployment.settings, deployment.service.key
        data = self._settings(settings, deployment.service).copy()
        if settings.dependencies:
            pairs = zip(deployment.listed_waits, deployment.waits_for.values(), strict=True)
            waits = [
                _located(x, given.at("name") if type(x) is str else given) for x, given in pairs
            ]
            data["dependsOn"] = _located(waits, settings.value.at("dependsOn"))
        if deployment.values is not self._estate.layers.nothing:
            data["values"] = deployment.values
        if deployment.manifests:
            data["manifests"] = bodies(deployment.manifests, key)
        if deployment.manifests_before:
            data["manifestsBefore"] = bodies(deployment.manifests_before, key)
        if deployment.namespace_labels:
            own = data["namespaceLabels"]
            labels = self._labels(deployment.cluster.site)[settings.namespace] | own.data
            data["namespaceLabels"] = Value(labels, own.node, own.layer)
        return Value(data, key, DEFAULT)

    def _labels_by_namespace(self, site: tuple[str, str]) -> dict[str, dict[str, Value]]:
        """A service lists the labels that others give its namespace too."""
        labels: dict[str, dict[str, Value]] = {}
        for name, cluster in self._estate.spec.clusters.items():
            for each in self._estate.clusters[name].values() if cluster.site == site else ():
                given = self._settings(each.settings, each.service)["namespaceLabels"]
                labels.setdefault(each.settings.namespace, {}).update(given.data)
        return labels

    def _of_settings(self, settings: Settings, service: Service) -> dict[str, Value]:
        unset = Value(None, service.key, DEFAULT)
        project_name = Value(None, self._project.node.data["name"], DEFAULT)
        given = {"namespace": project_name, **settings.value.data}
        return {
            key: _located(data, given.get(key, unset), unset)
            for key, data in settings.listed.items()
        }


def _located(data: object, given: Value, unset: Value | None = None) -> Value:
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


def bodies(manifests: tuple[Manifest, ...], node: Node) -> Value:
    return Value([each.body for each in manifests], node, DEFAULT)


def with_named_objects(tree: Value) -> Value:
    """Objects go by name, since their order may differ between clusters."""
    named = {key: by_name(tree.data[key]) for key in OBJECT_LISTS if tree.data[key].data}
    return Value(tree.data | named, tree.node, tree.layer) if named else tree


def by_name(objects: Value) -> Value:
    """A list of objects as a map, with keys such as `Deployment/api`.

    A namespace or an API group joins the key only where two objects would share it.
    """
    names = [_short_and_full_name(body) for body in objects.data]
    counts = Counter(short for short, _ in names)
    named: dict[str, Value] = {}
    for body, (short, full) in zip(objects.data, names, strict=True):
        name = full if counts[short] > 1 else short
        while name in named:  # a chart may render one object twice
            name += "+"
        named[name] = body
    return Value(named, objects.node, objects.layer)


def _short_and_full_name(body: Value) -> tuple[str, str]:
    identifying = (key for key in ("apiVersion", "kind", "metadata") if key in entries(body))
    head = KubeObject({key: body.data[key].plain() for key in identifying})
    name = head.name or head.text("metadata", "generateName")
    full_kind = ".".join(filter(None, [head.kind, head.group]))
    return f"{head.kind}/{name}", "/".join(filter(None, [full_kind, head.namespace, name]))
