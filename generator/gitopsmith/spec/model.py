"""A spec as it was written. Settings and values stay nodes until a cluster resolves them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from gitopsmith.base import limits
from gitopsmith.base.place import Place
from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.nodes import text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.problems.problem import error, suggest
from gitopsmith.spec.format import Format
from gitopsmith.system.source import Source


@dataclass(frozen=True, eq=False)
class Project:
    """The `project` section. `credentials` and `engine_options` have the spec's own keys."""

    name: str
    repo: str
    branch: str
    path: str
    engine: str
    root_name: str | None
    credentials: Map
    engine_options: Map  # under the name of `engine`, with its defaults
    target_label: str | None  # the cluster label that holds a target, if it is not matched by name
    node: Node


@dataclass(frozen=True, eq=False)
class Entry:
    """Something with a name in the spec. `key` is that name's node, and `node` its definition."""

    name: str
    key: Node
    node: Node
    flawed: bool  # it has errors, so what follows from them need not be reported

    @property
    def place(self) -> Place:
        return self.key.place

    @property
    def installed_as(self) -> str:
        """The name that the engine's names are made from, which outlasts a `rename`."""
        return text_at(self.node, "installedAs") or self.name


@dataclass(frozen=True, eq=False)
class Cluster(Entry):
    groups: tuple[str, ...]
    target: str | None  # None for a selector
    selector: Map | None
    rank: int  # 0 if it is named, then each selector in turn
    workspace: str  # empty where the engine has none
    kubernetes: str  # its version; empty if the spec does not say

    def outranks(self, other: Cluster) -> bool:
        """Whether a cluster that both entries stand for goes to this one."""
        return self.rank < other.rank and self.workspace == other.workspace

    @cached_property
    def layers(self) -> tuple[str, ...]:
        """The names under which it gets overrides, lowest first."""
        return *self.groups, self.name

    def is_in(self, layer: str) -> bool:
        """Whether a cluster's name, a group or `GROUP+GROUP` stands for it."""
        if isinstance(layer, Intersection):
            return all(group in self.groups for group in layer.groups)
        return layer in self.layers

    @cached_property
    def site(self) -> tuple[str, str]:
        """The workspace and the target: equal for entries that deploy to the same cluster."""
        return self.workspace, self.target or f"<{self.name}>"


class Intersection(str):
    """The layer `GROUP+GROUP`: the clusters that are in all of some groups. Made by `layer_name`.

    Like the name of any other layer it is text, since it is printed and names files.
    """

    groups: tuple[str, ...]


def names_in(typed: str) -> list[str]:
    """The names that a layer joins with `+`, as they are typed."""
    return [name.strip() for name in typed.split("+")]


def layer_name(typed: str) -> str:
    """The layer that a user's text names. `production+eu` and `eu+production` are one."""
    names = sorted(set(names_in(typed)))
    if len(names) == 1:
        return names[0]
    layer = Intersection("+".join(names))
    layer.groups = tuple(names)
    return layer


class Override(NamedTuple):
    key: str  # as it is typed
    node: Node


@dataclass(frozen=True, eq=False)
class ServiceBody(Entry):
    """A template, or what a service says itself."""

    section: Literal["templates", "services"]
    overrides: dict[str, Override]  # by `layer_name`


@dataclass(frozen=True, eq=False)
class Targeted(Entry):
    """An entry that `only` and `except` direct to some clusters."""

    only: frozenset[str] | None
    excluded: frozenset[str]

    def goes_to(self, cluster: Cluster) -> bool:
        if self.excluded and any(map(cluster.is_in, self.excluded)):
            return False
        return self.only is None or any(map(cluster.is_in, self.only))


@dataclass(frozen=True, eq=False)
class Policy(Targeted):
    """One of the spec's own `rules`."""

    kinds: tuple[str, ...]
    assertion: Node
    message: str
    severity: Literal["error", "warning"]


@dataclass(frozen=True, eq=False)
class Service(Targeted):
    """A service as it is defined under `services`, or one instance of that."""

    bodies: tuple[ServiceBody, ...]  # its templates, lowest first, then its own
    for_each: Node | None
    definition: str  # its name under `services`
    item: str = ""  # an instance's key

    @property
    def installed_as(self) -> str:
        given = text_at(self.node, "installedAs")
        return f"{given}-{self.item}" if given and self.item else given or self.name

    @cached_property
    def makes_instances(self) -> bool:
        return self.for_each is not None and not self.item

    @cached_property
    def intersections(self) -> list[Intersection]:
        """The intersections that it has overrides for, in the order in which they are written."""
        layers = dict.fromkeys(layer for body in self.bodies for layer in body.overrides)
        return [layer for layer in layers if isinstance(layer, Intersection)]

    def layers_on(self, cluster: Cluster, *further: str) -> tuple[str, ...]:
        """The names under which it gets overrides there, lowest first."""
        if not self.intersections and not further:
            return cluster.layers
        known = dict.fromkeys([*self.intersections, *further])
        met = [layer for layer in known if isinstance(layer, Intersection) and cluster.is_in(layer)]
        return *cluster.groups, *sorted(met, key=lambda layer: len(layer.groups)), cluster.name


def last_to_set(key: str, bodies: Sequence[ServiceBody]) -> Node:
    """The body whose `only`, `except` or `forEach` counts. If none has it, the last."""
    return next((body.node for body in reversed(bodies) if key in body.node.keys), bodies[-1].node)


@dataclass(frozen=True, eq=False)
class Spec:
    """A loaded spec. In an Estate's, `services` has the instances that `forEach` makes."""

    format: Format
    source: Source
    node: Node  # its `shared` is that of all files together
    files: list[Node]  # its own, then those that it includes
    flawed: bool  # its top-level settings have errors
    project: Project
    groups: dict[str, Entry]
    clusters: dict[str, Cluster]
    templates: dict[str, ServiceBody]
    definitions: dict[str, Service]
    services: dict[str, Service]
    rules: dict[str, Policy]
    stages: dict[str, list[str]]  # in order, each with the clusters that no earlier one holds

    @cached_property
    def stage_of(self) -> dict[str, str]:
        """Each cluster's stage, in the order of the stages. Those in none come last, with ""."""
        staged = {name: stage for stage, names in self.stages.items() for name in names}
        return staged | {name: "" for name in self.clusters if name not in staged}

    def members(self, layer: str) -> list[str]:
        """The clusters that a group, `GROUP+GROUP` or a cluster stands for; all of them for ""."""
        if isinstance(layer, Intersection):
            for name in layer.groups:
                if name not in self.groups:
                    help = suggest(name, self.groups)
                    raise error(f"{name or 'nothing'} is not a group", help=help)
        elif layer and layer not in self.groups and layer not in self.clusters:
            help = suggest(layer, [*self.groups, *self.clusters])
            raise error(f"{layer} is not a group or a cluster", help=help)
        names = [name for name, entry in self.clusters.items() if not layer or entry.is_in(layer)]
        if layer and not names:
            group = self.groups.get(layer)
            raise error(f"no cluster is in the group {layer}", group.place if group else None)
        return names

    def clusters_of(self, layer: str) -> list[str]:
        """A layer's `members`, but for a stage only the clusters that no earlier stage holds."""
        return self.stages.get(layer) or self.members(layer)

    def outranking(self, entry: Cluster) -> list[Cluster]:
        """The entries that a cluster goes to before this one, in that order."""
        ahead = (rival for rival in self.clusters.values() if rival.outranks(entry))
        return sorted(ahead, key=lambda rival: rival.rank)

    @cached_property
    def made_by(self) -> dict[str, list[str]]:
        """The names of each definition's services: its own name, or those of its instances."""
        names: dict[str, list[str]] = {name: [] for name in self.definitions}
        for service in self.services.values():
            names[service.definition].append(service.name)
        return names

    def check_size(self) -> None:
        if len(self.clusters) * len(self.services) > limits.DEPLOYMENTS:
            message = f"clusters times services is over the limit of {limits.DEPLOYMENTS:,}"
            help = "let a `selector` entry stand for similar clusters"
            raise error(message, self.node.place, help)

    @property
    def scopes(self) -> list[Entry]:
        """What can have `shared` and `defaults` of its own."""
        return [*self.groups.values(), *self.clusters.values()]

    @property
    def bodies(self) -> list[ServiceBody]:
        """Every template, and what each service says itself."""
        services = self.definitions.values()
        return [*self.templates.values(), *(service.bodies[-1] for service in services)]

    @property
    def file_name(self) -> str:
        return self.node.file.name

    @property
    def limit_factor(self) -> int:
        return limits.factor(len(self.clusters) * len(self.services))
