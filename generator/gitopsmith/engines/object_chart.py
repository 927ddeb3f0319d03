"""Plain objects as one chart for all clusters, with a value wherever the clusters differ.

The chart's files reach every cluster. So an object that is not for all of them travels whole in
the values of those that get it. And Fleet upgrades them all when a file changes, so a shared value
is a value of the chart even before a cluster overrides it.
"""

import posixpath
import re
from collections.abc import Callable

from gitopsmith.base.resources import TEMPLATES
from gitopsmith.base.yaml.write import Verbatim, dump, flow
from gitopsmith.engines.gotext import escape_braces
from gitopsmith.problems.problem import error
from gitopsmith.resolve.files import Manifest
from gitopsmith.resolve.template import UNFIT_FOR_JSON
from gitopsmith.resolve.value import LIVE, Value

FLEET_LABEL_PREFIX = "global.fleet.clusterLabels."  # Fleet replaces a value that starts so
_SMALL = 1024  # larger texts stay in the chart, where they do not count towards a ConfigMap


def chart_metadata(name: str) -> str:
    # The version never changes: both engines notice the content.
    return dump({"apiVersion": "v2", "name": name, "version": "1.0.0"})


def object_chart(
    name: str, clusters: list[tuple[Manifest, ...]]
) -> tuple[dict[str, str], list[Value]]:
    """The chart's files, and the values for each cluster."""
    distinct = list(dict.fromkeys(clusters))
    chart = _Chart(len(distinct))
    slots: dict[str, dict[int, Value]] = {}
    for index, objects in enumerate(distinct):
        for slot, body in objects:
            slots.setdefault(slot, {})[index] = body
    for slot, bodies in slots.items():
        chart.add(slot, bodies)
    values = {}
    for objects, varying, whole in zip(distinct, chart.varying, chart.whole, strict=True):
        first = objects[0].body
        layer = first.layer.varying_by(0)
        travelling = {"objects": Value(whole, first.node, layer)} if whole else {}
        values[objects] = Value(varying | travelling, first.node, layer)
    files = {"Chart.yaml": chart_metadata(name)}
    files |= {f"templates/{file}.yaml": "---\n".join(docs) for file, docs in chart.files.items()}
    if any(chart.whole):
        files["templates/per_cluster.yaml"] = (TEMPLATES / "generated/objects.yaml").read_text()
    return files, [values[objects] for objects in clusters]


class _Chart:
    def __init__(self, clusters: int) -> None:
        self.files: dict[str, list[str]] = {}
        self.varying: list[dict[str, Value]] = [{} for _ in range(clusters)]
        self.whole: list[dict[str, Value]] = [{} for _ in range(clusters)]
        self._names = {"global", "objects"}
        self._counts: dict[str, int] = {}

    def add(self, slot: str, bodies: dict[int, Value]) -> None:
        """Add one object: as a template if all clusters have it alike, or else whole in values."""
        stem = posixpath.splitext(posixpath.basename(slot.rpartition("#")[0]))[0]
        file = re.sub("[^a-z0-9]+", "-", stem.lower()).strip("-")[:100] or "objects"
        column = list(bodies.values())
        keys = column[0].data.keys()
        is_shared = all(not body.layer.varies_by and body.data.keys() == keys for body in column)
        if is_shared and len(column) == len(self.varying):
            template = self._template(column, [column[0].data["kind"].data])
            if file == "fleet":  # a fleet.yaml would start a bundle
                file = "fleet-objects"
            self.files.setdefault(file, []).append(dump(template, escape_braces))
            return
        name = self._unique(file)
        for index, body in bodies.items():
            self.whole[index][name] = _as_text(body, dump) if _is_fragile(body) else body

    def _template(self, column: list[Value], path: list[str]) -> object:
        """What the template has at one path, given the value that each cluster has there."""
        first = column[0]
        is_alike = all(not value.varies_by and first.same(value) for value in column)
        if is_alike and not _may_come_to_differ(first):
            return first.plain()
        if not all(_has_same_shape(value.data, first.data) for value in column):
            return self._as_value(column, path)
        rows = [value.data for value in column]
        if type(first.data) is list:
            return [self._template(list(items), path) for items in zip(*rows, strict=True)]
        return {key: self._template([row[key] for row in rows], [*path, key]) for key in first.data}

    def _as_value(self, column: list[Value], path: list[str]) -> Verbatim:
        """Give each cluster its own in a new value of the chart. Returns the action for that."""
        name = self._unique(_camel_case(f"{path[0]} {path[-1]}"))
        fragile = any(map(_is_fragile, column))
        for varying, value in zip(self.varying, column, strict=True):
            varying[name] = _as_text(value, flow) if fragile else value
        return Verbatim(f"{{{{ .Values.{name}{'' if fragile else ' | toJson'} }}}}")

    def _unique(self, wanted: str) -> str:
        name = wanted
        while name in self._names:
            self._counts[wanted] = self._counts.get(wanted, 1) + 1
            name = f"{wanted}{self._counts[wanted]}"
        self._names.add(name)
        return name


def _has_same_shape(data: object, other: object) -> bool:
    """Whether both are lists of one length, or maps with the same keys, and are not empty."""
    if type(data) is list and type(other) is list:
        return len(data) == len(other) > 0
    if type(data) is dict and type(other) is dict:
        return bool(data) and data.keys() == other.keys()
    return False


def _may_come_to_differ(value: Value) -> bool:
    """Whether a value holds a small shared value, which a cluster may override one day."""
    if any(source.layer.kind == "shared" and not source.layer.name for source in value.sources):
        return value.size < _SMALL
    children = value.data.values() if type(value.data) is dict else value.data
    return type(value.data) in (dict, list) and any(map(_may_come_to_differ, children))


def _camel_case(text: str) -> str:
    """`HTTPRoute hostnames` gives `httpRouteHostnames`."""
    first, *rest = re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z][a-z0-9]*", text) or ["value"]
    return "".join([first.lower(), *map(str.capitalize, rest)])[:60]


def _is_fragile(value: Value, in_map: bool = False) -> bool:
    """Whether Helm's values or its toJson would change it: a null in a map, or odd characters."""
    data = value.data
    if isinstance(data, dict):
        return any(UNFIT_FOR_JSON.search(key) or _is_fragile(data[key], True) for key in data)
    if isinstance(data, list):
        return any(map(_is_fragile, data))
    if isinstance(data, str):
        return data.startswith(FLEET_LABEL_PREFIX) or bool(UNFIT_FOR_JSON.search(data))
    return data is None and in_map


def _as_text(value: Value, write: Callable[[object], str]) -> Value:
    if value.varies_by & LIVE:
        message = "a live value cannot share this object with a null or a control character"
        raise error(message, value.place, "remove the null, or move the live value")
    return Value(write(value.plain()), value.node, value.layer, "", (value,))
