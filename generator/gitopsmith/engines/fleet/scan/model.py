"""GitRepos and bundles as Fleet's first stage leaves them, with positions and mistakes.

Every `Node` of options has been through the Decoder: keys are spelt as Fleet spells them, and
values have the right type.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from gitopsmith.base.place import Place
from gitopsmith.base.yaml.nodes import is_set, list_at, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.behaviour import FOR_ALL_CLUSTERS
from gitopsmith.engines.fleet.scan.targets import BundleTarget, TargetIndex, selector_at
from gitopsmith.engines.inventory import ClusterGroup, LiveCluster
from gitopsmith.engines.scanning.reader import Parsed, join
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.rule import Finding


@dataclass(frozen=True)
class ValuesSource:
    """One map of Helm values. `file` is its path in the repo, or None for `helm.values`."""

    values: Node
    file: str | None = None
    customization: str | None = None


@dataclass(frozen=True, eq=False)
class Customization:
    target: BundleTarget
    options: Node
    layers: tuple[ValuesSource, ...]

    @property
    def name(self) -> str:
        return self.target.name

    @property
    def deploys(self) -> bool:
        return not is_set(self.options, "doNotDeploy")

    @property
    def has_values(self) -> bool:
        return any(layer.values.data for layer in self.layers)

    @property
    def place_of_name(self) -> Place:
        return (self.options.get("name") or self.options).place


@dataclass(frozen=True)
class BundleDependency:
    name: str
    selector: Selector | None
    node: Node

    @property
    def place(self) -> Place:
        return self.node.place

    def __str__(self) -> str:
        labels = f"the selector {self.selector}" if self.selector else ""
        return " with ".join(filter(None, [self.name, labels]))


@dataclass(frozen=True, eq=False)
class BundleFolder:
    """What a bundle's folder holds. Bundles that are symlinks to one folder share it."""

    path: str  # symlinks resolved
    config: Parsed | None  # its fleet.yaml
    options: Node  # the whole fleet.yaml
    layers: tuple[ValuesSource, ...]
    customizations: tuple[Customization, ...]
    files: Mapping[str, str]  # what it carries: name in the bundle to path in the repo
    ignored: Mapping[str, str]  # name to why it is left out
    mistakes: tuple[Finding, ...]

    @property
    def is_unreadable(self) -> bool:
        return bool(self.config and self.config.failure)

    @property
    def blocks(self) -> list[Node]:
        """The top-level options, then each customization's."""
        return [self.options, *(each.options for each in self.customizations)]

    @cached_property
    def merges_all_matches(self) -> bool:
        return text_at(self.options, "targetCustomizationMode") == "AllMatches"

    @cached_property
    def depends_on(self) -> list[BundleDependency]:
        found = (
            BundleDependency(text_at(each, "name"), selector_at(each, "selector"), each)
            for each in list_at(self.options, "dependsOn")
        )
        return [each for each in found if each.name or each.selector]

    @cached_property
    def labelling_namespaces(self) -> list[Customization]:
        return [x for x in self.customizations if any(map(x.options.get, FOR_ALL_CLUSTERS))]

    @cached_property
    def value_owners(self) -> dict[str, Customization]:
        """Fleet stores values by target name, so every target of a name gets the last one's."""
        return {each.name: each for each in self.customizations if each.has_values}

    @cached_property
    def _index(self) -> TargetIndex:
        return TargetIndex(each.target for each in self.customizations)

    def matching(self, cluster: LiveCluster, groups: Sequence[ClusterGroup]) -> list[Customization]:
        return [self.customizations[each] for each in self._index.matching(cluster, groups)]

    def covering(self, target: BundleTarget) -> list[Customization]:
        """The customizations that match every cluster that the target can match."""
        return [self.customizations[each] for each in self._index.covering(target)]

    def locate(self, name: str) -> str:
        return join(self.path, name)


@dataclass(frozen=True, eq=False)
class GitRepo:
    """With no `name`, it stands in for a GitRepo that the repo does not hold."""

    name: str
    workspace: str
    labels: Mapping[str, str]
    spec: Node
    targets: tuple[BundleTarget, ...]
    place: Place
    mistakes: tuple[Finding, ...] = ()
    is_exported: bool = False  # its file is not one of the repo's

    @property
    def full_name(self) -> str:
        return f"{self.workspace}/{self.name}"

    @property
    def url(self) -> str:
        return text_at(self.spec, "repo")


@dataclass(frozen=True, eq=False)
class ScannedBundle:
    name: str
    path: str  # as the GitRepo reaches it
    gitrepo: GitRepo
    folder: BundleFolder
    targets: tuple[BundleTarget, ...]  # its overrideTargets, else the GitRepo's
    labels: Mapping[str, str]
    skipped: bool  # Fleet makes no Bundle of a folder with nothing to carry

    @property
    def place(self) -> Place:
        return self.folder.options.place if self.folder.config else self.gitrepo.place

    @property
    def all_targets(self) -> list[BundleTarget]:
        """Its own, then those of its customizations."""
        return [*self.targets, *(each.target for each in self.folder.customizations)]

    @property
    def name_is_known(self) -> bool:
        return bool(self.gitrepo.name) or is_set(self.folder.options, "name")

    @cached_property
    def _index(self) -> TargetIndex:
        return TargetIndex(self.targets)

    def matching(self, cluster: LiveCluster, groups: Sequence[ClusterGroup]) -> list[BundleTarget]:
        return [self.targets[each] for each in self._index.matching(cluster, groups)]
