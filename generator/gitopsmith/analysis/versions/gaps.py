"""Pair the version slots of deployments: where two differ, and which clusters are ahead."""

from collections import defaultdict
from functools import cache
from itertools import combinations
from typing import Literal, NamedTuple

from gitopsmith.analysis.variants import StagedDeployment, by_stage
from gitopsmith.analysis.versions.slots import VersionSlot, chart_defaults, chart_version, versions
from gitopsmith.base.groups import grouped
from gitopsmith.base.semver import is_below
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.folders import LocalChart

Standing = Literal["ahead", "behind", "differs"]
_MOST_COMPARED = 50  # with more sets of versions than this, each cluster has its own


class Gap(NamedTuple):
    """Something of which two deployments run different versions. "" is the chart's default."""

    what: str
    first: str
    second: str

    @property
    def direction(self) -> int:
        """1 if the second is higher, -1 if it is lower, and 0 if they have no order."""
        first, second = self.first.partition("@")[0], self.second.partition("@")[0]
        return is_below(first, second) - is_below(second, first)


def gaps(first: Deployment, second: Deployment) -> list[Gap]:
    """The versions in which two deployments differ.

    An image that only one of them runs is no gap, and nor is an edit to a chart's templates.
    """
    first_slots, second_slots = _by_label(first), _by_label(second)
    first_chart, second_chart = first.settings.local_chart, second.settings.local_chart
    differences = []
    ref_counts = True
    if first_chart and second_chart:  # whatever their refs say, local charts go by their files
        chart_gap = Gap("the chart", chart_version(first_chart), chart_version(second_chart))
        if chart_gap.first != chart_gap.second:
            differences.append(chart_gap)
        ref_counts = not differences and first_chart.files != second_chart.files
    for label, slots in (first_slots | second_slots).items():
        is_one_sided = label not in first_slots or label not in second_slots
        if (is_one_sided and slots[0].is_named) or (slots[0].home == "chart" and not ref_counts):
            continue
        gap = Gap(label, _joined(first_slots.get(label, [])), _joined(second_slots.get(label, [])))
        if gap.first != gap.second:
            differences.append(gap)
    return differences


def _by_label(deployment: Deployment) -> dict[str, list[VersionSlot]]:
    """A deployment's slots by label, less those that name neither an image nor a version."""
    slots = versions(deployment)
    return grouped((slot.label, slot) for slot in slots if slot.version or slot.is_named)


def _joined(slots: list[VersionSlot]) -> str:
    return ", ".join(sorted({slot.version for slot in slots}))


def is_other_release(one: LocalChart, other: LocalChart) -> bool:
    """Whether two charts differ in their versions or their default images, and not only in text."""

    def release(chart: LocalChart) -> object:
        defaults = chart_defaults(chart).values()
        return chart_version(chart), {(slot.name, slot.version, slot.is_named) for slot in defaults}

    return release(one) != release(other)


def standings(estate: Estate, service: str) -> dict[str, Standing]:
    """How a service's versions stand on each cluster, in stage order. Empty if all are the same."""
    return standings_among(by_stage(estate, service))


def standings_among(staged: list[StagedDeployment]) -> dict[str, Standing]:
    """The standing on each cluster of some deployments of a service, which are in stage order.

    Where versions have no order, an earlier stage is ahead. Within one stage they only differ.
    """
    versions_of = cache(_version_set)
    first_with: dict[object, StagedDeployment] = {}  # by a set of versions
    stands_for = {  # by cluster, the first deployment with its versions
        one.cluster: first_with.setdefault(versions_of(one.deployment), one).deployment
        for one in staged
    }
    verdicts = _compare_all(list(first_with.values())[:_MOST_COMPARED])
    if not verdicts:
        return {}
    return {cluster: _gravest(verdicts[first]) for cluster, first in stands_for.items()}


def _version_set(deployment: Deployment) -> object:
    running = {(slot.label, slot.version, slot.is_named) for slot in versions(deployment)}
    return repr(deployment.settings.chart), frozenset(running)


def _compare_all(staged: list[StagedDeployment]) -> dict[Deployment, set[Standing]]:
    """How each deployment stands against the others. Empty if none differs."""
    verdicts: dict[Deployment, set[Standing]] = defaultdict(set)
    for (_, stage, one), (_, other_stage, other) in combinations(staged, 2):
        directions = {gap.direction for gap in gaps(one, other)}
        if directions == {0} and stage and other_stage and stage != other_stage:
            directions = {-1}  # `one` is of the earlier stage
        if directions - {0} in ({1}, {-1}):
            lower, higher = (one, other) if 1 in directions else (other, one)
            verdicts[lower].add("behind")
            verdicts[higher].add("ahead")
        elif directions:
            verdicts[one].add("differs")
            verdicts[other].add("differs")
    return verdicts


def _gravest(verdicts: set[Standing]) -> Standing:
    if "behind" in verdicts:
        return "behind"
    return "ahead" if verdicts == {"ahead"} else "differs"
