"""A spec as it was written. Settings and values stay nodes until a cluster resolves them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from gitopsmith import limits
from gitopsmith.places import Place
from gitopsmith.source import Source
from gitopsmith.spec.format import Format
from gitopsmith.trees import Map
from gitopsmith.yaml.read import Node


@dataclass(frozen=True, eq=False)
class Project:
    """`credentials` and `engine_options` are checked, and have the spec's own keys."""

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


@dataclass(frozen=True, eq=False)
class Cluster(Entry):
    groups: tuple[str, ...]
    target: str | None  # None for a selector
    selector: Map | None
    rank: int  # 0 if it is named, then each selector in turn
    workspace: str  # empty where the engine has none

    def outranks(self, other: Cluster) -> bool:
        """Whether a cluster that both entries stand for goes to this one."""
        return self.rank < other.rank and self.workspace == other.workspace

    @cached_property
    def layers(self) -> tuple[str, ...]:
        """The names under which it gets overrides, lowest first."""
        return *self.groups, self.name

    @cached_property
    def site(self) -> tuple[str, str]:
        """Equal for entries that deploy to the same cluster."""
        return self.workspace, self.target or f"<{self.name}>"


@dataclass(frozen=True, eq=False)
class Service(Entry):
    only: frozenset[str] | None
    excluded: frozenset[str]
    overrides: dict[str, Node]

    def goes_to(self, cluster: Cluster) -> bool:
        """Whether `only` and `except` allow it."""
        is_listed = self.only is None or not self.only.isdisjoint(cluster.layers)
        return is_listed and self.excluded.isdisjoint(cluster.layers)


@dataclass(frozen=True, eq=False)
class Spec:
    format: Format
    source: Source
    node: Node
    flawed: bool  # its top-level settings have errors
    project: Project
    groups: dict[str, Entry]
    clusters: dict[str, Cluster]
    services: dict[str, Service]

    def outranking(self, entry: Cluster) -> list[Cluster]:
        """The entries that a cluster goes to before this one, in that order."""
        ahead = (each for each in self.clusters.values() if each.outranks(entry))
        return sorted(ahead, key=lambda each: each.rank)

    @property
    def scopes(self) -> list[Entry]:
        """What can have `shared` and `defaults` of its own."""
        return [*self.groups.values(), *self.clusters.values()]

    @property
    def file_name(self) -> str:
        return self.node.file.name

    @property
    def limit_factor(self) -> int:
        return limits.factor(len(self.clusters) * len(self.services))
