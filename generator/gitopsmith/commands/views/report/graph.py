"""The dependency graph, laid out from left to right in the order of deploying."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from graphlib import CycleError
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

from gitopsmith.commands.views.order import waves
from gitopsmith.resolve.estate import Deployment, Estate

_BOX_HEIGHT, _ROW_GAP, _COLUMN_GAP, _MARGIN = 28, 10, 72, 8
_LETTER, _PADDING = 7.3, 28  # for a 12px monospaced font
_SWEEPS = 4  # each moves every box level with its neighbours, which untangles the edges


@dataclass(eq=False)
class Box:
    """A service; or, with no height, the gap through which its edges pass a column."""

    service: str
    height: int
    left: list[Box] = field(default_factory=list)
    right: list[Box] = field(default_factory=list)
    x: int = 0
    y: int = 0  # of its middle
    width: int = 0


class Edge(NamedTuple):
    need: str
    service: str
    path: str
    is_everywhere: bool


class Graph(NamedTuple):
    width: int
    height: int
    boxes: list[Box]
    edges: list[Edge]
    alone: list[str]


def draw(estate: Estate) -> Graph:
    deployments = estate.deployments
    reach = Counter(each.service.name for each in deployments)
    pairs = Counter((need, each.service.name) for each in deployments for need in _needs(each))
    linked = {name for pair in pairs for name in pair}
    needs: dict[str, list[str]] = {name: [] for name in estate.spec.services if name in linked}
    for need, service in pairs:
        needs[service].append(need)
    order = _waves(needs)
    wave_of = {name: index for index, wave in enumerate(order) for name in wave}
    columns = [{name: Box(name, _BOX_HEIGHT) for name in wave} for wave in order]

    routes = {pair: _route(*pair, columns, wave_of) for pair in pairs}
    width, height = _place([list(column.values()) for column in columns])
    edges = [
        Edge(need, service, _path(route), pairs[need, service] == reach[service])
        for (need, service), route in routes.items()
    ]
    boxes = [columns[wave_of[name]][name] for name in wave_of]
    alone = [name for name in estate.spec.services if name not in linked]
    return Graph(width, height, boxes, edges, alone)


def _needs(deployment: Deployment) -> list[str]:
    """A box stands for a service of any entry, so no edge leads back to it."""
    names = dict.fromkeys(each.service.name for each in deployment.waits_for)
    return [name for name in names if name != deployment.service.name]


def _route(
    need: str, service: str, columns: list[dict[str, Box]], wave_of: dict[str, int]
) -> list[Box]:
    """Link two boxes, through a gap in each column between theirs."""
    start, end = wave_of[need], wave_of[service]
    gaps = (column.setdefault(need, Box(need, 0)) for column in columns[start + 1 : end])
    route = [columns[start][need], *gaps, columns[end][service]]
    for earlier, later in pairwise(route):
        earlier.right.append(later)
        later.left.append(earlier)
    return route


def _waves(needs: dict[str, list[str]]) -> list[list[str]]:
    """No cluster has a cycle, but two may order the same services in opposite ways."""
    while True:
        try:
            return waves(needs)
        except CycleError as cycle:
            need, service = cycle.args[1][:2]
            needs[service].remove(need)


def _place(columns: list[list[Box]]) -> tuple[int, int]:
    x = _MARGIN
    for column in columns:
        width = round(max(len(box.service) for box in column if box.height) * _LETTER) + _PADDING
        for box in column:
            box.x, box.width = x, width
        x += width + _COLUMN_GAP
    _untangle(columns)
    boxes = [box for column in columns for box in column]
    top = min((box.y for box in boxes), default=0) - _BOX_HEIGHT // 2 - _MARGIN
    for box in boxes:
        box.y -= top
    lowest = max((box.y for box in boxes), default=0)
    return x - _COLUMN_GAP + _MARGIN, lowest + _BOX_HEIGHT // 2 + _MARGIN


def _untangle(columns: list[list[Box]]) -> None:
    for _ in range(_SWEEPS):
        for column in columns:
            _level({box: fmean(each.y for each in box.left or [box]) for box in column})
        for column in reversed(columns):
            _level({box: fmean(each.y for each in box.left + box.right) for box in column})
    # An edge that is off by a pixel or two looks like a flaw, so the last column follows the rest.
    for column in columns[-1:]:
        _level({box: fmean(each.y for each in box.left or [box]) for box in column})


def _level(wanted: dict[Box, float]) -> None:
    """Stack a column's boxes as near to the heights that they want as they fit."""
    boxes = sorted(wanted, key=wanted.__getitem__)
    gaps = ((above.height + below.height) / 2 + _ROW_GAP for above, below in pairwise(boxes))
    offsets = dict(zip(boxes, accumulate(gaps, initial=0.0), strict=True))

    def start(run: list[Box]) -> float:
        return fmean(wanted[box] - offsets[box] for box in run)

    runs: list[list[Box]] = []  # of boxes that touch, and so move as one
    for box in boxes:
        runs.append([box])
        while len(runs) > 1 and start(runs[-2]) > start(runs[-1]):
            runs[-2:] = [runs[-2] + runs[-1]]
    for run in runs:
        top = start(run)
        for box in run:
            box.y = round(top + offsets[box])


def _path(route: list[Box]) -> str:
    steps = [f"M{route[0].x + route[0].width} {route[0].y}"]
    for earlier, later in pairwise(route):
        start, bend = earlier.x + earlier.width, _COLUMN_GAP // 2
        curve = f"{start + bend} {earlier.y} {later.x - bend} {later.y} {later.x - 6} {later.y}"
        steps.append(f"C{curve}")
        steps.append(f"H{later.x if later.height else later.x + later.width}")
    return "".join(steps)
