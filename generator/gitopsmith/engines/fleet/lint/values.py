"""Values that are lost on the way to the chart, and `${ }` that Fleet cannot run."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress

from gitopsmith.base.yaml.nodes import at, is_set, list_at, place_in, scalars
from gitopsmith.base.yaml.read import Node
from gitopsmith.base.yaml.scalars import loses_spelling, meaning, spell
from gitopsmith.engines.fleet.lint import rules
from gitopsmith.engines.fleet.lint.reach import Reach
from gitopsmith.engines.fleet.scan import BundleDeployment
from gitopsmith.engines.fleet.scan.folders import reads_values_files
from gitopsmith.engines.fleet.scan.model import BundleFolder, ValuesSource
from gitopsmith.engines.fleet.scan.templates import DIALECT, context, render
from gitopsmith.engines.inventory import LiveCluster
from gitopsmith.engines.scanning.checks import retyped_scalars
from gitopsmith.engines.scanning.reader import RepoReader
from gitopsmith.engines.scanning.rules import IGNORED_OPTION, RETYPED_SCALAR
from gitopsmith.kube import gotemplate
from gitopsmith.problems.problem import some, suggest
from gitopsmith.problems.rule import Finding

_ESCAPE = "if it is not meant for Fleet, write ${`${`} for ${, or set helm.disablePreProcess"
_CORRECT = "correct it; Fleet has sprig's functions, such as toJson, but none of Helm's"
_STOPS = "so Fleet stops updating this bundle on all clusters"
_WRONG_BRACES = re.compile(r"\{\{-?\s*\.Cluster(Name|Namespace|Labels|Annotations|Values)\b")
_ANY_CLUSTER = LiveCluster("fleet", "name")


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
            yield from _templates(deployment)
    yield from _templates_on_clusters(reach)


def _unread_files(
    reader: RepoReader, folder: BundleFolder, deployments: list[BundleDeployment]
) -> Iterator[Finding]:
    entries = list_at(folder.options, "helm.valuesFiles")
    if entries and not reads_values_files(folder.options):
        message = "Fleet ignores top-level valuesFiles unless helm.chart is set"
        mend = "add `chart: .` for a chart beside fleet.yaml, or else name the chart"
        yield rules.IGNORED_VALUES.at(entries[0].place, message, mend)
    path = folder.files.get("values.yaml")
    charts = [each.chart for each in deployments]
    if path and charts and all(chart and chart.path != folder.path for chart in charts):
        parsed = reader.parse(path)
        if parsed.documents and not any(path in each.paths for each in deployments):
            message = "no valuesFiles lists this file, so the chart does not get these values"
            mend = "list it under helm.valuesFiles"
            yield rules.IGNORED_VALUES.at(parsed.documents[0].place, message, mend)


def _without_chart(folder: BundleFolder, deployments: list[BundleDeployment]) -> Iterator[Finding]:
    templated = any(d.chart or any(x.role == "template" for x in d.files) for d in deployments)
    if templated or any(is_set(block, "helm.chart") for block in folder.blocks):
        return
    for block in folder.blocks if deployments else []:
        if (helm := block.get("helm")) and is_set(helm, "values"):
            message = "this bundle has no chart, so nothing reads these values"
            mend = "add a Chart.yaml, and move the manifests to templates/"
            yield rules.IGNORED_VALUES.at(helm.keys["values"].place, message, mend)


def _overridden(layers: tuple[ValuesSource, ...]) -> Iterator[Finding]:
    def losers(inline: Node, files: list[Node], path: str) -> Iterator[Finding]:
        for key, node in inline.data.items():
            rivals = [each.data[key] for each in files if key in each.data]
            if rivals and all(isinstance(each.data, dict) for each in (node, *rivals)):
                yield from losers(node, rivals, f"{path}{key}.")
            elif rivals and rivals[-1].plain() != node.plain():
                winner = f"{rivals[-1].file.name}:{rivals[-1].line}"
                message = f"{path}{key} loses to {winner}: valuesFiles beat inline values"
                yield rules.OVERRIDDEN_VALUE.at(inline.keys[key].place, message, "keep one of them")

    if layers and layers[0].file is None:
        yield from losers(layers[0].values, [layer.values for layer in layers[1:]], "")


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
            mend = "give the listed file another name, or list the chart's own at the top level"
            yield rules.DROPPED_FILE.at(entry.place, message, mend)


def _texts(node: Node | None) -> Iterator[Node]:
    """The keys and strings below a node, in the order in which Fleet writes them out."""
    if node and isinstance(node.data, dict):
        for key in sorted(node.data):
            yield node.keys[key]
            yield from _texts(node.data[key])
    elif node and isinstance(node.data, list):
        for item in node.data:
            yield from _texts(item)
    elif node and isinstance(node.data, str):
        yield node


def _run_texts(deployment: BundleDeployment) -> list[Node]:
    """The texts that Fleet runs, unless they are templates only when taken together."""
    if is_set(deployment.options, "helm.disablePreProcess"):
        return []
    texts = [node for node in _texts(deployment.values) if "${" in node.text]
    if any(_failure(node.text) for node in texts):
        texts = texts if _failure("\n".join(node.text for node in texts)) else []
    extra = scalars(at(deployment.options, "helm.templateValues"))
    return [*texts, *(node for _, node in extra if "${" in node.text)]


def _failure(text: str, cluster: LiveCluster | None = None) -> gotemplate.TemplateError | None:
    """Why the text does not parse or, given a cluster, run."""
    try:
        with suppress(gotemplate.Unsupported):
            render(text, cluster) if cluster else gotemplate.parse(text, DIALECT)
    except gotemplate.TemplateError as failure:
        return failure
    return None


def _templates(deployment: BundleDeployment) -> Iterator[Finding]:
    options = deployment.options
    if is_set(options, "helm.disablePreProcess"):
        if (discarded := at(options, "helm.templateValues")) and discarded.data:
            message = "disablePreProcess discards templateValues"
            yield IGNORED_OPTION.at(discarded.place, message, "keep one of them")
        return
    for node in _texts(deployment.values):
        if found := _WRONG_BRACES.search(node.text):
            message = "Fleet's templates are written ${ }, so the chart gets these braces as text"
            mend = f"write ${{ .Cluster{found[1]} ... }}"
            yield rules.UNEXPANDED_TEMPLATE.at(place_in(node, found[0]), message, mend)
    for node in _run_texts(deployment):
        if finding := _fails_anywhere(node):
            yield finding


def _fails_anywhere(node: Node) -> Finding | None:
    if failure := _failure(node.text):
        action = re.match(r"[^}\n]{0,60}\}?", node.text[max(failure.offset, 0) :])
        shown = action[0] if action else "${"
        message = f"{shown} fails as a template ({failure}), {_STOPS}"
        mend = _CORRECT if ".Cluster" in shown else _ESCAPE
        return rules.FAILING_TEMPLATE.at(place_in(node, shown), message, mend)
    failure = _failure(node.text, _ANY_CLUSTER)
    if failure and failure.kind == "key" and re.search(rf"[\s({{]\.{failure.name}\b", node.text):
        message = f"Fleet's templates have no .{failure.name}, {_STOPS}"
        mend = suggest(failure.name, context(_ANY_CLUSTER), ".")
        return rules.FAILING_TEMPLATE.at(place_in(node, f".{failure.name}"), message, mend)
    return None


def _templates_on_clusters(reach: Reach) -> Iterator[Finding]:
    clusters: dict[Finding, dict[str, None]] = {}
    for exported in reach.exported.values():
        texts = {each: _run_texts(each) for each in dict.fromkeys(each for _, each in exported)}
        sound = {node for nodes in texts.values() for node in nodes if not _fails_anywhere(node)}
        for cluster, deployment in exported:
            for node in texts[deployment]:
                if node in sound and (finding := _on_cluster(node, cluster)):
                    clusters.setdefault(finding, {})[cluster.name] = None
    for each, names in clusters.items():
        yield each.rule.at(each.place, f"on {some(names)}, {each.message}", each.help)


def _on_cluster(node: Node, cluster: LiveCluster) -> Finding | None:
    place = place_in(node, "${")
    if not context(cluster)["ClusterLabels"]:
        message = "the chart gets this as text: Fleet skips templates for a cluster with no labels"
        return rules.UNEXPANDED_TEMPLATE.at(place, message, "give the cluster a label")
    if failure := _failure(node.text, cluster):
        mend = 'set it on the cluster, or use get, as in get .ClusterLabels "name"'
        mend = mend if failure.kind == "key" else "correct the template"
        return rules.FAILING_TEMPLATE.at(place, f"this template fails ({failure}), {_STOPS}", mend)
    with suppress(gotemplate.Unsupported):
        is_whole = re.fullmatch(r"\$\{[^}|]*\.Cluster(Labels|Annotations)[^}|]*\}", node.text)
        if is_whole and loses_spelling(text := render(node.text, cluster), meaning(text)):
            message = f"this gives {text}, which is read as {spell(meaning(text))}, quoted or not"
            return RETYPED_SCALAR.at(place, message, "end the template with | quote")
    return None
