"""What changes on which cluster between two estates, whatever the text of their specs."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from typing import Literal

from gitopsmith.analysis.compare.estates import DeploymentPair, pairs_by_slice
from gitopsmith.analysis.compare.fields import Comparer, Field
from gitopsmith.analysis.compare.focus import Focus
from gitopsmith.analysis.compare.installations import InstallationPair, paired_installations
from gitopsmith.analysis.compare.projects import installation_fields, project_fields
from gitopsmith.analysis.compare.slices import Slice, widest
from gitopsmith.analysis.data import labelled, none_labelled
from gitopsmith.base.groups import grouped
from gitopsmith.base.trees import Json, Map
from gitopsmith.kube.selector import Selector
from gitopsmith.problems.problem import Problems
from gitopsmith.problems.secrecy.text import hide
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import Service


@dataclass(eq=False)
class Difference:
    """The change to one deployment or, without a service, to the project or an installation."""

    clusters: Slice | None = None
    service: str | None = None
    old: Deployment | None = None
    new: Deployment | None = None
    fields: list[Field] = field(default_factory=list)
    uninstalls: list[str] = field(default_factory=list)
    renamed_to: Deployment | None = None
    installation: InstallationPair | None = None
    changes_only_hold: bool = False  # which is in no generated file

    @property
    def successor(self) -> Deployment | None:
        """What `fields` compare the old deployment with."""
        return self.new or self.renamed_to

    @property
    def sides(self) -> list[Deployment]:
        return [side for side in (self.old, self.new) if side]

    @property
    def change(self) -> Literal["added", "removed", "changed"]:
        old, new = self.installation or (self.old, self.new)
        if bool(old) == bool(new):
            return "changed"
        return "added" if new else "removed"

    @property
    def matters(self) -> bool:
        return bool(self.fields or self.uninstalls) or self.change != "changed"

    def as_data(self) -> dict[str, Json]:
        data: Map = {"cluster": self.clusters.name if self.clusters else None}
        data |= self.clusters.conditions if self.clusters else {}
        return data | self.outcome()

    def outcome(self) -> Map:
        """The change as data, without the clusters that get it."""
        data: Map = {"service": self.service, "change": self.change}
        data["fields"] = list(map(Field.as_data, self.fields))
        extras = {
            "uninstalls": list(map(hide, self.uninstalls)),
            "renamedTo": self.renamed_to and self.renamed_to.service.name,
            "installation": self.installation and self.installation.name,
        }
        return data | {key: item for key, item in extras.items() if item}


@dataclass(frozen=True)
class Diff:
    old: Estate | None
    new: Estate
    differences: list[Difference]  # one for each variant
    removals: list[str] = field(default_factory=list)  # for which `generate` needs --allow-removal
    warnings: Problems = field(default_factory=Problems)  # clusters may get more than is shown
    rendered: bool = False  # the fields are those of Kubernetes objects

    @cached_property
    def joined(self) -> list[Difference]:
        """The differences, with one in place of those on which a service's variants agree."""

        def likeness(difference: Difference) -> object:
            if difference.clusters is None or difference.clusters.is_whole:
                return difference
            return difference.clusters.entry, repr(difference.outcome())

        joined: list[Difference] = []
        for alike in grouped((likeness(one), one) for one in self.differences).values():
            slices = [one.clusters for one in alike if one.clusters and not one.clusters.is_whole]
            if slices:
                joined += (replace(alike[0], clusters=wide) for wide in widest(slices))
            else:
                joined += alike
        return joined

    def as_data(self) -> list[dict[str, Json]]:
        return [difference.as_data() for difference in self.joined]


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


def differs(old: Estate | None, new: Estate, focus: Focus) -> bool:
    """Whether anything in focus changes. This runs no engine, and stops at the first change."""
    return any(difference.matters for difference in possible_differences(old, new, focus))


def possible_differences(old: Estate | None, new: Estate, focus: Focus) -> Iterator[Difference]:
    """A Difference for all that is in focus, as yet without what it uninstalls."""
    if old is None:
        yield from _all_as_added(new, focus)
        return
    yield from _project_differences(old, new, focus)
    yield from _deployment_differences(old, new, focus)


def _all_as_added(new: Estate, focus: Focus) -> Iterator[Difference]:
    for clusters, pairs in pairs_by_slice(new, new):
        for pair in pairs:
            if focus.has_pair(pair, clusters):
                yield Difference(clusters, pair.service, new=pair.new)


def _project_differences(old: Estate, new: Estate, focus: Focus) -> Iterator[Difference]:
    """The project's Difference, and then each installation's."""
    fields = project_fields(old, new)
    if fields and not focus.is_everything:
        names = focus.names_in(old, new)
        fields = [field for field in fields if _is_about(field, names)]
    yield Difference(fields=fields)
    for pair in paired_installations(old.spec, new.spec):
        if pair.name and focus.has_installation(pair) and _has_services(pair, old, new, focus):
            yield Difference(fields=installation_fields(pair), installation=pair)


def _is_about(field: Field, names: dict[str, set[str]]) -> bool:
    """Whether a field has one of the names of its section, or is in another section."""
    section, name, *_ = field.key
    return section not in names or name in names[section]


def _has_services(pair: InstallationPair, old: Estate, new: Estate, focus: Focus) -> bool:
    """Whether an installation deploys one of the services in focus."""
    return focus.services is None or any(
        deployment.cluster.project in pair and focus.has_service(deployment.service)
        for deployment in (*old.deployments, *new.deployments)
    )


def _deployment_differences(old: Estate, new: Estate, focus: Focus) -> Iterator[Difference]:
    comparer = Comparer(old, new)
    contents = cache(comparer.contents)
    for clusters, pairs in pairs_by_slice(old, new):
        here = [Difference(clusters, pair.service, pair.old, pair.new) for pair in pairs]
        _mark_renames(here)
        renamed = {difference.renamed_to for difference in here}
        for difference, pair in zip(here, pairs, strict=True):
            after = difference.successor
            if not focus.has_pair(pair._replace(new=after), clusters):
                continue
            if pair.old and after:
                difference.fields = comparer.fields(pair.old, after)
                keys = [field.key for field in difference.fields]
                difference.changes_only_hold = keys == [("hold",)] and pair.new is not None
            elif after and after not in renamed and _is_new_instance(pair, old):
                difference.fields = contents(after)
            yield difference


def _is_new_instance(pair: DeploymentPair, old: Estate) -> bool:
    """Whether `forEach` has made one more service there. Its values are what tells it apart."""
    if pair.new is None or not pair.new.service.item:
        return False
    return pair.service not in old.spec.services or pair.new.cluster.entry.name in old.spec.entries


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
