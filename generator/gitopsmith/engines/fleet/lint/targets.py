"""Targets and customizations that no cluster gets. Fleet passes over them in silence."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from gitopsmith.base.yaml.nodes import list_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.lint.reach import BundleReach
from gitopsmith.engines.fleet.scan.model import BundleFolder, Customization, GitRepo
from gitopsmith.engines.fleet.scan.repo import FleetScan
from gitopsmith.engines.fleet.scan.targets import BundleTarget, names_of
from gitopsmith.engines.scanning.checks import exported_installations, installation, unknown_cluster
from gitopsmith.problems.problem import some
from gitopsmith.problems.rule import Finding, Rule

_NO_CRITERIA = "add clusterName or clusterSelector; `clusterSelector: {}` matches all"
_NOT_DEPLOYED = "nothing is deployed for this target"
_NOT_APPLIED = "this customization is never applied"


def check(reach: BundleReach) -> Iterator[Finding]:
    for gitrepo in reach.scan.gitrepos:
        if _uses_its_targets(reach.scan, gitrepo):
            yield from _empty_targets(list_at(gitrepo.spec, "targets"))
    for folder in reach.by_folder:
        yield from _empty_targets(list_at(folder.options, "overrideTargets"))
        yield from _unreachable(folder)
    yield from _not_in_export(reach)
    yield from check_shadowed(reach)


def _uses_its_targets(scan: FleetScan, gitrepo: GitRepo) -> bool:
    """Whether any bundle of a GitRepo goes by that GitRepo's targets."""
    bundles = scan.bundles_of(gitrepo)
    return not all(bundle.folder.options.get("overrideTargets") for bundle in bundles)


EMPTY_TARGET = Rule("empty-target", "warning", "A target cannot match a cluster.")


def _empty_targets(entries: list[Node]) -> Iterator[Finding]:
    for entry in entries:
        if BundleTarget.of(entry).is_empty:
            message = "this target matches no cluster: a name selects nothing"
            yield EMPTY_TARGET.at(entry.place, message, _NO_CRITERIA)


def _not_in_export(reach: BundleReach) -> Iterator[Finding]:
    scan = reach.scan
    covered = _covered_by_export(reach)
    for gitrepo in covered:
        if not _uses_its_targets(scan, gitrepo):
            continue
        entries = list_at(gitrepo.spec, "targets")
        yield from _unknown_names(scan, entries, [gitrepo], _NOT_DEPLOYED)
        has_default_group = any(group.name == "default" for group in scan.groups(gitrepo))
        if gitrepo.name and not entries and scan.exports_groups and not has_default_group:
            message = "with no targets this goes to the group default, which the export lacks"
            yield EMPTY_TARGET.at(gitrepo.place, message, "list the targets")

    for folder, bundles in reach.bundles_in.items():
        gitrepos = [bundle.gitrepo for bundle in bundles]
        if set(gitrepos) <= covered and len({installation(repo.place) for repo in gitrepos}) == 1:
            entries = list_at(folder.options, "overrideTargets")
            yield from _unknown_names(scan, entries, gitrepos, _NOT_DEPLOYED)
            entries = [custom.options for custom in folder.customizations]
            yield from _unknown_names(scan, entries, gitrepos, _NOT_APPLIED)


def _covered_by_export(reach: BundleReach) -> set[GitRepo]:
    """The GitRepos whose clusters are the exported ones, and not another installation's."""
    gitrepos = [repo for repo in reach.scan.gitrepos if reach.scan.clusters(repo)]
    reaching = {bundle.gitrepo for bundle in reach.bundles if reach.exported[bundle]}
    covered = set()
    for workspace in {repo.workspace for repo in gitrepos}:
        peers = [repo for repo in gitrepos if repo.workspace == workspace]
        exported = exported_installations((repo.place, repo in reaching) for repo in peers)
        covered |= {repo for repo in peers if installation(repo.place) in exported}
    return covered


def _unknown_names(
    scan: FleetScan, entries: list[Node], gitrepos: list[GitRepo], outcome: str
) -> Iterator[Finding]:
    clusters = (cluster for gitrepo in gitrepos for cluster in scan.clusters(gitrepo))
    names = dict.fromkeys(name for cluster in clusters for name in names_of(cluster))
    groups = [group.name for gitrepo in gitrepos for group in scan.groups(gitrepo)]
    workspaces = sorted({gitrepo.workspace for gitrepo in gitrepos if gitrepo.workspace})
    where = f"{' or '.join(workspaces)} " if workspaces else ""
    for entry in entries:
        if name := entry.get("clusterName"):
            yield from unknown_cluster(f"{where}cluster", name, names, outcome)
        if (name := entry.get("clusterGroup")) and scan.exports_groups:
            yield from unknown_cluster(f"{where}group", name, groups, outcome)


UNREACHABLE_CUSTOMIZATION = Rule(
    "unreachable-customization",
    "warning",
    "A customization can never win.",
    """With an export, it also reports a customization whose clusters all go to one earlier
    customization. It does so if the later one names a cluster, or matches fewer clusters
    than the earlier one.""",
)


def _unreachable(folder: BundleFolder) -> Iterator[Finding]:
    for custom in folder.customizations:
        if custom.target.is_empty:
            message = f"{custom.name} matches no cluster: a name selects nothing"
            yield UNREACHABLE_CUSTOMIZATION.at(custom.options.place, message, _NO_CRITERIA)
        elif not folder.merges_all_matches:
            winner = folder.index.covering(custom.target)[0]
            if winner is not custom:
                yield _never_wins(custom, winner, "all its clusters")


def _never_wins(loser: Customization, winner: Customization, clusters: str) -> Finding:
    message = f"{loser.name} never wins: {winner.name} matches {clusters} first"
    help = f"move it above {winner.name}, and repeat what it needs of that one"
    return UNREACHABLE_CUSTOMIZATION.at(loser.options.place, message, help)


def check_shadowed(reach: BundleReach) -> Iterator[Finding]:
    """Findings for customizations whose exported clusters all go to an earlier one."""
    for folder, bundles in reach.bundles_in.items():
        if folder.merges_all_matches or any(map(reach.scan.lacks_groups, bundles)):
            continue
        exported = (deployment for bundle in bundles for _, deployment in reach.exported[bundle])
        applied = {custom for deployment in exported for custom in deployment.customizations}
        if idle := [custom for custom in folder.customizations[1:] if custom not in applied]:
            matches = chain.from_iterable(map(reach.scan.matches, bundles))
            by_cluster = {cluster.name: customizations for cluster, _, customizations in matches}
            yield from _shadowed(folder, idle, by_cluster)


def _shadowed(
    folder: BundleFolder, idle: list[Customization], by_cluster: dict[str, list[Customization]]
) -> Iterator[Finding]:
    """Findings for the `idle` customizations, which no cluster gets, that lose to just one."""
    clusters: dict[Customization, list[str]] = defaultdict(list)
    for name, customizations in by_cluster.items():
        for custom in customizations:
            clusters[custom].append(name)
    for loser in idle:
        winners = {by_cluster[name][0] for name in clusters[loser]}
        if len(winners) != 1 or (winner := winners.pop()) is loser:
            continue
        # A wider entry after a narrower one is a fallback, for clusters to come.
        is_narrower = loser.target.cluster_name or len(clusters[loser]) < len(clusters[winner])
        is_reported = folder.index.covering(loser.target)[0] is not loser
        if is_narrower and not is_reported and (loser.deploys or winner.deploys):
            yield _never_wins(loser, winner, some(clusters[loser]))
