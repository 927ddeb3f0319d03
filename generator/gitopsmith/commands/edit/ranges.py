"""Edits of keys that a range of `byChartVersion` sets. It outranks its own layer's `values`."""

from dataclasses import replace

from gitopsmith.base.groups import grouped
from gitopsmith.commands.edit.regions import Region
from gitopsmith.commands.edit.value_edit import ValueEdit, value_at
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.resolve.layers import BY_VERSION
from gitopsmith.spec.references import KeyPath


def split_range(path: KeyPath) -> tuple[str, KeyPath]:
    """The range, or "", and the rest of a key like `byChartVersion[">=41"].values.log`."""
    if path[0] == BY_VERSION and path[2:3] == ("values",):
        return path[1], KeyPath(path[2:])
    return "", path


def into_ranges(edit: ValueEdit, estate: Estate) -> list[ValueEdit]:
    """The edit, and one for each range of its layer from which a deployment has the key now.

    A key that only ranges set is not written beside them: the chart's other versions may refuse it.
    """
    if edit.version_range or edit.path[0] != "values" or not edit.ranges(estate.spec):
        return [edit]
    by_range = grouped(
        (edit.range_above(deployment) if value_at(deployment, edit.path) else "", deployment)
        for deployment in edit.deployments(estate)
    )
    outside = by_range.pop("", [])
    if not by_range:
        return [edit]
    edits = [replace(edit, version_range=version_range) for version_range in by_range]
    if having := [deployment for deployment in outside if value_at(deployment, edit.path)]:
        edits.insert(0, replace(edit, regions=list(dict.fromkeys(map(Region.of, having)))))
    return edits


def ranges_in_force(deployment: Deployment) -> set[str]:
    """Where each range is written that holds the deployment's version of the chart."""
    written = {ranged for layer in deployment.layers for _, ranged in layer.ranges}
    return {ranged.layer.origin for ranged in written.intersection(deployment.layers)}


def has_ranges(deployment: Deployment) -> bool:
    return any(layer.ranges for layer in deployment.layers)
