"""Pair the version slots of deployments: where two differ, and which clusters are ahead."""

from collections import defaultdict
from itertools import combinations
from typing import Literal, NamedTuple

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
    """How a service's versions stand on each cluster, in stage order. Empty if all are the same.

    Where versions have no order, an earlier stage is ahead. Within one stage they only differ.
    """
    stage_of = estate.spec.stage_of
    first_with: dict[object, Deployment] = {}  # by a set of versions
    stands_for: dict[str, Deployment] = {}  # by cluster, the first deployment with its versions
    for cluster in stage_of:
        if deployment := estate.clusters[cluster].get(service):
            running = {(slot.label, slot.version, slot.is_named) for slot in versions(deployment)}
            key = repr(deployment.settings.chart), frozenset(running)
            stands_for[cluster] = first_with.setdefault(key, deployment)
    verdicts = _compare_all(list(first_with.values())[:_MOST_COMPARED], stage_of)
    if not verdicts:
        return {}
    return {cluster: _gravest(verdicts[first]) for cluster, first in stands_for.items()}


def _compare_all(
    deployments: list[Deployment], stage_of: dict[str, str]
) -> dict[Deployment, set[Standing]]:
    """How each deployment stands against the others. Empty if none differs."""
    verdicts: dict[Deployment, set[Standing]] = defaultdict(set)
    for one, other in combinations(deployments, 2):
        directions = {gap.direction for gap in gaps(one, other)}
        stages = stage_of[one.cluster.name], stage_of[other.cluster.name]
        if directions == {0} and all(stages) and stages[0] != stages[1]:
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
