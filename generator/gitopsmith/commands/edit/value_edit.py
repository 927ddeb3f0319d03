"""A value that a service should get, and how to find what a deployment has at its key."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gitopsmith.analysis.versions.slots import in_kustomization
from gitopsmith.base.place import Place
from gitopsmith.commands.edit.fragments import SpecText
from gitopsmith.commands.edit.patch import ABSENT, descend
from gitopsmith.problems.problem import error, suggest
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.value import Value, build
from gitopsmith.spec.model import Cluster, Service, Spec, layer_name
from gitopsmith.spec.references import KeyPath, Reference, parse


class Miss(NamedTuple):
    """A cluster or a deployment that does not get an edit's value."""

    place: Place  # of what it gets instead
    hidden_by: str | None  # the higher layer that sets the key too
    on: dict[str, str]


@dataclass(frozen=True, eq=False)
class ValueEdit:
    """`layer` is a group or cluster, or "" for the service itself. `clusters` should get `data`."""

    service: Service
    layer: str
    clusters: Sequence[str]
    path: KeyPath
    data: object
    spelling: str | None = None  # what to write, if that holds references

    def deployments(self, estate: Estate) -> list[Deployment]:
        return deployed(estate, self.service, self.clusters)

    def reached(self, estate: Estate) -> list[Deployment]:
        """Those of the deployments where no higher override stands in the way."""
        found = self.deployments(estate)
        return [each for each in found if not override_above(each, self.path, self.layer)]

    def misses(self, estate: Estate) -> list[Miss]:
        """The deployments that have something else."""
        misses = []
        for deployment in self.deployments(estate):
            if not holds(value_at(deployment, self.path), self.data):
                place = nearest_value(deployment, self.path).place
                above = override_above(deployment, self.path, self.layer)
                misses.append(Miss(place, above, deployment.on))
        return misses


def service_named(spec: Spec, name: str) -> Service:
    """Its definition."""
    if name in spec.definitions:
        return spec.definitions[name]
    if name not in spec.services:
        raise error(f"{name} is not a service", help=suggest(name, spec.definitions))
    instance = spec.services[name]
    assert instance.for_each
    help = f"to change all of them, name {instance.definition}. {home_of_values(instance)}"
    message = f"{name} is an instance of {instance.definition}"
    raise error(message, instance.for_each.place, help)


def cluster_named(spec: Spec, name: str) -> Cluster:
    if name not in spec.clusters:
        help = "it is a group" if name in spec.groups else suggest(name, spec.clusters)
        raise error(f"{name} is not a cluster", help=help)
    return spec.clusters[name]


def home_of_values(instance: Service) -> str:
    """Where to put what one instance has of its own."""
    assert instance.for_each
    parts = parse(instance.for_each)
    holder = parts[0].path if parts and isinstance(parts[0], Reference) else ("forEach",)
    path = KeyPath((*holder, instance.item))
    return f"A value of its own belongs under {path}, where << each.value.… >> finds it"


def layers_named(on: Sequence[str]) -> list[str]:
    """Those of `--on`. Without any, it is "", the layer of all clusters."""
    if "" in on:
        raise error("--on is empty", help="name a group or a cluster, or leave it out")
    return list(dict.fromkeys(map(layer_name, on or [""])))


def deployed(estate: Estate, service: Service, clusters: Sequence[str]) -> list[Deployment]:
    """Of a definition: with `forEach`, those of all its instances."""
    names = estate.spec.made_by[service.definition]
    found = (estate.clusters[cluster].get(name) for cluster in clusters for name in names)
    return [each for each in found if each]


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
    found = (value_at(deployment, path[:depth]) for depth in range(len(path), 0, -1))
    return next(filter(None, found), deployment.settings.value)


def whole(deployment: Deployment) -> Value:
    """The settings, with the values and the objects in place of the files that hold them."""
    settings = deployment.settings.value
    data = settings.data | {"values": deployment.values}
    lists = {"manifests": deployment.manifests, "manifestsBefore": deployment.manifests_before}
    for key, manifests in lists.items():
        if manifests:
            data[key] = Value(
                [manifest.body for manifest in manifests], settings.node, settings.layer
            )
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


def plain(value: Value | None) -> object:
    return ABSENT if value is None else value.plain()


def holds(found: Value | None, wanted: object) -> bool:
    """Equal in data and in type. A map may have more keys, from lower layers."""
    if found is None or wanted is ABSENT:
        return found is None and wanted is ABSENT
    if isinstance(wanted, SpecText):  # whatever it comes to
        return found.node.text.replace("| typed >>", ">>") == wanted.replace("| typed >>", ">>")
    data = found.data
    if isinstance(wanted, dict) and isinstance(data, dict):
        return all(holds(data.get(key), item) for key, item in wanted.items())
    if isinstance(wanted, list) and isinstance(data, list):
        return len(wanted) == len(data) and all(map(holds, data, wanted))
    return isinstance(wanted, bool) == isinstance(data, bool) and bool(wanted == data)
