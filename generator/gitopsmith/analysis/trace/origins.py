"""A deployment as one tree of values, each of which knows where it is defined."""

from collections import Counter
from collections.abc import Iterator
from functools import cache

from gitopsmith.base.trees import Json, entries
from gitopsmith.base.yaml.tags import OF_FILES, UNSET
from gitopsmith.kube.object import KubeObject
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.settings import Settings
from gitopsmith.resolve.value import DEFAULT, Value, build
from gitopsmith.spec.model import Service
from gitopsmith.spec.references import has_reference

OBJECT_LISTS = ("manifests", "manifestsBefore")


def location(value: Value) -> str:
    return f"{value.node.file.name}:{value.node.line}"


def template_of(value: Value) -> str | None:
    """A value's text as it was typed, if that holds references or names a file."""
    node = value.node
    if node.tag in (*OF_FILES, UNSET) and not isinstance(node.data, dict):
        return f"{node.tag} {node.text}".rstrip()
    return node.text if has_reference(node.data) else None


def origin_data(value: Value) -> dict[str, Json]:
    """Where and how a value is defined, as JSON."""
    node = value.node
    place = {"file": node.file.name, "line": node.line, "layer": value.layer.origin}
    optional = {"template": template_of(value), "tag": node.tag}
    return {
        **place,
        "value": value.plain(),
        **{key: text for key, text in optional.items() if text},
    }


def sources(value: Value) -> Iterator[Value]:
    """The leaves that a value's references led to, less the steps that stay at one position."""
    for source in (leaf for whole in value.sources for _, leaf in whole.leaves()):
        if source.node is value.node and source.layer.origin == value.layer.origin:
            yield from sources(source)
        else:
            yield source


class DeploymentTrees:
    """Deployments as Values in the shape of `show --format json`, with every default filled in."""

    def __init__(self, estate: Estate) -> None:
        self._estate = estate
        self._labels = cache(self._labels_by_namespace)
        self._settings = cache(self._settings_with_places)

    def of(self, deployment: Deployment) -> Value:
        settings = deployment.settings
        data = self._settings(settings, deployment.service).copy()
        if settings.dependencies:
            pairs = zip(deployment.listed_waits, deployment.waits_for.values(), strict=True)
            waits = [
                _with_places(wait, given.at("name") if type(wait) is str else given)
                for wait, given in pairs
            ]
            data["dependsOn"] = _with_places(waits, settings.value.at("dependsOn"))
        if deployment.values is not self._estate.layers.nothing:
            data["values"] = deployment.values
        for setting, bodies in object_lists(deployment).items():
            if bodies:
                data[setting] = Value(bodies, deployment.service.key, DEFAULT)
        if deployment.namespace_labels:
            given = data["namespaceLabels"]
            labels = self._labels(deployment.cluster.site)[settings.namespace] | given.data
            data["namespaceLabels"] = Value(labels, given.node, given.layer)
        return Value(data, deployment.service.key, DEFAULT)

    def _labels_by_namespace(self, site: tuple[str, str]) -> dict[str, dict[str, Value]]:
        """The labels that all services of one real cluster give each namespace."""
        labels: dict[str, dict[str, Value]] = {}
        for name, cluster in self._estate.spec.clusters.items():
            if cluster.site == site:
                for deployment in self._estate.clusters[name].values():
                    settings = deployment.settings
                    given = self._settings(settings, deployment.service)["namespaceLabels"]
                    labels.setdefault(settings.namespace, {}).update(given.data)
        return labels

    def _settings_with_places(self, settings: Settings, service: Service) -> dict[str, Value]:
        unset = Value(None, service.key, DEFAULT)
        project_name = Value(None, self._estate.spec.project.node.data["name"], DEFAULT)
        given = {"namespace": project_name, **settings.value.data}
        return {
            key: _with_places(data, given.get(key, unset), unset)
            for key, data in settings.listed.items()
        }


def _with_places(data: object, given: Value, unset: Value | None = None) -> Value:
    """Checked data as a Value, each part at the place of what was `given` for it, or of `unset`."""
    if isinstance(data, Value):
        return data
    if isinstance(data, dict):
        absent = unset or Value(None, given.node, DEFAULT)
        fallback = absent if isinstance(given.data, dict) else given  # a scalar stands for all keys
        parts = entries(given)
        data = {key: _with_places(data[key], parts.get(key, fallback), unset) for key in data}
    elif isinstance(data, list) and isinstance(given.data, list):
        data = [_with_places(*pair, unset) for pair in zip(data, given.data, strict=False)]
    else:
        data = build(data, given.node, given.layer).data
    return Value(data, given.node, given.layer, given.text, given.sources)


def object_lists(deployment: Deployment) -> dict[str, list[Value]]:
    """A deployment's objects, by the setting that lists them."""
    return {
        "manifests": [manifest.body for manifest in deployment.manifests],
        "manifestsBefore": [manifest.body for manifest in deployment.manifests_before],
    }


def by_name(objects: list[Value]) -> dict[str, Value]:
    """Objects by keys such as `Deployment/api`, since their order may differ between clusters.

    A namespace or an API group joins the key only where two objects would share it.
    """
    names = [_short_and_full_name(body) for body in objects]
    counts = Counter(short for short, _ in names)
    named: dict[str, Value] = {}
    for body, (short, full) in zip(objects, names, strict=True):
        name = full if counts[short] > 1 else short
        while name in named:  # a chart may render one object twice
            name += "+"
        named[name] = body
    return named


def _short_and_full_name(body: Value) -> tuple[str, str]:
    identifying = (key for key in ("apiVersion", "kind", "metadata") if key in entries(body))
    head = KubeObject({key: body.data[key].plain() for key in identifying})
    name = head.name or head.text("metadata", "generateName")
    full_kind = ".".join(filter(None, [head.kind, head.group]))
    return f"{head.kind}/{name}", "/".join(filter(None, [full_kind, head.namespace, name]))
