"""New values for a service or for `shared`, and how to find what a deployment has at a key."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gitopsmith.analysis.trace.definitions import shared_layer_above
from gitopsmith.analysis.versions.slots import in_kustomization
from gitopsmith.base import trees
from gitopsmith.base.place import Place
from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.edit.patching import ABSENT, SpecText, descend
from gitopsmith.problems.problem import error, suggest
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.value import Value, build
from gitopsmith.spec.model import Cluster, Intersection, Service, Spec
from gitopsmith.spec.references import KeyPath, Reference, parse


class Miss(NamedTuple):
    """A cluster or a deployment that does not get an edit's value."""

    place: Place  # of what it gets instead
    hidden_by: str | None  # the higher layer that sets the key too
    on: dict[str, str]  # whom it hits, as `Problems.error` takes that


@dataclass(frozen=True, eq=False)
class ValueEdit:
    """New `data` for one key of a service, which its deployments on `clusters` should get."""

    service: Service
    layer: str  # the group or cluster of an override, or "" for the service itself
    clusters: Sequence[str]
    path: KeyPath
    data: object
    spelling: str | None = None  # what to write, if that holds references

    def deployments(self, estate: Estate) -> list[Deployment]:
        return deployed(estate, self.service, self.clusters)

    def reached(self, estate: Estate) -> list[Deployment]:
        """The deployments on which no higher override hides the edit."""
        targets = self.deployments(estate)
        return [target for target in targets if not override_above(target, self.path, self.layer)]

    def path_to_layer(self, spec: Spec) -> tuple[str, ...]:
        """The keys that lead from the service's node to the edited override, which may be new."""
        if override := spec.definitions[self.service.name].bodies[-1].overrides.get(self.layer):
            return "overrides", override.key
        if isinstance(self.layer, Intersection):  # written in the order of the spec's groups
            return "overrides", "+".join(name for name in spec.groups if name in self.layer.groups)
        return ("overrides", self.layer) if self.layer else ()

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
                misses.append(Miss(place, above, deployment.on))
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
    if name not in spec.clusters:
        help = "it is a group" if name in spec.groups else suggest(name, spec.clusters)
        raise error(f"{name} is not a cluster", help=help)
    return spec.clusters[name]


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
    value = nearest_value(deployment, path)
    if isinstance(value.data, dict) and value is not value_at(deployment, path):
        return None  # maps merge, so one that lacks the key hides nothing
    stack = ["", *deployment.service.layers_on(deployment.cluster, layer)]
    higher = stack[stack.index(layer) + 1 :]
    is_above = value.layer.kind in ("override", "template") and value.layer.name in higher
    return value.layer.name if is_above else None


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
    if value is None or wanted is ABSENT:
        return value is None and wanted is ABSENT
    if isinstance(wanted, SpecText):  # whatever it comes to
        return value.node.text.replace("| typed >>", ">>") == wanted.replace("| typed >>", ">>")
    data = value.data
    if isinstance(wanted, dict) and isinstance(data, dict):
        return all(holds(data.get(key), item) for key, item in wanted.items())
    if isinstance(wanted, list) and isinstance(data, list):
        return len(wanted) == len(data) and all(map(holds, data, wanted))
    return isinstance(wanted, bool) == isinstance(data, bool) and bool(wanted == data)
