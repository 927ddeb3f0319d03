"""The dependency graph, laid out from left to right in the order of deploying."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from graphlib import CycleError
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from gitopsmith.resolve.estate import Estate
from gitopsmith.views.order import waves

_BOX_HEIGHT, _ROW_GAP, _COLUMN_GAP, _MARGIN = 28, 10, 72, 8
_LETTER, _PADDING = 7.3, 28  # for a 12px monospaced font


@dataclass(eq=False)
class Box:
    """A service; or, with no height, the gap through which its edges pass a column."""

    service: str
    height: int
    after: list[Box] = field(default_factory=list)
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
    deployments = [each for services in estate.clusters.values() for each in services.values()]
    reach = Counter(each.service.name for each in deployments)
    pairs = Counter((need, each.service.name) for each in deployments for need in each.depends_on)
    linked = {name for pair in pairs for name in pair}
    needs: dict[str, list[str]] = {name: [] for name in estate.spec.services if name in linked}
    for need, service in pairs:
        needs[service].append(need)
    order = _waves(needs)
    wave_of = {name: index for index, wave in enumerate(order) for name in wave}
    columns = [{name: Box(name, _BOX_HEIGHT) for name in wave} for wave in order]

    routes = {}
    for need, service in pairs:
        start, end = wave_of[need], wave_of[service]
        gaps = (column.setdefault(need, Box(need, 0)) for column in columns[start + 1 : end])
        routes[need, service] = route = [columns[start][need], *gaps, columns[end][service]]
        for earlier, later in pairwise(route) if start < end else ():
            later.after.append(earlier)
    width, height = _place([list(column.values()) for column in columns])
    edges = [
        Edge(need, service, _path(route), pairs[need, service] == reach[service])
        for (need, service), route in routes.items()
    ]
    boxes = [columns[wave_of[name]][name] for name in wave_of]
    alone = [name for name in estate.spec.services if name not in linked]
    return Graph(width, height, boxes, edges, alone)


def _waves(needs: dict[str, list[str]]) -> list[list[str]]:
    """No cluster has a cycle, but two may order the same services in opposite ways."""
    while True:
        try:
            return waves(needs)
        except CycleError as cycle:
            need, service = cycle.args[1][:2]
            needs[service].remove(need)


def _place(columns: list[list[Box]]) -> tuple[int, int]:
    """Each box goes level with what it waits for, as nearly as its neighbours allow."""
    x = _MARGIN
    for column in columns:
        wanted = {box: fmean(each.y for each in box.after or [box]) for box in column}
        width = round(max(len(box.service) for box in column if box.height) * _LETTER) + _PADDING
        bottom = min(wanted.values()) - _BOX_HEIGHT - _ROW_GAP
        for box in sorted(column, key=wanted.__getitem__):
            box.x, box.width = x, width
            box.y = round(max(wanted[box], bottom + _ROW_GAP + box.height / 2))
            bottom = box.y + box.height / 2
        drift = round(fmean(box.y - wanted[box] for box in column))
        for box in column:
            box.y -= drift
        x += width + _COLUMN_GAP
    boxes = [box for column in columns for box in column]
    top = min((box.y for box in boxes), default=0) - _BOX_HEIGHT // 2 - _MARGIN
    for box in boxes:
        box.y -= top
    lowest = max((box.y for box in boxes), default=0)
    return x - _COLUMN_GAP + _MARGIN, lowest + _BOX_HEIGHT // 2 + _MARGIN


def _path(route: list[Box]) -> str:
    steps = [f"M{route[0].x + route[0].width} {route[0].y}"]
    for earlier, later in pairwise(route):
        start, bend = earlier.x + earlier.width, _COLUMN_GAP // 2
        steps.append(
            f"C{start + bend} {earlier.y} {later.x - bend} {later.y} {later.x - 6} {later.y}"
        )
        steps.append(f"H{later.x if later.height else later.x + later.width}")
    return "".join(steps)
