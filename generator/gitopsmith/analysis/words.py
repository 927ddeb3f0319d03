"""What the text views share: columns, and short names for values, charts and sets of clusters."""

from collections.abc import Collection, Sequence
from itertools import zip_longest

from gitopsmith.problems.problem import plural, printable, some
from gitopsmith.resolve.estate import Deployment
from gitopsmith.spec.model import Spec

_WIDEST_COLUMN = 80
_NAMED_IN_FULL = 4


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
        self._sets: dict[str, list[str]] = {name: [] for name in ("", *spec.groups)}
        for cluster in spec.clusters.values():
            for group in ("", *cluster.groups):
                self._sets[group].append(cluster.name)

    def __call__(self, names: Collection[str]) -> str:
        if len(names) > _NAMED_IN_FULL:
            wanted = set(names)
            for group, members in sorted(self._sets.items(), key=lambda each: len(each[1])):
                lacking = len(members) - len(wanted)
                if 0 <= lacking < len(wanted) / 2 and wanted.issubset(members):
                    whole = f"all {len(members):,} clusters" + (f" of {group}" if group else "")
                    rest = [name for name in members if name not in wanted]
                    return f"{whole} but {self._listed(rest)}" if rest else whole
        return self._listed(names)

    def _listed(self, names: Collection[str]) -> str:
        return some(names, self._most or len(names))
