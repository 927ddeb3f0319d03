"""New values for a service or for `shared`, and how to find what a deployment has at a key."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gitopsmith.analysis.trace.definitions import shared_layer_above
from gitopsmith.analysis.versions.slots import in_kustomization
from gitopsmith.base import trees
from gitopsmith.base.place import Place
from gitopsmith.base.yaml.nodes import map_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.tags import UNSET
from gitopsmith.commands.edit.patching import ABSENT, UNSET_KEY, SpecText, descend
from gitopsmith.commands.edit.regions import Region, deployed_in
from gitopsmith.problems.problem import error, suggest
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.layers import BY_VERSION, SettingsLayer
from gitopsmith.resolve.value import Value, build
from gitopsmith.spec.model import Cluster, Intersection, Service, Spec, names_in
from gitopsmith.spec.references import KeyPath, Reference, parse


class Miss(NamedTuple):
    """A cluster or a deployment that does not get an edit's value."""

    place: Place  # of what it gets instead
    hidden_by: str | None  # the higher layer that sets the key too
    on: dict[str, str]  # whom it hits, as `Problems.error` takes that
    in_range: str = ""  # the range of the edited layer's `byChartVersion` that sets the key too


@dataclass(frozen=True, eq=False)
class ValueEdit:
    """New `data` for one key of a service, which its deployments in `regions` should get."""

    service: Service
    layer: str  # the group or cluster of an override, or "" for the service itself
    regions: Sequence[Region]
    path: KeyPath
    data: object
    spelling: str | None = None  # what to write, if that holds references
    version_range: str = ""  # the key in the layer's `byChartVersion`, if the edit goes there
    may_go_in_file: bool = True  # in a values file, if the key is defined there

    def deployments(self, estate: Estate) -> list[Deployment]:
        deployments = deployed_in(estate, self.service, self.regions)
        if not self.version_range:
            return deployments
        node = self.ranges(estate.spec).get(self.version_range)
        return [one for one in deployments if any(layer.node is node for layer in one.layers)]

    def reached(self, estate: Estate) -> list[Deployment]:
        """The deployments on which no higher override hides the edit."""
        targets = self.deployments(estate)
        return [target for target in targets if not override_above(target, self.path, self.layer)]

    def path_to_layer(self, spec: Spec) -> tuple[str, ...]:
        """The keys that lead from the service's node to the edited override, which may be new."""
        in_range = (BY_VERSION, self.version_range) if self.version_range else ()
        return *self._path_to_override(spec.definitions[self.service.name], spec), *in_range

    def _path_to_override(self, service: Service, spec: Spec) -> tuple[str, ...]:
        if override := service.bodies[-1].overrides.get(self.layer):
            return "overrides", override.key
        if isinstance(self.layer, Intersection):  # written in the order of the spec's groups
            names = (name for name in (*spec.entries, *spec.groups) if name in self.layer.groups)
            return "overrides", "+".join(names)
        return ("overrides", self.layer) if self.layer else ()

    def ranges(self, spec: Spec) -> dict[str, Node]:
        """The `byChartVersion` of the edited service or override."""
        return self._ranges_in(spec.definitions[self.service.name])

    def _ranges_in(self, service: Service) -> dict[str, Node]:
        if not self.layer:
            return map_at(service.node, BY_VERSION)
        override = service.bodies[-1].overrides.get(self.layer)
        return map_at(override.node, BY_VERSION) if override else {}

    def range_above(self, deployment: Deployment) -> str:
        """The range of the edited layer that decides the key for a deployment, or ""."""
        if not (ranges := self._ranges_in(deployment.service)):
            return ""
        layer = _deciding_layer(deployment, self.path)
        return next((key for key, node in ranges.items() if layer and layer.node is node), "")

    def node_in(self, spec: Spec) -> Node | None:
        """What the edited layer itself says at the key, in a spec from before or after the edit."""
        service = spec.definitions[self.service.name]
        return descend(service.node, (*self.path_to_layer(spec), *self.path))

    def misses(self, estate: Estate) -> list[Miss]:
        """The deployments that have something else."""
        misses = []
        for deployment in self.deployments(estate):
            if not holds(value_at(deployment, self.path), self.data):
                place = nearest_value(deployment, self.path).place
                above = override_above(deployment, self.path, self.layer)
                in_range = self.range_above(deployment)
                if in_range == self.version_range:
                    in_range = ""
                elif in_range:
                    written = self._ranges_in(deployment.service)[in_range]
                    place = trees.descend(written, self.path, trees.children)[0].place
                misses.append(Miss(place, above, deployment.on, in_range))
        return misses


class SharedEdit(NamedTuple):
    """New `data` for a key whose `path` starts with `shared`."""

    layer: str  # a group or a cluster, or "" for the top level
    path: KeyPath
    data: object

    def misses(self, estate: Estate) -> list[Miss]:
        """The clusters on which a higher layer has something else."""
        misses = []
        for cluster in estate.spec.members(self.layer):
            if above := shared_layer_above(estate, cluster, self.layer, self.path, self.data):
                body = body_of(estate.spec, above)
                higher = descend(body, self.path)
                if not higher or repr(higher.plain()) != repr(self.data):
                    nearest, _ = trees.descend(body, self.path, trees.children)
                    misses.append(Miss(nearest.place, above, {"cluster": cluster}))
        return misses


def body_of(spec: Spec, layer: str) -> Node:
    """The node that holds a layer's `shared`."""
    return (spec.groups.get(layer) or spec.clusters[layer]).node if layer else spec.node


def bodies_up_to(spec: Spec, layer: str) -> list[Node]:
    """The bodies of a layer and of those below it on its first cluster, lowest first."""
    if not layer:
        return [spec.node]
    names = ["", *spec.clusters[spec.members(layer)[0]].layers]
    return [body_of(spec, name) for name in names[: names.index(layer) + 1]]


def service_named(spec: Spec, name: str) -> Service:
    """The definition with this name. Raises for an unknown name, and for that of an instance."""
    if name in spec.definitions:
        return spec.definitions[name]
    if name not in spec.services:
        raise error(f"{name} is not a service", help=suggest(name, spec.definitions))
    instance = spec.services[name]
    assert instance.for_each
    help = f"to change all of them, name {instance.definition}. {help_for_instance(instance)}"
    message = f"{name} is an instance of {instance.definition}"
    raise error(message, instance.for_each.place, help)


def cluster_named(spec: Spec, name: str) -> Cluster:
    if name not in spec.entries:
        help = "it is a group" if name in spec.groups else suggest(name, spec.entries)
        raise error(f"{name} is not a cluster", help=help)
    return spec.entries[name]


def help_for_instance(instance: Service) -> str:
    """A sentence that tells where to put a value that only one instance should have."""
    assert instance.for_each
    parts = parse(instance.for_each)
    holder = parts[0].path if parts and isinstance(parts[0], Reference) else ("forEach",)
    path = KeyPath((*holder, instance.item))
    return f"A value of its own belongs under {path}, where << each.value.… >> finds it"


def deployed(estate: Estate, service: Service, clusters: Iterable[str]) -> list[Deployment]:
    """The deployments of a definition on some clusters: with `forEach`, of all its instances."""
    names = estate.spec.made_by[service.definition]
    candidates = (estate.clusters[cluster].get(name) for cluster in clusters for name in names)
    return list(filter(None, candidates))


def override_above(deployment: Deployment, path: KeyPath, layer: str) -> str | None:
    """The override that would hide what `layer` says of a key, if there is one."""
    cluster = deployment.cluster
    if cluster.label_groups:  # until the layer is written, its groups may not be among the axes
        cluster = cluster.variant([*cluster.chosen, *names_in(layer)])
    stack = ["", *deployment.service.layers_on(cluster, layer)]
    deciding = deciding_override(deployment, path)
    return deciding if deciding in stack[stack.index(layer) + 1 :] else None


def deciding_override(deployment: Deployment, path: KeyPath) -> str:
    """The name of the override that gives a key its value or takes it out, or "" if none does."""
    layer = _deciding_layer(deployment, path)
    return layer.layer.name if layer and layer.layer.kind in ("override", "template") else ""


def _deciding_layer(deployment: Deployment, path: KeyPath) -> SettingsLayer | None:
    value = nearest_value(deployment, path)
    highest_first = reversed(deployment.layers)
    if not isinstance(value.data, dict) or value is value_at(deployment, path):
        return next((one for one in highest_first if one.layer.origin == value.layer.origin), None)
    # Maps merge, so one that lacks the key hides nothing, unless it says `!unset`.
    for layer in highest_first:
        if trees.descend(layer.node, path, trees.children)[0].tag == UNSET:
            return layer
    return None


def nearest_value(deployment: Deployment, path: KeyPath) -> Value:
    """The key's value, or else the last one on the way to it."""
    values = (value_at(deployment, path[:depth]) for depth in range(len(path), 0, -1))
    return next(filter(None, values), deployment.settings.value)


def settings_tree(deployment: Deployment) -> Value:
    """The settings, with the values and the objects in place of the files that hold them."""
    settings = deployment.settings.value
    data = settings.data | {"values": deployment.values}
    lists = {"manifests": deployment.manifests, "manifestsBefore": deployment.manifests_before}
    for key, manifests in lists.items():
        if manifests:
            bodies = [manifest.body for manifest in manifests]
            data[key] = Value(bodies, settings.node, settings.layer)
    if kustomization := deployment.settings.kustomization:
        images = {slot.name: str(slot.image) for slot in in_kustomization(kustomization)}
        data["kustomizeImages"] = build(images, settings.at("kustomize").node, settings.layer)
    return Value(data, settings.node, settings.layer)


def value_at(deployment: Deployment | None, path: Sequence[str]) -> Value | None:
    if deployment is None:
        return None
    if path[0] == "values":
        return descend(deployment.values, path[1:])
    return descend(deployment.settings.value, path)


def holds(value: Value | None, wanted: object) -> bool:
    """Whether a value has the wanted data and type. A map may have more keys, from lower layers."""
    must_be_absent = wanted is ABSENT or wanted is UNSET_KEY
    if value is None or must_be_absent:
        return value is None and must_be_absent
    if isinstance(wanted, SpecText):  # whatever it comes to
        return value.node.text.replace("| typed >>", ">>") == wanted.replace("| typed >>", ">>")
    data = value.data
    if isinstance(wanted, dict) and isinstance(data, dict):
        return all(holds(data.get(key), item) for key, item in wanted.items())
    if isinstance(wanted, list) and isinstance(data, list):
        return len(wanted) == len(data) and all(map(holds, data, wanted))
    return isinstance(wanted, bool) == isinstance(data, bool) and bool(wanted == data)
