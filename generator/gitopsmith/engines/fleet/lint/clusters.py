"""Names of clusters and groups that the export does not hold. Fleet passes over them in silence."""

from collections.abc import Iterator

from gitopsmith.base.yaml.nodes import list_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.lint import rules
from gitopsmith.engines.fleet.lint.reach import Reach
from gitopsmith.engines.fleet.scan import FleetScan, GitRepo
from gitopsmith.engines.fleet.scan.model import BundleFolder
from gitopsmith.engines.fleet.scan.targets import names_of
from gitopsmith.engines.scanning.checks import exported_installations, installation, unknown_cluster
from gitopsmith.problems.rule import Finding


def check(reach: Reach) -> Iterator[Finding]:
    scan = reach.scan
    covered = _covered_by_export(reach)
    for gitrepo in covered:
        if all(bundle.folder.options.get("overrideTargets") for bundle in scan.bundles_of(gitrepo)):
            continue
        entries = list_at(gitrepo.spec, "targets")
        yield from _unknown(scan, entries, [gitrepo], "nothing is deployed for this target")
        if gitrepo.name and not entries and _lacks_default_group(scan, gitrepo):
            message = "with no targets this goes to the group default, which the export lacks"
            yield rules.EMPTY_TARGET.at(gitrepo.place, message, "list the targets")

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
