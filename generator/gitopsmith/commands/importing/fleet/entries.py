"""The spec's clusters: those of an export, or else what the old targets single out."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gitopsmith.commands.importing.fleet.live import sample_keys
from gitopsmith.commands.importing.model import ImportedCluster
from gitopsmith.commands.importing.names import slug, unused
from gitopsmith.commands.importing.selectors import as_data, is_label, with_samples
from gitopsmith.engines.fleet.scan import FleetScan, ScannedBundle
from gitopsmith.engines.fleet.scan.targets import DISPLAY_NAME, BundleTarget
from gitopsmith.engines.inventory import LiveCluster
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import GitopsmithError, error, some

EXPORT = (
    "pass --clusters with the output of `kubectl get"
    " clusters.fleet.cattle.io,clustergroups.fleet.cattle.io,gitrepos -A -o yaml`"
)


@dataclass(frozen=True)
class Member:
    """A cluster with its entry. Of a stand-in, only what the entry requires is known."""

    entry: ImportedCluster
    cluster: LiveCluster
    is_stand_in: bool


def what_can_be_told(found: FleetScan) -> tuple[FleetScan, dict[str, str]]:
    """The scan less the bundles that only an export could place beside the rest, and why each."""
    workspaces = {each.workspace for each in found.gitrepos}
    if found.inventory.of("fleet") or not any(_doubt(found, each) for each in workspaces):
        return found, {}
    alike: dict[tuple[str, frozenset[BundleTarget]], list[ScannedBundle]] = defaultdict(list)
    for each in found.bundles:
        alike[each.gitrepo.workspace, frozenset(each.all_targets)].append(each)
    kept: list[ScannedBundle] = []
    untold: dict[str, str] = {}
    failures = []
    for (workspace, _), bundles in sorted(alike.items(), key=lambda each: -len(each[1])):
        if failure := _doubt(replace(found, bundles=[*kept, bundles[0]]), workspace):
            untold |= {each.name: failure.problems[0].message for each in bundles}
            failures.append(failure)
        else:
            kept.append(bundles[0])
    if failures and not kept:
        raise failures[0]
    return replace(found, bundles=[x for x in found.bundles if x.name not in untold]), untold


def _doubt(found: FleetScan, workspace: str) -> GitopsmithError | None:
    try:
        _singled_out(found, workspace)
    except GitopsmithError as failure:
        return failure
    return None


def members(found: FleetScan, default_workspace: str) -> list[Member]:
    """Every cluster that gets something, and each entry that keeps one from a wider selector."""
    listed: list[Member] = []
    exported = found.inventory.of("fleet")
    for workspace in dict.fromkeys(each.workspace for each in found.gitrepos):
        real = (each for each in exported if each.namespace == workspace)
        candidates = map(_exported, real) if exported else _stand_ins(found, workspace)
        for member in candidates:
            entry, cluster = member.entry, member.cluster
            if member.is_stand_in or _is_reached(found, cluster):
                member = _named(member, listed)
                entry.workspace = workspace
                if workspace != ("fleet-local" if cluster.name == "local" else default_workspace):
                    entry.keys["workspace"] = workspace
                listed.append(member)
    while listed and not _is_reached(found, listed[-1].cluster):
        listed.pop()
    return listed


def _named(member: Member, listed: list[Member]) -> Member:
    """The member, once its entry has a name that none of the `listed` has."""
    entry, cluster = member.entry, member.cluster
    entry.name = unused(entry.name, {other.entry.name for other in listed})
    if "selector" in entry.keys:
        return replace(member, cluster=replace(cluster, name=entry.name))
    if entry.name != cluster.name:
        entry.keys["target"] = cluster.name
    return member


def _is_reached(found: FleetScan, cluster: LiveCluster) -> bool:
    return any(found.deployment(bundle, cluster) for bundle in found.bundles)


def _exported(cluster: LiveCluster) -> Member:
    name = slug(cluster.labels.get(DISPLAY_NAME, cluster.name))
    return Member(ImportedCluster(name, {}, dict(cluster.labels)), cluster, False)


def _singled_out(
    found: FleetScan, workspace: str
) -> tuple[list[str], dict[Selector, str], dict[Selector, dict[str, str]]]:
    """The clusters that targets name, their selectors with a name, and those with a sample."""
    targets = _targets([each for each in found.bundles if each.gitrepo.workspace == workspace])
    selectors = _distinct_selectors(found, workspace, targets)
    names = list(dict.fromkeys(each.cluster_name for each in targets if each.cluster_name))
    if workspace == "fleet-local":
        names = ["local"]
    if names and (by_label := [str(each) for each in selectors if each.requirements]):
        raise _unknown(f"whether {some(names)} would match {some(by_label, 2)}")
    try:
        sampled = with_samples(selectors if workspace != "fleet-local" else ())
    except GitopsmithError as failure:
        raise _unknown(failure.problems[0].message) from None
    return names, selectors, sampled


def _stand_ins(found: FleetScan, workspace: str) -> Iterator[Member]:
    names, selectors, sampled = _singled_out(found, workspace)
    bundles = [each for each in found.bundles if each.gitrepo.workspace == workspace]
    labels, annotations = sample_keys(bundles)
    decisive = {each.key for selector in selectors for each in selector.requirements}
    samples = {key: "sample" for key in ("stand-in", *labels) if key not in decisive}
    stand_in = LiveCluster("fleet", "", workspace, samples, dict.fromkeys(annotations, "sample"))
    for name in names:
        yield Member(ImportedCluster(slug(name), {}), replace(stand_in, name=name), True)
    for at, (selector, own) in enumerate(sampled.items()):
        name = _name(selector, selectors[selector], at)
        entry = ImportedCluster(name, {"selector": as_data(selector)}, own)
        yield Member(entry, replace(stand_in, labels=samples | own), True)


def _targets(bundles: list[ScannedBundle]) -> list[BundleTarget]:
    """Those of the customizations come first, since they have the more telling names."""
    targets = [each.target for bundle in bundles for each in bundle.folder.customizations]
    targets += [each for bundle in bundles for each in bundle.targets]
    return [each for each in targets if not each.is_empty]


def _distinct_selectors(
    found: FleetScan, workspace: str, targets: list[BundleTarget]
) -> dict[Selector, str]:
    """Each with the name of the first target that has it."""
    selectors: dict[Selector, str] = {}
    for target in dict.fromkeys(targets):
        selector = _selector(found, workspace, target)
        is_known = any(selector.covers(each) and each.covers(selector) for each in selectors)
        if not is_known and (selector.requirements or not target.cluster_name):
            selectors[selector] = target.name
    return selectors


def _unknown(what: str) -> GitopsmithError:
    return error(f"the repo alone does not tell {what}", help=EXPORT)


def _selector(found: FleetScan, workspace: str, target: BundleTarget) -> Selector:
    requirements = (target.cluster_selector or Selector()).requirements
    if not target.needs_group:
        return Selector(requirements)
    for group in found.inventory.groups:
        is_it = (group.namespace, group.name) == (workspace, target.cluster_group)
        if is_it and group.selector and not target.group_selector:
            return Selector(requirements + group.selector.requirements)
    raise _unknown(f"which clusters are in the {target}")


def _name(selector: Selector, given: str, position: int) -> str:
    if not selector.requirements:
        return "others" if position else "all"
    if all(map(is_label, selector.requirements)):
        values = [value for term in selector.requirements for value in term.values]
        if not {"true", "false", ""} & set(values):
            return slug("-".join(values))
    return slug(given if given and not given.startswith("target0") else str(selector))
