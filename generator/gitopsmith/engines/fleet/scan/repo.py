"""A whole repo as Fleet sees it."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from gitopsmith.base.yaml.nodes import list_at, text_at, text_map
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.behaviour import has_dot_name
from gitopsmith.engines.fleet.scan.deployments import BundleDeployment
from gitopsmith.engines.fleet.scan.folders import read_folder
from gitopsmith.engines.fleet.scan.gitrepos import (
    UNKNOWN_GITREPO,
    bundle_paths,
    helm_op_bundles,
    is_link,
    read_gitrepos,
    reading_this_repo,
    refuse_foreign,
    unreadable_gitrepos,
)
from gitopsmith.engines.fleet.scan.model import BundleFolder, Customization, GitRepo, ScannedBundle
from gitopsmith.engines.fleet.scan.names import bundle_name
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
        """The bundles that no GitRepo here reads, each as some GitRepo might."""
        folders = [x for x in self.unread if not has_dot_name(x) and not self.reader.root.is_given]
        rest = replace(self, gitrepos=[UNKNOWN_GITREPO], bundles=[], helm_ops=[], mistakes=[])
        rest.bundles += _bundles(rest, folders)
        return rest

    @property
    def notes(self) -> list[str]:
        """What the scan left out or took for granted."""
        others = [each.name for each in self.foreign if not self.reader.root.is_given]
        linked = [each.path for each in self.bundles if is_link(self.reader, each.path)]
        gitrepos = self.gitrepos if self.inventory.clusters else []
        unexported = [each.name or "this repo" for each in gitrepos if not self.clusters(each)]
        exported = (each for each in self.bundles if self.clusters(each.gitrepo))
        ungrouped = [each.name for each in exported if self.lacks_groups(each)]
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
        """No finding, since a selector may well be for clusters to come."""
        matched: dict[BundleTarget, bool] = {}
        for bundle in self.bundles:
            if self.clusters(bundle.gitrepo) and not self.lacks_groups(bundle):
                unmatched = self.unmatched(bundle)
                for target in bundle.all_targets:
                    matched[target] = matched.get(target) or target not in unmatched
        unnamed = (each for each in matched if not (each.cluster_name or each.is_empty))
        return [str(each) for each in unnamed if not matched[each]]

    def clusters(self, gitrepo: GitRepo) -> list[LiveCluster]:
        """The exported clusters in the GitRepo's workspace."""
        exported = self.inventory.of("fleet")
        return [each for each in exported if gitrepo.workspace in ("", each.namespace)]

    def groups(self, gitrepo: GitRepo) -> list[ClusterGroup]:
        return [each for each in self.inventory.groups if gitrepo.workspace in ("", each.namespace)]

    def lacks_groups(self, bundle: ScannedBundle) -> bool:
        """Whether groups that were not exported decide which cluster gets what."""
        known = {each.name for each in self.groups(bundle.gitrepo)}
        by_group = (each for each in bundle.all_targets if each.needs_group)
        return not self.exports_groups and any(x.cluster_group not in known for x in by_group)

    def unmatched(self, bundle: ScannedBundle) -> set[BundleTarget]:
        """Its targets and customizations that match no exported cluster that gets it."""
        left = set(bundle.all_targets)
        for cluster in self.clusters(bundle.gitrepo):
            groups = self.inventory.groups_of(cluster)
            if targets := bundle.matching(cluster, groups):
                left -= {*targets, *(x.target for x in bundle.folder.matching(cluster, groups))}
        return left

    def bundles_of(self, gitrepo: GitRepo) -> list[ScannedBundle]:
        return [bundle for bundle in self.bundles if bundle.gitrepo is gitrepo]

    def deployments(self, gitrepo: GitRepo, cluster: LiveCluster) -> list[BundleDeployment]:
        """All that a GitRepo deploys to a cluster."""
        found = (self.deployment(bundle, cluster) for bundle in self.bundles_of(gitrepo))
        return [each for each in found if each]

    def deployment(self, bundle: ScannedBundle, cluster: LiveCluster) -> BundleDeployment | None:
        if bundle.skipped or bundle.gitrepo.workspace not in ("", cluster.namespace):
            return None
        groups = self.inventory.groups_of(cluster)
        if not (targets := bundle.matching(cluster, groups)):
            return None
        folder = bundle.folder
        matches = folder.matching(cluster, groups)
        found = self._customized(bundle, matches)
        if found and (folder.merges_all_matches or not matches):
            return replace(found, namesake=folder.value_owners.get(targets[0].name))
        return found

    def variant(
        self, bundle: ScannedBundle, customization: Customization | None
    ) -> BundleDeployment | None:
        """What a cluster gets that matches this customization, and no other that it need not."""
        matches = [customization] if customization else []
        if customization and bundle.folder.merges_all_matches:
            matches = bundle.folder.covering(customization.target) or matches
        return self._customized(bundle, matches)

    def _customized(
        self, bundle: ScannedBundle, matches: list[Customization]
    ) -> BundleDeployment | None:
        applied = tuple(matches if bundle.folder.merges_all_matches else matches[:1])
        deploys = all(each.deploys for each in applied)
        return BundleDeployment(bundle, applied, self.reader) if deploys else None


def scan(source: Source | ExistingRepo, inventory: Inventory | None = None) -> FleetScan:
    """Where there are GitRepos for this repo, only their paths are read; else every bundle."""
    reader, inventory = ExistingRepo.of(source), inventory or Inventory()
    configured = _configured_folders(reader)
    parsed = [reader.parse(path) for path in reader.mentioning(b"fleet.cattle.io/")]
    declared = [node for each in parsed for node in objects(each.documents)]
    gitrepos = _gitrepos(inventory, declared)
    ours = _chosen(reader, gitrepos, inventory, bool(configured))
    foreign = _foreign(gitrepos, ours, reader)
    if not ours:  # .github/workflows/fleet.yaml is no bundle
        configured = [path for path in configured if not has_dot_name(path) or path == "."]
    if not ours and configured and not reader.root.path:
        ours = [UNKNOWN_GITREPO]

    with_groups = replace(inventory, groups=_groups(inventory, declared))
    found = FleetScan(reader, with_groups, ours, foreign, exports_groups=bool(inventory.groups))
    found.bundles += _bundles(found, configured)
    if reader.root.path:
        found.helm_ops += helm_op_bundles(reader.builds.at_root(), reader)
        return found
    found.helm_ops += helm_op_bundles(declared, reader)
    found.mistakes += unreadable_gitrepos(parsed)
    found.unread += sorted(set(configured) - {bundle.folder.path for bundle in found.bundles})
    return found


def _foreign(gitrepos: list[GitRepo], ours: list[GitRepo], reader: ExistingRepo) -> list[GitRepo]:
    """The GitRepos that read another repo. One that `--root` has built anew is not among them."""
    names = {each.full_name for each in ours}
    return [
        x for x in gitrepos if x not in ours and not (reader.root.path and x.full_name in names)
    ]


def _chosen(
    reader: ExistingRepo, gitrepos: list[GitRepo], inventory: Inventory, has_bundles: bool
) -> list[GitRepo]:
    """The GitRepos to read. An export says what is applied, so it outranks the repo's copy."""
    root = reader.root
    ours = reading_this_repo(reader, gitrepos, has_bundles)
    if not root.is_given:
        return ours
    named = [x for x in gitrepos if root.name in (x.name, x.full_name, x.place.file.name)]
    if root.path:
        exported = {
            each.full_name: each
            for each in read_gitrepos(list(inventory.gitrepos), are_exported=True)
        }
        named = [exported.get(x.full_name, x) for x in read_gitrepos(reader.builds.at_root())]
        ours = reading_this_repo(reader, [*gitrepos, *named], has_bundles)
    if here := [each for each in named if each in ours]:
        return here
    for each in named:
        refuse_foreign(reader, each)
    return named


def _configured_folders(reader: RepoReader) -> list[str]:
    files = map(posixpath.split, reader.files())
    return sorted({folder or "." for folder, name in files if name in FLEET_NAMES})


def _gitrepos(inventory: Inventory, declared: list[Node]) -> list[GitRepo]:
    """An export says what is applied, so it outranks the repo's copy."""
    exported = read_gitrepos(list(inventory.gitrepos), are_exported=True)
    names = {each.full_name for each in exported}
    return exported + [each for each in read_gitrepos(declared) if each.full_name not in names]


def _groups(inventory: Inventory, declared: list[Node]) -> tuple[ClusterGroup, ...]:
    in_repo = inventory_of(each for each in declared if text_at(each, "kind") == "ClusterGroup")
    known = (_LOCAL_GROUP, *in_repo.groups, *inventory.groups)
    return tuple({(group.namespace, group.name): group for group in known}.values())


def _bundles(found: FleetScan, configured: list[str]) -> Iterator[ScannedBundle]:
    reader = found.reader
    folders: dict[tuple[str, str], BundleFolder] = {}
    for gitrepo in found.gitrepos:
        entries = bundle_paths(reader, gitrepo) if gitrepo.name else ((x, "") for x in configured)
        for entry in dict.fromkeys(entries):
            if isinstance(entry, Finding):
                found.mistakes.append(entry)
                continue
            path, options_file = entry
            if (key := (reader.real(path), options_file)) not in folders:
                folders[key] = read_folder(reader, *key)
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
        targets = targets or tuple(x.target for x in folder.customizations) or (DEFAULT_GROUP,)
    labels = {**gitrepo.labels, "fleet.cattle.io/repo-name": gitrepo.name}
    labels |= text_map(own.plain()) if (own := options.get("labels")) else {}
    labels["fleet.cattle.io/bundle-name"] = name
    labels["fleet.cattle.io/bundle-namespace"] = gitrepo.workspace
    downloads = any(
        text_at(block, "helm.repo") or not reader.kind(folder.locate(text_at(block, "helm.chart")))
        for block in folder.blocks
    )
    return ScannedBundle(
        name, path, gitrepo, folder, targets, labels, not (folder.files or downloads)
    )
