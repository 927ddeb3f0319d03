"""Move what a bundle's clusters share to the top of fleet.yaml, as far as Fleet's merging allows.

A row is one cluster's options, with dotted keys such as `helm.version`.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from gitopsmith.base.trees import Json, Map
from gitopsmith.engines.fleet.behaviour import (
    APPENDED,
    CHART_OPTIONS,
    ONLY_ADDED,
    REPLACED,
    SECTIONS,
)
from gitopsmith.engines.fleet.write.bundles import Bundle
from gitopsmith.problems.problem import Problems
from gitopsmith.spec.mistakes import Mistakes

Row = Map

_SET_ALIKE = "set it alike for all of the service's clusters"


def flattened(options: Mapping[str, object]) -> Row:
    row: Row = {}
    for key, value in options.items():
        if key in SECTIONS and isinstance(value, dict):
            row |= {f"{key}.{inner}": item for inner, item in value.items()}
        else:
            row[key] = value
    return row


def nested(row: Row) -> Map:
    options: Map = {}
    for key, value in row.items():
        section, _, inner = key.partition(".")
        if inner and section in SECTIONS:
            options.setdefault(section, {})[inner] = value
        else:
            options[key] = value
    return options


def factor(
    rows: list[Row], bundle: Bundle, problems: Problems, mistakes: Mistakes
) -> tuple[Row, list[Row]]:
    """The top-level options, and what is left for each cluster."""
    top: Row = {}
    own: list[Row] = [{} for _ in rows]
    chart = _usual_chart(rows)
    for key in dict.fromkeys(chain.from_iterable(rows)):
        column = [row.get(key) for row in rows]
        if key in APPENDED or key == "helm.valuesFiles":
            apart = key == "helm.valuesFiles" and not can_share_files(rows)
            top[key], *rests = _split_lists(column, apart)
            _hand_out(own, key, rests)
        elif key in REPLACED:
            top[key] = chart.get(key) if key in CHART_OPTIONS else _most_common(column)
            _hand_out(own, key, column, unless=top[key])
        elif column.count(column[0]) == len(rows) and (key != "helm.values" or _values_agree(rows)):
            top[key] = column[0]
        elif key in ONLY_ADDED:
            _hand_out(own, key, column)
        elif key == "labels" and not _is_passed_through(key, bundle):
            top[key] = _shared_labels(column, bundle, problems)
        else:
            _refuse_varying(key, column, bundle, mistakes)
    return _without_unset(top), own


def _without_unset(row: Row) -> Row:
    return {key: value for key, value in row.items() if value is not None}


def can_share_files(rows: list[Row]) -> bool:
    """Whether the `valuesFiles` that all rows start with may stand at the top.

    Fleet ignores those without a chart, and lets a customization's values outrank them.
    """
    return bool(_usual_chart(rows)) and _values_agree(rows)


def _hand_out(own: list[Row], key: str, column: Sequence[object], unless: object = None) -> None:
    """Give each cluster its value, but for one that it inherits."""
    for row, value in zip(own, column, strict=True):
        if value is not None and value != unless:
            row[key] = value


def _most_common(column: Sequence[object]) -> object:
    """None if a cluster lacks the option, since a customization cannot unset one."""
    if None in column:
        return None
    if column.count(column[0]) == len(column):
        return column[0]
    counts = Counter(map(repr, column))
    return max(column, key=lambda value: counts[repr(value)])


def _values_agree(rows: list[Row]) -> bool:
    """Compared as text, since to Python 1 equals true."""
    return len({repr(row.get("helm.values")) for row in rows}) == 1


def _usual_chart(rows: list[Row]) -> Row:
    """A customization inherits each part of the top-level chart, and Fleet downloads that too."""
    charts = Counter(tuple(map(row.get, CHART_OPTIONS)) for row in rows)
    if len({tuple(part is None for part in chart) for chart in charts}) > 1:
        return {}
    usual = charts.most_common(1)[0][0]
    return {key: part for key, part in zip(CHART_OPTIONS, usual, strict=True) if part}


def _split_lists(lists: list[list[Json] | None], apart: bool) -> list[list[Json] | None]:
    """The start that all of them have, then the rest of each. None stands for an empty one."""
    start = [] if apart else lists[0] or []
    for items in lists:
        while start != (items or [])[: len(start)]:
            start = start[:-1]
    return [start or None, *((items or [])[len(start) :] or None for items in lists)]


def _shared_labels(column: list[Any], bundle: Bundle, problems: Problems) -> Map | None:
    """The bundle labels that all clusters have. They change no object, so the rest only warn."""
    pairs = [set((labels or {}).items()) for labels in column]
    shared = dict(sorted(set.intersection(*pairs))) or None
    message = "Fleet gives all clusters the same bundle labels: those that differ are not set"
    for install, labels in zip(bundle.installs, column, strict=True):
        if labels is not None and labels != shared:
            place = install.deployment.settings.value.at("labels").place
            problems.warn(message, place, _SET_ALIKE, **install.deployment.on)
    return shared


def _refuse_varying(key: str, column: list[Any], bundle: Bundle, mistakes: Mistakes) -> None:
    """Refuse an option that differs by cluster, though Fleet has it only for the whole bundle."""
    keys = ["fleet", *key.split(".")]
    message = f"Fleet cannot vary {key} by cluster"
    help = _SET_ALIKE
    if key == "paused":
        keys = keys if _is_passed_through(key, bundle) else ["sync", "auto"]
        message = "Fleet pauses a bundle on all clusters or none, so it would apply changes here"
        help += (
            ", and hold one back with spec.paused on its Fleet Cluster; or give the paused "
            "clusters their own bundles with `names`, which reinstalls the service there"
        )
    elif key == "namespaceLabels":
        keys = keys if _is_passed_through(key, bundle) else [key]
        message = "Fleet gives all clusters the same namespace labels, so it would not set these"
    for install, value in zip(bundle.installs, column, strict=True):
        if value is not None:
            place = install.deployment.settings.value.at(*keys).place
            mistakes.refuse("varying-option", message, place, help, **install.deployment.on)


def _is_passed_through(key: str, bundle: Bundle) -> bool:
    return any(key in each.deployment.settings.engine_options for each in bundle.installs)
