"""Values that are lost on the way to the chart."""

import posixpath
from collections.abc import Iterator

from gitopsmith.base.yaml.nodes import is_set, list_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.lint.reach import Reach
from gitopsmith.engines.fleet.scan import BundleDeployment
from gitopsmith.engines.fleet.scan.folders import reads_values_files
from gitopsmith.engines.fleet.scan.model import BundleFolder, ValuesSource
from gitopsmith.engines.scanning.checks import retyped_scalars
from gitopsmith.engines.scanning.reader import RepoReader
from gitopsmith.problems.rule import Finding, Rule


def check(reach: Reach) -> Iterator[Finding]:
    for folder, deployments in reach.by_folder.items():
        yield from _unread_files(reach.reader, folder, deployments)
        for layers in (folder.layers, *(each.layers for each in folder.customizations)):
            yield from _overridden(layers)
            for layer in layers:
                yield from retyped_scalars(layer.values)
        yield from _without_chart(folder, deployments)
        for deployment in deployments:
            yield from _dropped_defaults(deployment)


IGNORED_VALUES = Rule("ignored-values", "warning", "Values or a values file never reach a chart.")


def _unread_files(
    reader: RepoReader, folder: BundleFolder, deployments: list[BundleDeployment]
) -> Iterator[Finding]:
    entries = list_at(folder.options, "helm.valuesFiles")
    if entries and not reads_values_files(folder.options):
        message = "Fleet ignores top-level valuesFiles unless helm.chart is set"
        help = "add `chart: .` for a chart beside fleet.yaml, or else name the chart"
        yield IGNORED_VALUES.at(entries[0].place, message, help)
    path = folder.files.get("values.yaml")
    charts = [each.chart for each in deployments]
    if path and charts and all(chart and chart.path != folder.path for chart in charts):
        parsed = reader.parse(path)
        if parsed.documents and not any(path in each.paths for each in deployments):
            message = "no valuesFiles lists this file, so the chart does not get these values"
            help = "list it under helm.valuesFiles"
            yield IGNORED_VALUES.at(parsed.documents[0].place, message, help)


def _without_chart(folder: BundleFolder, deployments: list[BundleDeployment]) -> Iterator[Finding]:
    templated = any(d.chart or any(x.role == "template" for x in d.files) for d in deployments)
    if templated or any(is_set(block, "helm.chart") for block in folder.blocks):
        return
    for block in folder.blocks if deployments else []:
        if (helm := block.get("helm")) and is_set(helm, "values"):
            message = "this bundle has no chart, so nothing reads these values"
            help = "add a Chart.yaml, and move the manifests to templates/"
            yield IGNORED_VALUES.at(helm.keys["values"].place, message, help)


OVERRIDDEN_VALUE = Rule("overridden-value", "warning", "An inline value loses to a values file.")


def _overridden(layers: tuple[ValuesSource, ...]) -> Iterator[Finding]:
    def losers(inline: Node, files: list[Node], path: str) -> Iterator[Finding]:
        for key, node in inline.data.items():
            rivals = [each.data[key] for each in files if key in each.data]
            if rivals and all(isinstance(each.data, dict) for each in (node, *rivals)):
                yield from losers(node, rivals, f"{path}{key}.")
            elif rivals and rivals[-1].plain() != node.plain():
                winner = f"{rivals[-1].file.name}:{rivals[-1].line}"
                message = f"{path}{key} loses to {winner}: valuesFiles beat inline values"
                yield OVERRIDDEN_VALUE.at(inline.keys[key].place, message, "keep one of them")

    if layers and layers[0].file is None:
        yield from losers(layers[0].values, [layer.values for layer in layers[1:]], "")


DROPPED_FILE = Rule(
    "dropped-file", "error", "A chart loses its values.yaml to a values file of the same name."
)


def _dropped_defaults(deployment: BundleDeployment) -> Iterator[Finding]:
    folder, chart = deployment.folder, deployment.chart
    if not chart or not chart.path:
        return
    name = posixpath.relpath(f"{chart.path}/values.yaml", folder.path)
    if name not in folder.ignored or folder.locate(name) in (x.file for x in deployment.layers):
        return
    for entry in (x for block in folder.blocks for x in list_at(block, "helm.valuesFiles")):
        if name in (entry.data, posixpath.basename(entry.data)):
            message = f"this entry drops the chart's {name} from the bundle, and so its defaults"
            help = "give the listed file another name, or list the chart's own at the top level"
            yield DROPPED_FILE.at(entry.place, message, help)
