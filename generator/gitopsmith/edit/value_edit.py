"""A value that a service should get, and the layers that decide whether it does."""

from collections.abc import Sequence
from dataclasses import dataclass

from gitopsmith.edit.keys import holds, value_at
from gitopsmith.errors import error, suggest
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Service, Spec
from gitopsmith.spec.references import KeyPath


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

    def missed(self, estate: Estate) -> list[Deployment]:
        """Those of the deployments that have something else."""
        found = self.deployments(estate)
        return [each for each in found if not holds(value_at(each, self.path), self.data)]


def service_named(spec: Spec, name: str) -> Service:
    if name not in spec.services:
        raise error(f"{name} is not a service", help=suggest(name, spec.services))
    return spec.services[name]


def members(spec: Spec, layer: str) -> list[str]:
    """The clusters that a group or cluster stands for; all of them for ""."""
    if layer and layer not in spec.groups and layer not in spec.clusters:
        help = suggest(layer, [*spec.groups, *spec.clusters])
        raise error(f"{layer} is not a group or a cluster", help=help)
    found = [name for name, each in spec.clusters.items() if layer in ("", name, *each.groups)]
    if layer and not found:
        raise error(f"no cluster is in the group {layer}", spec.groups[layer].place)
    return found


def deployed(estate: Estate, service: Service, clusters: Sequence[str]) -> list[Deployment]:
    found = (estate.clusters[cluster].get(service.name) for cluster in clusters)
    return [each for each in found if each]


def override_above(deployment: Deployment, path: KeyPath, layer: str) -> str | None:
    """The override that would hide what `layer` says of a key, if there is one."""
    value = nearest_value(deployment, path)
    if isinstance(value.data, dict) and value is not value_at(deployment, path):
        return None  # maps merge, so one that lacks the key hides nothing
    stack = ["", *deployment.cluster.layers]
    higher = stack[stack.index(layer) + 1 :]
    is_above = value.layer.kind == "override" and value.layer.name in higher
    return value.layer.name if is_above else None


def nearest_value(deployment: Deployment, path: KeyPath) -> Value:
    """The key's value, or else the last one on the way to it."""
    found = (value_at(deployment, path[:depth]) for depth in range(len(path), 0, -1))
    return next(filter(None, found), deployment.settings.value)
