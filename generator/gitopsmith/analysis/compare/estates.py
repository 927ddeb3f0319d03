"""Compare a spec with a commit's: what changes on which cluster, whatever their text."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby
from typing import Any, Literal, NamedTuple

from gitopsmith import engines, pipeline
from gitopsmith.analysis.compare.fields import Comparer, Field, project_fields
from gitopsmith.analysis.data import labelled, none_labelled
from gitopsmith.base.groups import grouped
from gitopsmith.base.trees import Json
from gitopsmith.engines.addresses import paired, renamed_services
from gitopsmith.engines.installed import InstalledRelease, objects_in, releases_in
from gitopsmith.engines.tree import Tree
from gitopsmith.kube.selector import Selector
from gitopsmith.output import data_loss
from gitopsmith.output.lock import LOCK, blocks_of, ranks_of
from gitopsmith.output.losses import (
    NOWHERE,
    Loss,
    describe,
    describe_move,
    find_handovers,
    leaving,
    lost_services,
    moved_roots,
    removed,
)
from gitopsmith.output.migrate import predates_prefixes
from gitopsmith.output.past import Snapshot
from gitopsmith.output.repo import Destination
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems, metered, some
from gitopsmith.problems.secrecy.text import hide
from gitopsmith.resolve.estate import Deployment, Estate, may_differ
from gitopsmith.spec.model import Cluster, Service, Spec
from gitopsmith.spec.variants import axes_on, variants_by
from gitopsmith.system.source import Source, WorkTree


class DiffSide(NamedTuple):
    """An estate, what its engine makes of it, and what is stored beside it, if anything."""

    estate: Estate
    tree: Tree
    stored: Snapshot

    @property
    def is_stale(self) -> bool:
        """Whether the stored lock is not the tree's. Services that are left out do not count."""
        stored = self.stored.blocks
        made = blocks_of(self.tree)
        if not self.estate.left_out:
            return bool(self.stored.lock_files) and stored != made
        return any(
            stored.get(service.installed_as) != made.get(service.installed_as)
            for service in self.estate.spec.services.values()
            if service.name not in self.estate.left_out
        )


class DeploymentPair(NamedTuple):
    """A service on a cluster entry, by their latest names. A side is None where it is not there."""

    cluster: str
    service: str
    old: Deployment | None
    new: Deployment | None


@dataclass(eq=False)
class Difference:
    """The change to one deployment or, without cluster and service, to the project."""

    cluster: str | None
    service: str | None
    old: Deployment | None = None
    new: Deployment | None = None
    fields: list[Field] = field(default_factory=list)
    uninstalls: list[str] = field(default_factory=list)
    renamed_to: Deployment | None = None

    @property
    def successor(self) -> Deployment | None:
        """What `fields` compare the old deployment with."""
        return self.new or self.renamed_to

    @property
    def sides(self) -> list[Deployment]:
        return [side for side in (self.old, self.new) if side]

    @property
    def change(self) -> Literal["added", "removed", "changed"]:
        if bool(self.old) == bool(self.new):
            return "changed"
        return "added" if self.new else "removed"

    @property
    def matters(self) -> bool:
        return bool(self.fields or self.uninstalls) or self.change != "changed"

    def as_data(self) -> dict[str, Json]:
        data = {"cluster": self.cluster, "service": self.service, "change": self.change}
        new_name = self.renamed_to and self.renamed_to.service.name
        extras = {"uninstalls": list(map(hide, self.uninstalls)), "renamedTo": new_name}
        fields = {"fields": list(map(Field.as_data, self.fields))}
        return data | fields | {key: item for key, item in extras.items() if item}


@dataclass(frozen=True)
class Diff:
    old: Estate | None
    new: Estate
    differences: list[Difference]
    removals: list[str] = field(default_factory=list)  # for which `generate` needs --allow-removal
    warnings: Problems = field(default_factory=Problems)  # clusters may get more than is shown
    rendered: bool = False  # the fields are those of Kubernetes objects


def sides(
    past: Source,
    present: Source,
    file_name: str,
    revision: str,
    problems: Problems,
    engine: str | None,
) -> tuple[DiffSide | None, DiffSide]:
    """The old and the new side of a diff. The old is None where the revision has no spec.

    It leaves out the services that are sure to be the same, and its warnings are history.
    """
    estate = pipeline.resolve(present, file_name, problems, engine)
    prefix = _path_prefix(present, estate.spec.project.path)

    def old_side(choose: pipeline.ServiceChoice | None = None) -> DiffSide:
        with blamed_on(revision):
            earlier = pipeline.resolve(past, file_name, Problems(), engine, choose)
            return _build_side(earlier, Problems(), prefix, {})

    has_past = past.kind(file_name)
    old = None
    if has_past and not present.kind(f"{estate.spec.project.path}/{LOCK}"):
        old = old_side()  # its naming_choices stand in for those of the lock
    new = _build_side(estate, problems, prefix, old.tree.naming_choices if old else {})
    problems.raise_errors()
    if has_past and not old:
        old = old_side(lambda spec: _changed_definitions(spec, new))
        if old.estate.left_out and old.is_stale:
            old = old_side()
    return old, new


def _changed_definitions(old: Spec, new: DiffSide) -> set[str] | None:
    """The definitions that differ in the spec, or in what was generated. None for all."""
    before = Snapshot.within(old.source, old.project.path).blocks
    after = blocks_of(new.tree)
    owners = {owner for owner in before | after if before.get(owner) != after.get(owner)}
    services = new.estate.spec.services.values()
    definitions = {service.installed_as: service.definition for service in services}
    edited = may_differ(old, new.estate)
    if edited is None or not owners <= definitions.keys():
        return None
    return edited | {definitions[owner] for owner in owners}


def _path_prefix(present: Source, path: str) -> str:
    """The way from the repo's top to the spec, or nothing if `generate -o .` wrote the folder."""
    prefix = Destination(present.root, None).prefix if isinstance(present, WorkTree) else ""
    if not prefix:
        return ""
    stored = Snapshot.within(present, path)
    is_bare = stored.reads_below(path) and not predates_prefixes(stored.lock_files)
    return "" if is_bare else prefix


def _build_side(
    estate: Estate, problems: Problems, prefix: str, old_choices: dict[str, str]
) -> DiffSide:
    """An estate's side. `old_choices` stand in for a lock that `generate -o` has put elsewhere."""
    stored = Snapshot.within(estate.spec.source, estate.spec.project.path)
    naming_choices = stored.naming_choices if stored.lock_files else old_choices
    return DiffSide(estate, engines.build(estate, problems, naming_choices, prefix), stored)


@contextmanager
def blamed_on(revision: str) -> Iterator[None]:
    """Mark a block's errors with a revision, so that nobody looks for them in today's files."""
    try:
        yield
    except GitopsmithError as failure:
        errors = (problem for problem in failure.problems if problem.severity == "error")
        marked = (replace(error, message=f"at {revision}: {error.message}") for error in errors)
        help = "name a commit without these errors"
        summary = Problem(f"cannot compare with {revision}", help=help)
        raise GitopsmithError(*marked, summary) from None


def compare(old: DiffSide | None, new: DiffSide) -> Diff:
    """All that differs between two sides. Without an old side, everything is added."""
    if old is None:
        added = [
            Difference(deployment.cluster.name, deployment.service.name, new=deployment)
            for deployment in new.estate.deployments
        ]
        return Diff(None, new.estate, added)

    warnings = Problems()
    losses = _losses(old, new, warnings)
    direct_losses = [loss for loss in losses if not loss.where]
    by_deployment = grouped(((loss.entry, loss.service), loss) for loss in direct_losses)
    moved = moved_roots(old.stored.bootstrap or old.tree.files, new.tree)
    taken = describe(loss for loss in losses if loss.where) + list(map(describe_move, moved))
    project = Difference(None, None, fields=project_fields(old.estate, new.estate))
    uninstalls = {key: describe(group) for key, group in by_deployment.items()}
    project.uninstalls = uninstalls.get((NOWHERE, NOWHERE), []) + taken
    candidates = [project, *_deployment_differences(old.estate, new.estate, uninstalls)]
    differences = [difference for difference in candidates if difference.matters]
    _warn_of_unlisted_effects(old, new, differences, warnings)
    return Diff(old.estate, new.estate, differences, describe(direct_losses) + taken, warnings)


def narrowed(diff: Diff, selector: Selector) -> Diff:
    """The diff of the deployments that have some labels on either side, and of the project."""
    estates = [estate for estate in (diff.old, diff.new) if estate]
    if not any(labelled(estate.clusters, selector) for estate in estates):
        raise none_labelled(selector, *estates)
    kept = [
        difference
        for difference in diff.differences
        if not difference.service  # the project's changes touch every deployment
        or any(selector.matches(side.settings.labels) for side in difference.sides)
    ]
    removals = dict.fromkeys(line for difference in kept for line in difference.uninstalls)
    return replace(diff, differences=kept, removals=list(removals))


def deployment_pairs(old: Estate, new: Estate) -> Iterator[DeploymentPair]:
    """Each deployment that may differ, cluster by cluster, following renamed entries and services.

    For speed, `old` may leave out services that are known to be the same. They are passed over.
    """
    new_names = renamed_services(old.spec, new.spec)
    old_names = {new_name: old_name for old_name, new_name in new_names.items()}
    for old_name, new_name in paired(old.spec, new.spec):
        was, now = old.spec.entries.get(old_name), new.spec.entries.get(new_name)
        if (was and was.label_groups) or (now and now.label_groups):
            yield from _variant_pairs(old, was, new, now, old_names)
            continue
        before = {
            new_names.get(service, service): deployment
            for service, deployment in old.clusters.get(old_name, {}).items()
        }
        after = new.clusters.get(new_name, {})
        for service in after | before:
            if service not in old.left_out:
                entry = new_name or old_name
                yield DeploymentPair(entry, service, before.get(service), after.get(service))


def _variant_pairs(
    old: Estate, was: Cluster | None, new: Estate, now: Cluster | None, old_names: dict[str, str]
) -> list[DeploymentPair]:
    """The pairs of an entry's variants, by the groups that change a service on either side."""
    latest = now or was
    assert latest
    services = {name: old_names.get(name, name) for name in new.spec.services}
    services |= {name: name for name in old.spec.services if name not in services.values()}
    pairs = []
    for service, old_service in services.items():
        sides = [(old, was, old_service), (new, now, service)]
        groups = {
            name
            for estate, entry, key in sides
            if entry
            for name in estate.axes.get((entry, key), ())
        }
        entries = filter(None, (now, was))
        variants = (one for entry in entries for one in variants_by(entry, axes_on(entry, groups)))
        for chosen in {frozenset(variant.chosen): variant.chosen for variant in variants}.values():
            before, after = (
                estate.deployment_on(entry.variant(chosen), key) if entry else None
                for estate, entry, key in sides
            )
            if (before or after) and service not in old.left_out:
                pairs.append(
                    DeploymentPair("+".join([latest.name, *chosen]), service, before, after)
                )
    return sorted(pairs, key=lambda pair: (pair.cluster.count("+"), pair.cluster))


def _deployment_differences(
    old: Estate, new: Estate, uninstalls: dict[tuple[str, str], list[str]]
) -> Iterator[Difference]:
    """A Difference for each pair. `uninstalls` go by entry and service, as the lock names those."""
    comparer = Comparer(old, new)
    for _, pairs in groupby(deployment_pairs(old, new), key=lambda pair: pair.cluster):
        on_cluster = [Difference(*pair) for pair in pairs]
        _mark_renames(on_cluster)
        for difference in on_cluster:
            if before := difference.old:
                installed = before.cluster.installed_as, before.service.installed_as
                difference.uninstalls = uninstalls.get(installed, [])
                if after := difference.successor:
                    difference.fields = comparer.fields(before, after)
        yield from on_cluster


def _mark_renames(differences: list[Difference]) -> None:
    """Set `renamed_to` for each service that goes while a like one comes."""
    added = [change.new for change in differences if change.new and not change.old]
    for change in differences:
        if change.old and not change.new:
            change.renamed_to = next((new for new in added if _is_renamed(change.old, new)), None)
            if change.renamed_to:
                added.remove(change.renamed_to)


def _is_renamed(old: Deployment, new: Deployment) -> bool:
    """Whether two deployments have the same release, chart and values, or definition."""
    was, now = old.settings, new.settings
    if (was.namespace, was.release) == (now.namespace, now.release):
        return True
    if was.chart and was.chart == now.chart and old.values.same(new.values):
        return True
    return old.service.item == new.service.item and _as_typed(old.service) == _as_typed(new.service)


@lru_cache(maxsize=1024)
def _as_typed(service: Service) -> object:
    return service.node.plain()


def _losses(old: DiffSide, new: DiffSide, warnings: Problems) -> list[Loss]:
    """What `generate` would ask about. Objects that cannot be compared get a warning."""
    before, after = old.tree.installed, new.tree.installed
    with metered():
        handovers = find_handovers(ranks_of(old.tree), new.tree)
        losses = [*removed(before, after), *lost_services(handovers, before, new.tree)]
    services = old.tree.rendered | {item.service for item in objects_in(leaving(before, after))}
    if not services:
        return losses
    try:
        uninstalled = {loss.key for loss in losses}
        objects = data_loss.compare(old.estate, new.estate, services, uninstalled, handovers)
    except GitopsmithError as failure:
        warnings.warn(failure.problems[0].message, help=failure.problems[0].help)
        return losses
    for service, cause in objects.unknown.items():
        warnings.warn(f"{service} may lose data: its objects cannot be compared, since {cause}")
    for problem in objects.errors:
        warnings.add(replace(problem, severity="warning"))
    return list({loss.key: loss for loss in losses + objects.losses}.values())


def _warn_of_unlisted_effects(
    old: DiffSide, new: DiffSide, differences: list[Difference], warnings: Problems
) -> None:
    """Warn where a push does more to clusters than the differences show."""
    if old.is_stale:
        message = f"that commit's {old.estate.spec.project.path}/ is not what its spec generates"
        warnings.warn(message, help="generate may change more than is shown here: see git diff")
    changed = (side for difference in differences for side in difference.sides)
    listed = {(side.service.installed_as, side.cluster.installed_as) for side in changed}
    releases = releases_in(new.tree.installed)
    unlisted = [release for release in releases if (release.service, release.entry) not in listed]

    def warn_of(upgraded: Iterable[InstalledRelease], help: str) -> None:
        entries = grouped((release.service, release.entry) for release in upgraded)
        for service, names in entries.items():
            where = some(dict.fromkeys(names))
            message = f"{service} stays the same on {where}, and yet is upgraded there"
            warnings.warn(message, help=help)

    payloads = _changed_keys(old.tree.payloads, new.tree.payloads)
    help = "a bundle's charts reach all its clusters, so Helm runs on each, with its hooks"
    warn_of((release for release in unlisted if release.name in payloads), help)

    keys = _changed_keys(old.tree.values_keys, new.tree.values_keys)
    help = "a value moves into or out of the ConfigMap, so Helm runs, with its hooks"
    warn_of((release for release in unlisted if (release.name, release.entry) in keys), help)


def _changed_keys(before: Mapping[Any, object], after: Mapping[Any, object]) -> set[object]:
    return {key for key in before.keys() & after.keys() if before[key] != after[key]}
