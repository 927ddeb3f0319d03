"""GitRepos and bundles as Fleet's first stage leaves them, with positions and mistakes.

Every `Node` of options has been through the Decoder: keys are spelt as Fleet spells them, and
values have the right type.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from gitopsmith.base.place import Place
from gitopsmith.base.yaml.nodes import is_set, list_at, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.behaviour import FOR_ALL_CLUSTERS
from gitopsmith.engines.fleet.scan.targets import BundleTarget, TargetIndex, selector_at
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
    customizations: list[Customization]
    mistakes: list[Finding]
    files: dict[str, str] = field(default_factory=dict)  # name in the bundle to path in the repo
    ignored: dict[str, str] = field(default_factory=dict)  # name to why it is not carried

    @property
    def is_unreadable(self) -> bool:
        return bool(self.config and self.config.failure)

    @property
    def blocks(self) -> list[Node]:
        """The top-level options, then each customization's."""
        return [self.options, *(customization.options for customization in self.customizations)]

    def listed(self, path: str) -> list[Node]:
        """The items of a list of options, from the top level and from every customization."""
        return [item for block in self.blocks for item in list_at(block, path)]

    @cached_property
    def merges_all_matches(self) -> bool:
        return text_at(self.options, "targetCustomizationMode") == "AllMatches"

    @cached_property
    def depends_on(self) -> list[BundleDependency]:
        return [
            BundleDependency(text_at(entry, "name"), selector_at(entry, "selector"), entry)
            for entry in list_at(self.options, "dependsOn")
            if text_at(entry, "name") or entry.get("selector")
        ]

    @cached_property
    def labelling_namespaces(self) -> list[Customization]:
        """The customizations that set a namespace's labels or annotations."""
        customs = self.customizations
        return [custom for custom in customs if any(map(custom.options.get, FOR_ALL_CLUSTERS))]

    @cached_property
    def value_owners(self) -> dict[str, Customization]:
        """The last customization with values of each name. Fleet stores values by that name."""
        return {owner.name: owner for owner in self.customizations if owner.has_values}

    @property
    def deploys_everywhere(self) -> bool:
        return all(customization.deploys for customization in self.customizations)

    @cached_property
    def customization_targets(self) -> tuple[BundleTarget, ...]:
        return tuple(customization.target for customization in self.customizations)

    @cached_property
    def index(self) -> TargetIndex[Customization]:
        return TargetIndex(self.customizations, self.customization_targets)

    def locate(self, name: str) -> str:
        return join(self.path, name)


@dataclass(frozen=True, eq=False)
class GitRepo:
    """A GitRepo. One with no `name` stands in for a GitRepo that the repo does not hold."""

    name: str
    workspace: str
    labels: Mapping[str, str]
    spec: Node
    targets: tuple[BundleTarget, ...]
    place: Place
    mistakes: Sequence[Finding] = ()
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
        return [*self.targets, *self.folder.customization_targets]

    @property
    def name_is_known(self) -> bool:
        return bool(self.gitrepo.name) or is_set(self.folder.options, "name")

    @cached_property
    def index(self) -> TargetIndex[BundleTarget]:
        return TargetIndex(self.targets, self.targets)
