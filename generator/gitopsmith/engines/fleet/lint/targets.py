"""Targets and customizations that no cluster gets. Fleet passes over them in silence."""

from collections.abc import Iterator

from gitopsmith.base.yaml.nodes import list_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.lint.reach import Reach
from gitopsmith.engines.fleet.scan import FleetScan, GitRepo, ScannedBundle
from gitopsmith.engines.fleet.scan.model import BundleFolder, Customization
from gitopsmith.engines.fleet.scan.targets import BundleTarget, names_of
from gitopsmith.engines.scanning.checks import exported_installations, installation, unknown_cluster
from gitopsmith.problems.problem import some
from gitopsmith.problems.rule import Finding, Rule

_NO_CRITERIA = "add clusterName or clusterSelector; `clusterSelector: {}` matches all"


def check(reach: Reach) -> Iterator[Finding]:
    for gitrepo in reach.scan.gitrepos:
        if _targets_count(reach.scan, gitrepo):
            yield from _empty(list_at(gitrepo.spec, "targets"))
    for folder in reach.by_folder:
        yield from _empty(list_at(folder.options, "overrideTargets"))
        yield from _unreachable(folder)
    yield from _not_in_export(reach)
    yield from check_shadowed(reach)


def _targets_count(scan: FleetScan, gitrepo: GitRepo) -> bool:
    """Whether any bundle of a GitRepo goes by that GitRepo's targets."""
    bundles = scan.bundles_of(gitrepo)
    return not all(bundle.folder.options.get("overrideTargets") for bundle in bundles)


EMPTY_TARGET = Rule("empty-target", "warning", "A target cannot match a cluster.")


def _empty(entries: list[Node]) -> Iterator[Finding]:
    for entry in entries:
        if BundleTarget.of(entry).is_empty:
            message = "this target matches no cluster: a name selects nothing"
            yield EMPTY_TARGET.at(entry.place, message, _NO_CRITERIA)


def _not_in_export(reach: Reach) -> Iterator[Finding]:
    scan = reach.scan
    covered = _covered_by_export(reach)
    for gitrepo in covered:
        if not _targets_count(scan, gitrepo):
            continue
        entries = list_at(gitrepo.spec, "targets")
        yield from _unknown(scan, entries, [gitrepo], "nothing is deployed for this target")
        if gitrepo.name and not entries and _lacks_default_group(scan, gitrepo):
            message = "with no targets this goes to the group default, which the export lacks"
            yield EMPTY_TARGET.at(gitrepo.place, message, "list the targets")

    readers: dict[BundleFolder, list[GitRepo]] = {}
    for bundle in reach.bundles:
        readers.setdefault(bundle.folder, []).append(bundle.gitrepo)
    for folder, gitrepos in readers.items():
        if set(gitrepos) <= covered and len({installation(each.place) for each in gitrepos}) == 1:
            entries = list_at(folder.options, "overrideTargets")
            yield from _unknown(scan, entries, gitrepos, "nothing is deployed for this target")
            entries = [each.options for each in folder.customizations]
            yield from _unknown(scan, entries, gitrepos, "this customization is never applied")


def _covered_by_export(reach: Reach) -> set[GitRepo]:
    """The GitRepos whose clusters are the exported ones, and not another installation's."""
    gitrepos = [each for each in reach.scan.gitrepos if reach.scan.clusters(each)]
    reaching = {bundle.gitrepo for bundle in reach.bundles if reach.exported[bundle]}
    covered = set()
    for workspace in {each.workspace for each in gitrepos}:
        peers = [each for each in gitrepos if each.workspace == workspace]
        exported = exported_installations((each.place, each in reaching) for each in peers)
        covered |= {each for each in peers if installation(each.place) in exported}
    return covered


def _unknown(
    scan: FleetScan, entries: list[Node], gitrepos: list[GitRepo], outcome: str
) -> Iterator[Finding]:
    clusters = (cluster for gitrepo in gitrepos for cluster in scan.clusters(gitrepo))
    names = dict.fromkeys(name for cluster in clusters for name in names_of(cluster))
    groups = [group.name for gitrepo in gitrepos for group in scan.groups(gitrepo)]
    workspaces = sorted({each.workspace for each in gitrepos if each.workspace})
    where = f"{' or '.join(workspaces)} " if workspaces else ""
    for entry in entries:
        if name := entry.get("clusterName"):
            yield from unknown_cluster(f"{where}cluster", name, names, outcome)
        if (name := entry.get("clusterGroup")) and scan.exports_groups:
            yield from unknown_cluster(f"{where}group", name, groups, outcome)


def _lacks_default_group(scan: FleetScan, gitrepo: GitRepo) -> bool:
    return scan.exports_groups and all(each.name != "default" for each in scan.groups(gitrepo))


UNREACHABLE_CUSTOMIZATION = Rule(
    "unreachable-customization",
    "warning",
    "A customization can never win.",
    """With an export, it also reports a customization whose clusters all go to one earlier
    customization. It does so if the later one names a cluster, or matches fewer clusters
    than the earlier one.""",
)


def _unreachable(folder: BundleFolder) -> Iterator[Finding]:
    for each in folder.customizations:
        if each.target.is_empty:
            message = f"{each.name} matches no cluster: a name selects nothing"
            yield UNREACHABLE_CUSTOMIZATION.at(each.options.place, message, _NO_CRITERIA)
        elif not folder.merges_all_matches and (winner := folder.covering(each.target)[0]) != each:
            message = f"{each.name} never wins: {winner.name} matches all its clusters first"
            help = f"move it above {winner.name}, and repeat what it needs of that one"
            yield UNREACHABLE_CUSTOMIZATION.at(each.options.place, message, help)


def check_shadowed(reach: Reach) -> Iterator[Finding]:
    """Customizations whose exported clusters all go to an earlier one."""
    readers: dict[BundleFolder, list[ScannedBundle]] = {}
    for bundle in reach.bundles:
        readers.setdefault(bundle.folder, []).append(bundle)
    for folder, bundles in readers.items():
        if folder.merges_all_matches or any(map(reach.scan.lacks_groups, bundles)):
            continue
        applied = {y for x in bundles for _, each in reach.exported[x] for y in each.customizations}
        if idle := [each for each in folder.customizations[1:] if each not in applied]:
            yield from _shadowed(folder, idle, _matches(reach, bundles))


def _matches(reach: Reach, bundles: list[ScannedBundle]) -> dict[str, list[Customization]]:
    """By the name of each cluster that the bundles target."""
    found = {}
    for bundle in bundles:
        for cluster in reach.scan.clusters(bundle.gitrepo):
            groups = reach.scan.inventory.groups_of(cluster)
            if bundle.matching(cluster, groups):
                found[cluster.name] = bundle.folder.matching(cluster, groups)
    return found


def _shadowed(
    folder: BundleFolder, idle: list[Customization], matches: dict[str, list[Customization]]
) -> Iterator[Finding]:
    clusters: dict[Customization, list[str]] = {}
    for name, matching in matches.items():
        for each in matching:
            clusters.setdefault(each, []).append(name)
    for each in idle:
        winners = {matches[name][0] for name in clusters.get(each, ())}
        if len(winners) != 1 or (winner := winners.pop()) is each:
            continue
        # A wider entry after a narrower one is a fallback, for clusters to come.
        is_narrower = each.target.cluster_name or len(clusters[each]) < len(clusters[winner])
        is_reported = folder.covering(each.target)[0] is not each
        if is_narrower and not is_reported and (each.deploys or winner.deploys):
            message = f"{each.name} never wins: {winner.name} matches {some(clusters[each])} first"
            help = f"move it above {winner.name}, and repeat what it needs of that one"
            yield UNREACHABLE_CUSTOMIZATION.at(each.options.place, message, help)
