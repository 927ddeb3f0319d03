"""The spec's `clusters`: those of an export, or else what the old targets single out.

Folders that are copies of one service, one for each environment, become that service. Where the
copies share a cluster, each environment gets an entry of its own.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gitopsmith.base.groups import grouped
from gitopsmith.commands.importing import model, spelling
from gitopsmith.commands.importing.fleet.releases import live_keys
from gitopsmith.commands.importing.model import ImportedCluster, ImportedRelease, Outline
from gitopsmith.commands.importing.spelling import ENVIRONMENTS, slug, unused
from gitopsmith.engines.fleet.scan.model import ScannedBundle
from gitopsmith.engines.fleet.scan.repo import FleetScan
from gitopsmith.engines.fleet.scan.targets import DISPLAY_NAME, BundleTarget
from gitopsmith.engines.inventory import LiveCluster
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import GitopsmithError, error, some

EXPORT = (
    "pass --clusters with the output of `kubectl get"
    " clusters.fleet.cattle.io,clustergroups.fleet.cattle.io,gitrepos -A -o yaml`"
)

EntryCluster = tuple[ImportedCluster, LiveCluster]  # the cluster is a real one, or a stand-in
_Destinations = dict[ImportedRelease, tuple[str, str]]  # each release's new service and entry


def without_unplaceable(scan: FleetScan) -> tuple[FleetScan, dict[str, str]]:
    """The scan less the bundles that only an export could place beside the rest, and why each."""
    workspaces = {gitrepo.workspace for gitrepo in scan.gitrepos}
    if scan.inventory.of("fleet") or not any(_ambiguity(scan, name) for name in workspaces):
        return scan, {}
    alike = grouped(
        ((bundle.gitrepo.workspace, frozenset(bundle.all_targets)), bundle)
        for bundle in scan.bundles
    )
    kept: list[ScannedBundle] = []  # one for each set of targets, the commonest first
    reasons: dict[str, str] = {}
    failures = []
    for (workspace, _), bundles in sorted(alike.items(), key=lambda item: -len(item[1])):
        if failure := _ambiguity(replace(scan, bundles=[*kept, bundles[0]]), workspace):
            reasons |= {bundle.name: failure.problems[0].message for bundle in bundles}
            failures.append(failure)
        else:
            kept.append(bundles[0])
    if failures and not kept:
        raise failures[0]
    placeable = [bundle for bundle in scan.bundles if bundle.name not in reasons]
    return replace(scan, bundles=placeable), reasons


def _ambiguity(scan: FleetScan, workspace: str) -> GitopsmithError | None:
    """The error that a workspace's targets do not tell its clusters apart, or None if they do."""
    try:
        _stand_ins(scan, workspace)
    except GitopsmithError as failure:
        return failure
    return None


def entry_clusters(scan: FleetScan, default_workspace: str) -> list[EntryCluster]:
    """Every cluster that gets something, and each entry that keeps one from a wider selector."""
    listed: list[EntryCluster] = []
    has_export = bool(scan.inventory.of("fleet"))
    for workspace in dict.fromkeys(gitrepo.workspace for gitrepo in scan.gitrepos):
        candidates = _exported(scan, workspace) if has_export else _stand_ins(scan, workspace)
        for entry, cluster in candidates:
            entry.name = unused(entry.name, {other.name for other, _ in listed})
            entry.workspace = workspace
            usual = "fleet-local" if cluster.name == "local" else default_workspace
            if "selector" in entry.keys:
                cluster = replace(cluster, name=entry.name)
            elif entry.name != cluster.name:
                entry.keys["target"] = cluster.name
            if workspace != usual:
                entry.keys["workspace"] = workspace
            listed.append((entry, cluster))
    while listed and not _is_reached(scan, listed[-1][1]):
        listed.pop()
    return listed


def _is_reached(scan: FleetScan, cluster: LiveCluster) -> bool:
    return any(scan.deployment(bundle, cluster) for bundle in scan.bundles)


def _exported(scan: FleetScan, workspace: str) -> Iterator[EntryCluster]:
    for cluster in scan.inventory.of("fleet"):
        if cluster.namespace == workspace and _is_reached(scan, cluster):
            name = slug(cluster.labels.get(DISPLAY_NAME, cluster.name))
            yield ImportedCluster(name, {}, dict(cluster.labels)), cluster


def _stand_ins(scan: FleetScan, workspace: str) -> list[EntryCluster]:
    """A stand-in for each name or selector of the targets. Raises where two may be one cluster."""
    bundles = [bundle for bundle in scan.bundles if bundle.gitrepo.workspace == workspace]
    # Those of the customizations come first, since they have the more telling names.
    targets = [custom.target for bundle in bundles for custom in bundle.folder.customizations]
    targets += [target for bundle in bundles for target in bundle.targets]
    names, selectors = _names_and_selectors(scan, workspace, targets)
    try:
        sampled = spelling.sample_labels(selectors if workspace != "fleet-local" else ())
    except GitopsmithError as failure:
        raise _needs_export(failure.problems[0].message) from None
    labels, annotations = live_keys(bundles)
    decisive = {term.key for selector in selectors for term in selector.requirements}
    filler = {key: "sample" for key in ("stand-in", *labels) if key not in decisive}
    blank = LiveCluster("fleet", "", workspace, filler, dict.fromkeys(annotations, "sample"))
    listed = [(ImportedCluster(slug(name), {}), replace(blank, name=name)) for name in names]
    for position, (selector, sample) in enumerate(sampled.items()):
        name = _entry_name(selector, selectors[selector], position)
        entry = ImportedCluster(name, {"selector": selector.as_data()}, sample)
        listed.append((entry, replace(blank, labels=filler | sample)))
    return listed


def _names_and_selectors(
    scan: FleetScan, workspace: str, targets: list[BundleTarget]
) -> tuple[list[str], dict[Selector, str]]:
    """The clusters that targets name, and each distinct selector with its first target's name."""
    targets = [target for target in dict.fromkeys(targets) if not target.is_empty]
    selectors: dict[Selector, str] = {}
    for target in targets:
        selector = _selector_of(scan, workspace, target)
        is_known = any(selector.covers(known) and known.covers(selector) for known in selectors)
        if not is_known and (selector.requirements or not target.cluster_name):
            selectors[selector] = target.name
    names = list(dict.fromkeys(target.cluster_name for target in targets if target.cluster_name))
    if workspace == "fleet-local":
        names = ["local"]
    if names and (by_label := [str(selector) for selector in selectors if selector.requirements]):
        raise _needs_export(f"whether {some(names)} would match {some(by_label, 2)}")
    return names, selectors


def _selector_of(scan: FleetScan, workspace: str, target: BundleTarget) -> Selector:
    """All that a target requires of a cluster's labels, through its cluster group too."""
    requirements = (target.cluster_selector or Selector()).requirements
    if not target.needs_group:
        return Selector(requirements)
    for group in scan.inventory.groups:
        is_named = (group.namespace, group.name) == (workspace, target.cluster_group)
        if is_named and group.selector and not target.group_selector:
            return Selector(requirements + group.selector.requirements)
    raise _needs_export(f"which clusters are in the {target}")


def _needs_export(what: str) -> GitopsmithError:
    return error(f"the repo alone does not tell {what}", help=EXPORT)


def _entry_name(selector: Selector, of_target: str, position: int) -> str:
    if not selector.requirements:
        return "others" if position else "all"
    if all(term.is_plain_label for term in selector.requirements):
        values = [value for term in selector.requirements for value in term.values]
        if not {"true", "false", ""} & set(values):
            return slug("-".join(values))
    return slug(of_target if of_target and not of_target.startswith("target0") else str(selector))


def join_copies(outline: Outline) -> None:
    """Make one service of each set of copies, with new entries if that works, and else without."""
    if not _move(outline, *_plan_joins(outline, may_add_entries=True)):
        _move(outline, *_plan_joins(outline, may_add_entries=False))


def _plan_joins(
    outline: Outline, may_add_entries: bool
) -> tuple[_Destinations, dict[str, ImportedCluster]]:
    """Where each release would go, and the new entries that this takes."""
    entries = {entry.name: entry for entry in outline.entries}
    moves = {release: (release.service, release.entry) for release in outline.releases}
    added: dict[str, ImportedCluster] = {}
    for service, copies in _sets_of_copies(outline.releases, entries):
        old_names = {copy.service for copy in copies}
        if len(old_names) < 2 or service in {name for name, _ in moves.values()} - old_names:
            continue
        crowded = _crowded_entries(copies)
        if any(not may_add_entries or "selector" in entries[name].keys for name in crowded):
            continue
        for copy, environment in copies.items():
            entry = entries[copy.entry]
            if entry.name in crowded and environment:
                entry = _split_off(entry, environment, is_only_entry=len(entries) == 1)
                added.setdefault(entry.name, entry)
            moves[copy] = service, entry.name
    return moves, added


def _crowded_entries(copies: Iterable[ImportedRelease]) -> set[str]:
    return {entry for entry, count in Counter(copy.entry for copy in copies).items() if count > 1}


def _sets_of_copies(
    releases: list[ImportedRelease], entries: dict[str, ImportedCluster]
) -> Iterator[tuple[str, dict[ImportedRelease, str]]]:
    """A name for each set of releases that may be one service, and each release's environment."""
    sets: dict[tuple[str, str], dict[ImportedRelease, str]] = defaultdict(dict)
    for service, members in model.by_service(releases).items():
        stem, environment = _split_name(service, [entries[member.entry] for member in members])
        chart = members[0].settings.get("chart", {})
        kind = chart.get("name") or str([bool(chart), "kustomize" in members[0].settings])
        sets[stem, kind] |= dict.fromkeys(members, environment)
    for (stem, _), copies in sets.items():
        yield stem or slug(next(iter(copies)).settings.get("chart", {}).get("name", "app")), copies


def _split_name(service: str, entries: list[ImportedCluster]) -> tuple[str, str]:
    """A service's name without the words that say where it runs, and those words."""
    texts = (" ".join([entry.name, *entry.labels.values()]).lower() for entry in entries)
    of_all_entries = set.intersection(*(set(re.split("[^a-z0-9]", text)) for text in texts))
    places = of_all_entries.union(ENVIRONMENTS)
    words = service.split("-")
    stem = "-".join(word for word in words if word not in places)
    return stem, "-".join(word for word in words if word in places)


def _split_off(entry: ImportedCluster, environment: str, is_only_entry: bool) -> ImportedCluster:
    """An entry for one environment on the cluster of another entry."""
    name = environment if is_only_entry else f"{entry.name}-{environment}"
    keys = {"target": entry.name} | entry.keys
    return ImportedCluster(name, keys, {"env": environment}, entry.workspace)


def _move(outline: Outline, moves: _Destinations, added: dict[str, ImportedCluster]) -> bool:
    """Do the moves and give true, unless names clash or a release would leave one it needs."""
    taken = set(moves.values())
    if len(taken) < len(moves) or any(entry.name in added for entry in outline.entries):
        return False
    renamed = {release.service: service for release, (service, _) in moves.items()}
    needs = {}
    for release, (_, entry) in moves.items():
        needs[release] = [renamed[name] for name in release.settings.get("dependsOn", ())]
        if any((name, entry) not in taken for name in needs[release]):
            return False
    emptied = {release.entry for release in moves} - {entry for _, entry in taken}
    for release in moves:
        release.service, release.entry = moves[release]
        if needs[release]:
            release.settings["dependsOn"] = needs[release]
    staying = [entry for entry in outline.entries if entry.name not in emptied]
    outline.entries = [*added.values(), *staying]
    return True
