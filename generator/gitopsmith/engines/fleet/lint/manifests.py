"""Manifests that fail, or arrive with their braces."""

import re
from collections.abc import Iterator

from gitopsmith.base.place import Place
from gitopsmith.base.yaml.nodes import line_of, place_in, scalars, text_at, with_data, with_entry
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.lint.cluster_templates import unexpanded_in
from gitopsmith.engines.fleet.lint.reach import Reach, objects_of
from gitopsmith.engines.fleet.scan import BundleDeployment
from gitopsmith.engines.fleet.scan.deployments import UsedFile
from gitopsmith.engines.fleet.scan.gitrepos import is_fleet
from gitopsmith.engines.scanning.checks import INVALID_YAML, yaml_faults
from gitopsmith.engines.scanning.manifests import text_fields
from gitopsmith.engines.scanning.reader import Parsed, RepoReader
from gitopsmith.kube.kustomization import DELETING_PATCH, KUSTOMIZATIONS
from gitopsmith.kube.object import (
    CLUSTER_SCOPED,
    MANIFEST_SUFFIXES,
    is_object,
    objects,
    with_their_crds,
)
from gitopsmith.problems.rule import Finding, Rule

_ESCAPED = re.compile(r"""\{\{-?\s*(`[^`]*`|"(\\.|[^"\\])*")\s*-?\}\}""")
_BARE_BRACES = re.compile(r"(?:[ -]*|[^#]*?:\s+)(\{\{.*)")
# Grafana's alerts have a .Values too, whose keys are single capitals.
_HELM = re.compile(
    r"(?<!\\)\{\{[^{}]*?(?<![\w)\]])"
    r'(\.Values\.(?![A-Z]\d*\b)\w|\.(Release|Chart|Capabilities)\.\w|include ")[^{}]*\}*'
)
_TO_A_CHART = "move the file to templates/, beside a Chart.yaml; quotes only hide the error"
# These hold values or templates for a later run of Helm or Fleet.
_CARRIERS = re.compile(
    "Helm.*|Application(Set)?|Bundle|ManagedChart|(Cluster)?Profile|Release|.*Template"
)


def check(reach: Reach) -> Iterator[Finding]:
    for deployments in reach.by_folder.values():
        for file in dict.fromkeys(file for each in deployments for file in each.files):
            yield from _used_file(reach.reader, file)
        for deployment in deployments:
            yield from _cluster_scoped(deployment)
            yield from _early_objects(deployment)
    for bundle, deployments in reach.variants.items():
        if not bundle.folder.config and bundle.gitrepo.workspace != "fleet-local":
            yield from (finding for each in deployments for finding in _strays(each))


def _used_file(reader: RepoReader, file: UsedFile) -> Iterator[Finding]:
    if file.role not in ("manifest", "kustomize") or not file.name.endswith(MANIFEST_SUFFIXES):
        return
    parsed = reader.parse(file.path)
    is_data = parsed.documents and not any(each.get("kind") for each in parsed.documents)
    if file.role == "kustomize" and is_data and not file.name.endswith(KUSTOMIZATIONS):
        return  # such as what a generator puts in a ConfigMap
    yield from _file(parsed, is_raw=file.role == "manifest")
    for patch in file.patches:
        yield from _file(reader.parse(patch), is_raw=False)


def _file(parsed: Parsed, *, is_raw: bool) -> Iterator[Finding]:
    if parsed.failure:
        yield from _unreadable(parsed, is_raw=is_raw)
        return
    if is_raw and not all(document.get("kind") for document in parsed.documents):
        yield from _not_maps(parsed)
        return  # Fleet skips the file
    yield from yaml_faults(parsed)
    yield from text_fields(x if is_raw else _as_built(x) for x in objects(parsed.documents))
    for document in parsed.documents:
        is_kustomization = text_at(document, "apiVersion").startswith("kustomize.config.k8s.io/")
        if is_raw and is_kustomization:
            message = "the bundle is raw, so this is sent to the cluster as an object, and fails"
            help = "name it kustomization.yaml, and set kustomize.dir to its folder"
            yield STRAY_MANIFEST.at(document.place, message, help)
        elif is_raw and not is_object(document):
            continue  # Fleet skips the document
        elif not is_kustomization and not _CARRIERS.fullmatch(text_at(document, "kind")):
            yield from _braces(document)


def _not_maps(parsed: Parsed) -> Iterator[Finding]:
    for document in parsed.documents:
        if not isinstance(document.data, dict):
            message = "a raw bundle fails on a document that is not a map"
            yield INVALID_YAML.at(document.place, message, "list the file in .fleetignore")


def _as_built(document: Node) -> Node:
    """Kustomize turns an object's own annotations into text."""
    return with_entry(document, "metadata.annotations", with_data(document, {}, {}))


TEMPLATE_IN_MANIFEST = Rule(
    "template-in-manifest", "error", "A raw or kustomize manifest holds Helm's `{{ }}`."
)


def _unreadable(parsed: Parsed, *, is_raw: bool) -> Iterator[Finding]:
    is_manifest = is_raw or re.search("^(kind|resources):", parsed.file.text, re.MULTILINE)
    if parsed.is_beyond_us or not is_manifest:  # a kustomize generator may carry any text
        return
    failed_at = parsed.failure.place.line if parsed.failure and parsed.failure.place else 0
    for number in range(max(1, failed_at - 1), failed_at + 2):
        if found := _BARE_BRACES.match(line_of(Place(parsed.file, number))):
            message = "Helm does not run on this file, and as YAML these braces fail the bundle"
            place = Place(parsed.file, number, found.start(1) + 1, len(found[1]))
            yield TEMPLATE_IN_MANIFEST.at(place, message, _TO_A_CHART)
            return
    yield from yaml_faults(parsed)


def _braces(document: Node) -> Iterator[Finding]:
    for key, node in scalars(document):
        if "{" not in node.text or re.fullmatch(r"(?i).*values.*\.ya?ml|values|.*\.tpl", key):
            continue
        if found := _HELM.search(_ESCAPED.sub("", node.text)):
            message = f"Helm does not run on this file, so the cluster gets {found[0]} as text"
            yield TEMPLATE_IN_MANIFEST.at(place_in(node, found[0]), message, _TO_A_CHART)
        yield from unexpanded_in(node, "manifests")


CLUSTER_SCOPED_OBJECT = Rule(
    "cluster-scoped-object",
    "error",
    "A bundle forces a namespace on a cluster-scoped object.",
    "It knows the kinds of Kubernetes itself, and a few common custom kinds.",
)


def _cluster_scoped(deployment: BundleDeployment) -> Iterator[Finding]:
    forced = deployment.options.get("namespace")
    if not forced or not forced.data:
        return
    for each in objects_of(deployment):
        if each.is_certain and CLUSTER_SCOPED.fullmatch(each.kind):
            where = f"{each.place.file.name}:{each.place.line}"
            message = f"a forced namespace fails the bundle on the {each.kind} at {where}"
            help = "use defaultNamespace in fleet.yaml instead"
            yield CLUSTER_SCOPED_OBJECT.at(forced.place, message, help)
            return


CRD_IN_SAME_BUNDLE = Rule(
    "crd-in-same-bundle",
    "error",
    "A bundle holds a CRD and an object of its kind.",
    """It accepts a CRD in a chart's `crds/`, which Helm installs first. It does report a
    bundle that got its CRD in an earlier commit. Such a bundle works on its present
    clusters, but on no new one.""",
)


def _early_objects(deployment: BundleDeployment) -> Iterator[Finding]:
    """Helm looks up every kind in a release before it installs any of it, a CRD included."""
    built = (each.path for each in deployment.files if each.role == "kustomize")
    if any(DELETING_PATCH.search(deployment.reader.content(path)) for path in built):
        return
    held = list(objects_of(deployment))
    for each, crd in with_their_crds(held, held):
        where = f"{crd.place.file.name}:{crd.place.line}"
        crd_of = f"the CRD of this {each.kind}"
        message = f"{crd_of} is in the same bundle ({where}), so neither installs"
        help = "move the CRD to a bundle that this one depends on"
        yield CRD_IN_SAME_BUNDLE.at(each.place, message, help)


STRAY_MANIFEST = Rule(
    "stray-manifest", "error", "A GitRepo, Cluster or kustomization is deployed by accident."
)


def _strays(deployment: BundleDeployment) -> Iterator[Finding]:
    """Fleet's own objects, in a folder that is a bundle only because a path covers it."""
    for each in objects_of(deployment):
        if each.node and is_fleet(each.node, "GitRepo", "Cluster", "ClusterGroup"):
            message = f"a GitRepo's path covers this {each.kind}, so downstream clusters get it"
            help = "point spec.paths at the bundles alone"
            yield STRAY_MANIFEST.at(each.place, message, help)
