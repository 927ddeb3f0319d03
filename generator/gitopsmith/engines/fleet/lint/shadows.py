"""Customizations whose exported clusters all go to an earlier one."""

from collections.abc import Iterator

from gitopsmith.engines.fleet.lint import rules
from gitopsmith.engines.fleet.lint.reach import Reach
from gitopsmith.engines.fleet.scan import ScannedBundle
from gitopsmith.engines.fleet.scan.model import BundleFolder, Customization
from gitopsmith.problems.problem import some
from gitopsmith.problems.rule import Finding


def check(reach: Reach) -> Iterator[Finding]:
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
            mend = f"move it above {winner.name}, and repeat what it needs of that one"
            yield rules.UNREACHABLE_CUSTOMIZATION.at(each.options.place, message, mend)
