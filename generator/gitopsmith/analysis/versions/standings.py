"""Which clusters run newer versions of a service than others."""

from itertools import combinations
from typing import Literal

from gitopsmith.analysis.versions.running import gaps, running
from gitopsmith.resolve.estate import Deployment, Estate

Standing = Literal["ahead", "behind", "differs"]
_MOST_COMPARED = 50  # with more sets of versions than this, each cluster has its own


def standings(estate: Estate, service: str) -> dict[str, Standing]:
    """By cluster, in the order of the stages. Empty if all run the same.

    Where versions have no order, an earlier stage is ahead. Within one stage they only differ.
    """
    stage_of = estate.spec.stage_of
    alike: dict[object, list[Deployment]] = {}
    for cluster in stage_of:
        if each := estate.clusters[cluster].get(service):
            versions = repr(each.settings.chart), *running(each).items()
            alike.setdefault(versions, []).append(each)
    found: dict[Deployment, set[Standing]] = {first: set() for first, *_ in alike.values()}
    for one, other in combinations(list(found)[:_MOST_COMPARED], 2):
        directions = {gap.direction for gap in gaps(one, other)}
        stages = stage_of[one.cluster.name], stage_of[other.cluster.name]
        if directions == {0} and all(stages) and stages[0] != stages[1]:
            directions = {-1}
        if directions - {0} in ({1}, {-1}):
            lower, higher = (one, other) if 1 in directions else (other, one)
            found[lower].add("behind")
            found[higher].add("ahead")
        elif directions:
            found[one].add("differs")
            found[other].add("differs")
    if not any(found.values()):
        return {}
    verdict = {each: _gravest(found[same[0]]) for same in alike.values() for each in same}
    by_cluster = {each.cluster.name: standing for each, standing in verdict.items()}
    return {cluster: by_cluster[cluster] for cluster in stage_of if cluster in by_cluster}


def _gravest(verdicts: set[Standing]) -> Standing:
    if "behind" in verdicts:
        return "behind"
    return "ahead" if verdicts == {"ahead"} else "differs"
