"""Values that are lost on the way to the chart, or that `valuesFrom` cannot find in time."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from gitopsmith.base.yaml.nodes import is_set, list_at, map_at, place_of, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.lint.reach import BundleReach, objects_of
from gitopsmith.engines.fleet.scan.deployments import BundleDeployment
from gitopsmith.engines.fleet.scan.folders import names_chart
from gitopsmith.engines.fleet.scan.model import BundleFolder, ValuesSource
from gitopsmith.engines.scanning.checks import retyped_scalars
from gitopsmith.kube.object import WrittenObject
from gitopsmith.problems.problem import suggest
from gitopsmith.problems.rule import Finding, Rule

_KINDS = {"configMapKeyRef": "ConfigMap", "secretKeyRef": "Secret"}
_CONTENT_HASH = re.compile(r"[-._][0-9a-f]{8,}(\.ya?ml)?$")


def check(reach: BundleReach) -> Iterator[Finding]:
    for folder, deployments in reach.by_folder.items():
        yield from _unread_files(folder, deployments)
        for layers in (folder.layers, *(custom.layers for custom in folder.customizations)):
            yield from _overridden(layers)
            for layer in layers:
                yield from retyped_scalars(layer.values)
        yield from _without_chart(folder, deployments)
        for deployment in deployments:
            yield from _dropped_defaults(deployment)


IGNORED_VALUES = Rule("ignored-values", "warning", "Values or a values file never reach a chart.")


def _unread_files(folder: BundleFolder, variants: list[BundleDeployment]) -> Iterator[Finding]:
    entries = list_at(folder.options, "helm.valuesFiles")
    if entries and not names_chart(folder.options):
        message = "Fleet ignores top-level valuesFiles unless helm.chart is set"
        help = "add `chart: .` for a chart beside fleet.yaml, or else name the chart"
        yield IGNORED_VALUES.at(entries[0].place, message, help)
    path = folder.files.get("values.yaml")
    charts = [variant.chart for variant in variants]
    if path and charts and all(chart and chart.path != folder.path for chart in charts):
        documents = variants[0].reader.parse(path).documents
        if documents and not any(path in variant.paths for variant in variants):
            message = "no valuesFiles lists this file, so the chart does not get these values"
            help = "list it under helm.valuesFiles"
            yield IGNORED_VALUES.at(documents[0].place, message, help)


def _without_chart(folder: BundleFolder, variants: list[BundleDeployment]) -> Iterator[Finding]:
    runs_helm = any(variant.chart or variant.paths_of("template") for variant in variants)
    if not variants or runs_helm or any(is_set(block, "helm.chart") for block in folder.blocks):
        return
    for block in folder.blocks:
        if is_set(block, "helm.values"):
            message = "this bundle has no chart, so nothing reads these values"
            help = "add a Chart.yaml, and move the manifests to templates/"
            yield IGNORED_VALUES.at(place_of(block, "helm.values"), message, help)


OVERRIDDEN_VALUE = Rule("overridden-value", "warning", "An inline value loses to a values file.")


def _overridden(layers: tuple[ValuesSource, ...]) -> Iterator[Finding]:
    def losers(inline: Node, files: list[Node], path: str) -> Iterator[Finding]:
        for key, node in inline.data.items():
            rivals = [file.data[key] for file in files if key in file.data]
            if rivals and all(isinstance(side.data, dict) for side in (node, *rivals)):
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
    folder = deployment.folder
    if not deployment.chart or not deployment.chart.path:
        return
    name = posixpath.relpath(f"{deployment.chart.path}/values.yaml", folder.path)
    is_read = any(layer.file == folder.locate(name) for layer in deployment.layers)
    if name not in folder.ignored or is_read:
        return
    for entry in folder.listed("helm.valuesFiles"):
        if name in (entry.data, posixpath.basename(entry.data)):
            message = f"this entry drops the chart's {name} from the bundle, and so its defaults"
            help = "give the listed file another name, or list the chart's own at the top level"
            yield DROPPED_FILE.at(entry.place, message, help)


class _Reference(NamedTuple):
    """An entry of a deployment's `valuesFrom`, with Fleet's defaults filled in."""

    deployment: BundleDeployment
    node: Node
    kind: str
    name: str
    namespace: str
    key: str

    @property
    def is_hashed(self) -> bool:
        """Whether it names its content's hash. A new hash changes the bundle, and redeploys it."""
        return any(map(_CONTENT_HASH.search, (self.key, self.name)))


class _Made(NamedTuple):
    """An object that some bundle deploys."""

    maker: BundleDeployment
    member: WrittenObject
    namespace: str | None  # None for a template, which may put its object in any
    keys: list[str]  # of its data
    is_final: bool  # it has keys, no patch, and no annotation that may have it filled or copied


def check_values_from(reach: BundleReach) -> Iterator[Finding]:
    """Findings for a `valuesFrom` that is read too early, only once, or in the wrong place."""
    deployments = list(chain.from_iterable(reach.by_folder.values()))
    references = list(chain.from_iterable(map(_references, deployments)))
    # A hashed reference can only miss, and only raw bundles' objects are judged for that.
    has_raw = any(deployment.mode == "raw" for deployment in deployments)
    if any(has_raw or not reference.is_hashed for reference in references):
        yield from _reference_faults(references, _made_by_kind_and_name(deployments))


def _references(deployment: BundleDeployment) -> Iterator[_Reference]:
    """A deployment's references, less those that Fleet copies from the management cluster."""
    copied = {text_at(item, "name") for item in list_at(deployment.options, "downstreamResources")}
    for entry in list_at(deployment.options, "helm.valuesFrom"):
        for field, node in entry.data.items():
            name = text_at(node, "name")
            namespace = text_at(node, "namespace") or deployment.namespace
            key = text_at(node, "key") or "values.yaml"
            if name and name not in copied:
                yield _Reference(deployment, node, _KINDS[field], name, namespace, key)


def _made_by_kind_and_name(makers: list[BundleDeployment]) -> dict[tuple[str, str], list[_Made]]:
    made = defaultdict(list)
    for maker in makers:
        is_patched = maker.mode != "raw" or any(file.patches for file in maker.files)
        for member in objects_of(maker):
            namespace = (member.namespace or maker.namespace) if member.node else None
            keys = [*map_at(member.node, "data"), *map_at(member.node, "stringData")]
            is_annotated = is_set(member.node, "metadata.annotations")
            is_final = bool(keys) and not is_patched and not is_annotated
            made[member.kind, member.name].append(_Made(maker, member, namespace, keys, is_final))
    return made


def _reference_faults(
    references: list[_Reference], all_made: dict[tuple[str, str], list[_Made]]
) -> Iterator[Finding]:
    read = {(reference.kind, reference.name, reference.namespace) for reference in references}
    # An ExternalSecret, say, makes a Secret of its own name.
    indirect = {name for kind, name in all_made if kind.endswith("Secret") and kind != "Secret"}
    for reference in references:
        key = reference.kind, reference.name
        namesakes = all_made.get(key, [])
        here = [made for made in namesakes if made.namespace in (None, reference.namespace)]
        miss = None
        are_final = all(made.is_final for made in namesakes)
        if are_final and reference.name not in indirect:
            unread = [made for made in namesakes if (*key, made.namespace) not in read]
            miss = _lacking_key(reference, here) if here else _wrong_namespace(reference, unread)
        if finding := miss or _wrong_time(reference, here):
            yield finding


MISSING_VALUES_FROM = Rule(
    "missing-values-from",
    "error",
    "A `valuesFrom` misses the key or namespace of an object here.",
    """It judges only the ConfigMaps and Secrets of raw bundles. It passes over one with
    annotations, because they may ask a controller to fill or copy it.""",
)


def _lacking_key(reference: _Reference, here: list[_Made]) -> Finding | None:
    keys = sorted({key for made in here for key in made.keys})
    if reference.key in keys:
        return None
    where = f"{reference.kind} {reference.name} in {here[0].member.place.file.name}"
    message = f"{where} has no key {reference.key}, so this bundle never installs"
    help = suggest(reference.key, keys)
    return MISSING_VALUES_FROM.at(place_of(reference.node, "key"), message, help)


def _wrong_namespace(reference: _Reference, unread: list[_Made]) -> Finding | None:
    """The finding if another namespace has an object of that name and key, which nothing reads."""
    for made in unread:
        if reference.key in made.keys:
            what = f"{reference.kind} {reference.name}"
            where = f"{made.member.place.file.name} puts {what} in the namespace {made.namespace}"
            message = f"{where}, where this does not look, so this bundle never installs"
            place = place_of(reference.node, "namespace")
            return MISSING_VALUES_FROM.at(place, message, f"write namespace: {made.namespace}")
    return None


OWN_VALUES_FROM = Rule(
    "own-values-from", "error", "A `valuesFrom` reads an object that its own bundle creates."
)
STALE_VALUES_FROM = Rule(
    "stale-values-from",
    "warning",
    "A `valuesFrom` reads an object that this repo changes.",
    "It reports only objects that the repo itself deploys.",
)


def _wrong_time(reference: _Reference, here: list[_Made]) -> Finding | None:
    """The finding if Fleet reads an object before it exists, or not again after it changes."""
    if reference.is_hashed or not here:
        return None
    what = f"{reference.kind} {reference.name}"
    files = {made.maker.folder: made.member.place.file.name for made in here}
    if files.keys() == {reference.deployment.folder}:
        message = f"this bundle creates {what}, so its first install cannot read it"
        help = "move the object to a bundle that this one depends on"
        return OWN_VALUES_FROM.at(reference.node.place, message, help)
    message = f"a change to {what} in {min(files.values())} does not redeploy this bundle"
    help = "end the key in a hash of its content, or use valuesFiles"
    return STALE_VALUES_FROM.at(reference.node.place, message, help)
