"""A whole repo as Fleet sees it."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from gitopsmith.base.yaml.nodes import list_at, text_at, text_map
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.behaviour import has_dot_name
from gitopsmith.engines.fleet.scan.deployments import BundleDeployment, bundle_name
from gitopsmith.engines.fleet.scan.folders import FolderReader
from gitopsmith.engines.fleet.scan.gitrepos import (
    UNKNOWN_GITREPO,
    bundle_paths,
    helm_op_bundles,
    is_link,
    split_gitrepos,
    unreadable_gitrepos,
)
from gitopsmith.engines.fleet.scan.model import BundleFolder, Customization, GitRepo, ScannedBundle
from gitopsmith.engines.fleet.scan.targets import DEFAULT_GROUP, BundleTarget
from gitopsmith.engines.inventory import ClusterGroup, Inventory, LiveCluster, inventory_of
from gitopsmith.engines.scanning.reader import RepoReader
from gitopsmith.engines.scanning.repo import ExistingRepo
from gitopsmith.kube.object import objects
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import some
from gitopsmith.problems.rule import Finding
from gitopsmith.resolve.folders import FLEET_NAMES
from gitopsmith.system.source import Source

# Fleet makes this group itself, for the management cluster.
_LOCAL_GROUP = ClusterGroup("default", "fleet-local", {}, Selector())
_Match = tuple[LiveCluster, list[BundleTarget], list[Customization]]


@dataclass
class FleetScan:
    reader: ExistingRepo
    inventory: Inventory
    gitrepos: list[GitRepo]  # those that read this repo
    foreign: list[GitRepo]  # those that read another
    exports_groups: bool  # an export may hold the clusters alone
    bundles: list[ScannedBundle] = field(default_factory=list)
    helm_ops: list[ScannedBundle] = field(default_factory=list)  # they need no GitRepo
    unread: list[str] = field(default_factory=list)  # folders with a fleet.yaml that none reaches
    mistakes: list[Finding] = field(default_factory=list)  # in the GitRepos' files and paths

    def __bool__(self) -> bool:
        others = self.foreign and not self.reader.root.path
        return bool(self.gitrepos or others or self.mistakes or self.helm_ops)

    @property
    def is_whole(self) -> bool:
        return True  # `apart` has the rest

    def apart(self) -> "FleetScan":
        """A scan of the bundles that no GitRepo here reads, each as some GitRepo might."""
        rest = replace(self, gitrepos=[UNKNOWN_GITREPO], bundles=[], helm_ops=[], mistakes=[])
        if not self.reader.root.is_given:
            rest.bundles += _bundles(rest, [path for path in self.unread if not has_dot_name(path)])
        return rest

    @property
    def notes(self) -> list[str]:
        """What the scan left out or took for granted."""
        others = [gitrepo.name for gitrepo in self.foreign if not self.reader.root.is_given]
        linked = [bundle.path for bundle in self.bundles if is_link(self.reader, bundle.path)]
        gitrepos = self.gitrepos if self.inventory.clusters else []
        unexported = [repo.name or "this repo" for repo in gitrepos if not self.clusters(repo)]
        exported = (bundle for bundle in self.bundles if self.clusters(bundle.gitrepo))
        ungrouped = [bundle.name for bundle in exported if self.lacks_groups(bundle)]
        notes = {
            "no GitRepo in this repo reads {}": self.unread,
            "the paths of GitRepo {} are not here, so it is taken to read another repo": others,
            "Fleet 0.16.1 carries no files for a bundle that is a symlink: {}": linked,
            "the export holds no Fleet cluster for {}": unexported,
            "the export holds no ClusterGroup, so the clusters of {} are not known": ungrouped,
            "no exported cluster matches {}": self._never_matched(),
        }
        return [text.format(some(dict.fromkeys(names))) for text, names in notes.items() if names]

    def _never_matched(self) -> list[str]:
        """The selectors that match no exported cluster. They may well be for clusters to come."""
        matched: dict[BundleTarget, bool] = {}
        for bundle in filter(self.knows_clusters, self.bundles):
            unmatched = self.unmatched(bundle)
            for target in bundle.all_targets:
                matched[target] = matched.get(target) or target not in unmatched
        unnamed = (target for target in matched if not (target.cluster_name or target.is_empty))
        return [str(target) for target in unnamed if not matched[target]]

    def knows_clusters(self, bundle: ScannedBundle) -> bool:
        return bool(self.clusters(bundle.gitrepo)) and not self.lacks_groups(bundle)

    def clusters(self, gitrepo: GitRepo) -> list[LiveCluster]:
        """The exported clusters in the GitRepo's workspace."""
        exported = self.inventory.of("fleet")
        return [cluster for cluster in exported if gitrepo.workspace in ("", cluster.namespace)]

    def groups(self, gitrepo: GitRepo) -> list[ClusterGroup]:
        groups = self.inventory.groups
        return [group for group in groups if gitrepo.workspace in ("", group.namespace)]

    def lacks_groups(self, bundle: ScannedBundle) -> bool:
        """Whether groups that were not exported decide which cluster gets what."""
        known = {group.name for group in self.groups(bundle.gitrepo)}
        needed = {target.cluster_group for target in bundle.all_targets if target.needs_group}
        return not self.exports_groups and not needed <= known

    def matches(self, bundle: ScannedBundle) -> Iterator[_Match]:
        """Each exported cluster that a bundle targets, with the entries that match it."""
        for cluster in self.clusters(bundle.gitrepo):
            groups = self.inventory.groups_of(cluster)
            if targets := bundle.index.matching(cluster, groups):
                yield cluster, targets, bundle.folder.index.matching(cluster, groups)

    def unmatched(self, bundle: ScannedBundle) -> set[BundleTarget]:
        """A bundle's targets and customizations that match none of its exported clusters."""
        left = set(bundle.all_targets)
        for _, targets, customizations in self.matches(bundle):
            left -= {*targets, *(customization.target for customization in customizations)}
        return left

    def bundles_of(self, gitrepo: GitRepo) -> list[ScannedBundle]:
        return [bundle for bundle in self.bundles if bundle.gitrepo is gitrepo]

    def deployments(self, gitrepo: GitRepo, cluster: LiveCluster) -> list[BundleDeployment]:
        """All that a GitRepo deploys to a cluster."""
        deployments = (self.deployment(bundle, cluster) for bundle in self.bundles_of(gitrepo))
        return list(filter(None, deployments))

    def exported(self, bundle: ScannedBundle) -> Iterator[tuple[LiveCluster, BundleDeployment]]:
        """Each exported cluster that gets a bundle, with what it gets."""
        for cluster in self.clusters(bundle.gitrepo):
            if deployment := self.deployment(bundle, cluster):
                yield cluster, deployment

    def deployment(self, bundle: ScannedBundle, cluster: LiveCluster) -> BundleDeployment | None:
        """What a cluster gets of a bundle, or None if it is not deployed there."""
        if bundle.skipped or bundle.gitrepo.workspace not in ("", cluster.namespace):
            return None
        groups = self.inventory.groups_of(cluster)
        if not (targets := bundle.index.matching(cluster, groups)):
            return None
        folder = bundle.folder
        matches = folder.index.matching(cluster, groups)
        deployment = self._customized(bundle, matches)
        if deployment and (folder.merges_all_matches or not matches):
            return replace(deployment, namesake=folder.value_owners.get(targets[0].name))
        return deployment

    def variant(
        self, bundle: ScannedBundle, customization: Customization | None
    ) -> BundleDeployment | None:
        """What a cluster gets that matches this customization, and no other that it need not."""
        matches = [customization] if customization else []
        if customization and bundle.folder.merges_all_matches:
            matches = bundle.folder.index.covering(customization.target) or matches
        return self._customized(bundle, matches)

    def _customized(
        self, bundle: ScannedBundle, matches: list[Customization]
    ) -> BundleDeployment | None:
        applied = tuple(matches if bundle.folder.merges_all_matches else matches[:1])
        deploys = all(customization.deploys for customization in applied)
        return BundleDeployment(bundle, applied, self.reader) if deploys else None


def scan(source: Source | ExistingRepo, inventory: Inventory | None = None) -> FleetScan:
    """Read a repo: the paths of its GitRepos if it has any, and else every bundle."""
    reader = ExistingRepo.of(source)
    inventory = inventory or Inventory()
    files = map(posixpath.split, reader.files())
    configured = sorted({folder or "." for folder, name in files if name in FLEET_NAMES})
    parsed = [reader.parse(path) for path in reader.mentioning(b"fleet.cattle.io/")]
    declared = [node for file in parsed for node in objects(file.documents)]
    chosen, foreign = split_gitrepos(reader, list(inventory.gitrepos), declared, bool(configured))
    if not chosen:  # .github/workflows/fleet.yaml is no bundle
        configured = [path for path in configured if not has_dot_name(path) or path == "."]
        if configured and not reader.root.path:
            chosen = [UNKNOWN_GITREPO]

    with_groups = replace(inventory, groups=_groups(inventory, declared))
    result = FleetScan(reader, with_groups, chosen, foreign, exports_groups=bool(inventory.groups))
    result.bundles += _bundles(result, configured)
    if reader.root.path:
        result.helm_ops += helm_op_bundles(reader.builds.at_root(), reader)
        return result
    result.helm_ops += helm_op_bundles(declared, reader)
    result.mistakes += unreadable_gitrepos(parsed)
    result.unread += sorted(set(configured) - {bundle.folder.path for bundle in result.bundles})
    return result


def _groups(inventory: Inventory, declared: list[Node]) -> tuple[ClusterGroup, ...]:
    in_repo = inventory_of(node for node in declared if text_at(node, "kind") == "ClusterGroup")
    known = (_LOCAL_GROUP, *in_repo.groups, *inventory.groups)
    return tuple({(group.namespace, group.name): group for group in known}.values())


def _bundles(result: FleetScan, configured: list[str]) -> Iterator[ScannedBundle]:
    reader = result.reader
    folders: dict[tuple[str, str], BundleFolder] = {}
    every_folder = [(path, "") for path in configured]
    for gitrepo in result.gitrepos:
        entries = bundle_paths(reader, gitrepo) if gitrepo.name else every_folder
        for entry in dict.fromkeys(entries):
            if isinstance(entry, Finding):
                result.mistakes.append(entry)
                continue
            path, options_file = entry
            if (key := (reader.real(path), options_file)) not in folders:
                folders[key] = FolderReader(reader, *key).read()
            yield _bundle(reader, gitrepo, folders[key], path, options_file)


def _bundle(
    reader: RepoReader, gitrepo: GitRepo, folder: BundleFolder, path: str, file: str
) -> ScannedBundle:
    options = folder.options
    name = text_at(options, "name") or bundle_name(gitrepo.name or "gitrepo", path, file)
    targets = gitrepo.targets
    if options.get("overrideTargets"):
        targets = tuple(map(BundleTarget.of, list_at(options, "overrideTargets")))
        # With no restriction left, Fleet takes the customizations for the targets.
        targets = targets or folder.customization_targets or (DEFAULT_GROUP,)
    labels = {**gitrepo.labels, "fleet.cattle.io/repo-name": gitrepo.name}
    labels |= text_map(given.plain()) if (given := options.get("labels")) else {}
    labels["fleet.cattle.io/bundle-name"] = name
    labels["fleet.cattle.io/bundle-namespace"] = gitrepo.workspace
    downloads = any(
        text_at(block, "helm.repo") or not reader.kind(folder.locate(text_at(block, "helm.chart")))
        for block in folder.blocks
    )
    skipped = not (folder.files or downloads)
    return ScannedBundle(name, path, gitrepo, folder, targets, labels, skipped)
