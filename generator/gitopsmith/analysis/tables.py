"""What the text views share: columns, a table of services by clusters, and short names."""

from collections.abc import Collection, Iterable, Sequence
from itertools import zip_longest

from gitopsmith.base.groups import grouped
from gitopsmith.problems.problem import plural, printable, some
from gitopsmith.resolve.estate import Deployment
from gitopsmith.spec.model import Spec, names_in

_WIDEST_COLUMN = 80
_NAMED_IN_FULL = 4
MOST_NAMES = 6  # in one cell or line of a table
ABSENT = "-"

Cells = dict[str, dict[str, str]]  # by cluster and service


def columns(rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    """Aligned lines. A very long cell sticks out, and does not widen its column."""
    widths = [
        max((len(cell) for cell in column if len(cell) <= _WIDEST_COLUMN), default=0)
        for column in zip_longest(*rows, fillvalue="")
    ]
    return [printable(indent + "  ".join(map(str.ljust, row, widths)).rstrip()) for row in rows]


def count(number: int, noun: str) -> str:
    return f"{number:,} {plural(noun, number)}"


def chart_name(deployment: Deployment) -> str:
    """What a deployment is made from, less its version."""
    settings = deployment.settings
    if chart := settings.chart:
        return chart.get("name") or chart.get("path") or chart.get("url") or chart["git"]
    return settings.kustomization.path if settings.kustomization else ""


class ClusterNames:
    """Names a set of clusters: a long list by the group that it fills, or by what it lacks."""

    def __init__(self, spec: Spec, most: int | None = None) -> None:
        self._most = most
        self._members: dict[str, list[str]] = {name: [] for name in ("", *spec.groups)}
        self._varied = {cluster.entry.name for cluster in spec.clusters.values() if cluster.chosen}
        for cluster in spec.entries.values():
            for group in ("", *cluster.groups):
                self._members[group].append(cluster.name)

    def __call__(self, names: Collection[str]) -> str:
        # A variant is only a part of its entry, so no count of entries would be true of it.
        has_variants = any("+" in name or name in self._varied for name in names)
        if len(names) > _NAMED_IN_FULL and not has_variants:
            wanted = set(names)
            for group, members in sorted(self._members.items(), key=lambda item: len(item[1])):
                if wanted.issubset(members) and len(members) - len(wanted) < len(wanted) / 2:
                    whole = f"all {len(members):,} clusters" + (f" of {group}" if group else "")
                    rest = [name for name in members if name not in wanted]
                    return f"{whole} but {some(rest, self._most or len(rest))}" if rest else whole
        return some(names, self._most or len(names))


def matrix(spec: Spec, services: list[str], cells: Cells, width: int, title: str) -> list[str]:
    """The lines of a table of services by clusters. `title` says what the cells hold.

    The clusters of a stage that agree share a column. Columns that exceed `width` become rows.
    """
    clusters = in_stage_order(spec, cells)
    alike: dict[tuple[str, tuple[str, ...]], list[str]] = {}  # clusters, by their stage and column
    for cluster in clusters:
        column = tuple([cells[cluster].get(service, ABSENT) for service in services])
        alike.setdefault((spec.stage_of.get(cluster, ""), column), []).append(cluster)
    names = ClusterNames(spec, MOST_NAMES)
    table = [["SERVICE", *services]]  # column by column
    legend = []
    for (stage, column), members in alike.items():
        head = _column_head(spec, stage, members)
        table.append([head, *column])
        if members != [head]:
            legend.append(f"{head}: {names(members)}")
    if sum(max(map(len, column)) + 2 for column in table) - 2 > width:
        return narrow_table(spec, services, cells, title)
    lines = columns(list(zip(*table, strict=True)))
    return [*lines, "", *legend] if legend else lines


def in_stage_order(spec: Spec, clusters: Iterable[str]) -> list[str]:
    """Names in the order of the stages. A variant that the spec does not list follows its entry."""
    position = {name: index for index, name in enumerate(spec.stage_of)}

    def place(name: str) -> int:
        return position.get(name, position.get(names_in(name)[0], len(position)))

    return sorted(clusters, key=place)


def narrow_table(spec: Spec, services: list[str], cells: Cells, title: str) -> list[str]:
    """A row for each distinct cell of a service, with the clusters that have it."""
    names = ClusterNames(spec, MOST_NAMES)
    cells = {name: cells[name] for name in in_stage_order(spec, cells)}
    rows = [["SERVICE", title, "CLUSTERS"]]
    for service in services:
        reach = grouped((here[service], name) for name, here in cells.items() if service in here)
        commonest_first = sorted(reach.items(), key=lambda item: -len(item[1])) or [(ABSENT, [])]
        for index, (cell, members) in enumerate(commonest_first):
            rows.append(["" if index else service, cell, names(members)])
    return columns(rows)


def _column_head(spec: Spec, stage: str, clusters: list[str]) -> str:
    if spec.stages.get(stage) == clusters:
        return stage
    first, *rest = clusters
    return f"{first} +{len(rest)}" if rest else first
