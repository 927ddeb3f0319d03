"""Services by clusters, for a terminal."""

from gitopsmith.analysis.words import ClusterNames, columns
from gitopsmith.spec.model import Spec

ABSENT = "-"
_MOST_NAMES = 6

_Folded = dict[tuple[str, tuple[str, ...]], list[str]]  # the clusters, by their stage and column


def table(
    spec: Spec, services: list[str], cells: dict[str, dict[str, str]], width: int, title: str
) -> list[str]:
    """`cells` go by cluster and service, and `title` says what they hold.

    The clusters of a stage that agree share a column. Too many columns become rows.
    """
    in_order = [name for name in spec.stage_of if name in cells]
    in_order += [name for name in cells if name not in spec.stage_of]
    folded: _Folded = {}
    for cluster in in_order:
        column = tuple([cells[cluster].get(service, ABSENT) for service in services])
        folded.setdefault((spec.stage_of.get(cluster, ""), column), []).append(cluster)
    names = ClusterNames(spec, _MOST_NAMES)
    heads = [_head(spec, stage, clusters) for (stage, _), clusters in folded.items()]
    rows = [["SERVICE", *heads], *zip(services, *(column for _, column in folded), strict=True)]
    if sum(max(map(len, column)) + 2 for column in zip(*rows, strict=True)) - 2 > width:
        return columns([["SERVICE", title, "CLUSTERS"], *_rows(services, in_order, cells, names)])
    groups = zip(heads, folded.values(), strict=True)
    legend = [f"{head}: {names(each)}" for head, each in groups if each != [head]]
    return [*columns(rows), "", *legend] if legend else columns(rows)


def _head(spec: Spec, stage: str, clusters: list[str]) -> str:
    if spec.stages.get(stage) == clusters:
        return stage
    first, *rest = clusters
    return f"{first} +{len(rest)}" if rest else first


def _rows(
    services: list[str], clusters: list[str], cells: dict[str, dict[str, str]], names: ClusterNames
) -> list[list[str]]:
    rows = []
    for service in services:
        reach: dict[str, list[str]] = {}
        for cluster in clusters:
            if service in cells[cluster]:
                reach.setdefault(cells[cluster][service], []).append(cluster)
        ranked = sorted(reach.items(), key=lambda each: -len(each[1])) or [(ABSENT, [])]
        for index, (cell, where) in enumerate(ranked):
            rows.append(["" if index else service, cell, names(where)])
    return rows
