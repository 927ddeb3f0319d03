"""Manifests that fail, arrive with their braces, or are never deployed."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress

from gitopsmith.engines.fleet.lint import rules
from gitopsmith.engines.fleet.lint.objects import objects_of
from gitopsmith.engines.fleet.lint.reach import Reach
from gitopsmith.engines.fleet.scan import Deployment
from gitopsmith.engines.fleet.scan.folders import CONFIG_NAMES
from gitopsmith.engines.fleet.scan.gitrepos import is_fleet
from gitopsmith.engines.fleet.scan.kustomizations import files_of_build
from gitopsmith.engines.fleet.scan.model import Folder
from gitopsmith.engines.fleet.scan.raw import is_object, raw_objects
from gitopsmith.errors import Place
from gitopsmith.lint.common import KUSTOMIZATIONS, MANIFEST_SUFFIXES, Parsed, Reader, yaml_faults
from gitopsmith.lint.rules import INVALID_YAML, Finding
from gitopsmith.resolve.files import CLUSTER_SCOPED
from gitopsmith.yaml.nodes import at, place_in, scalars, text_at
from gitopsmith.yaml.read import Node

_ESCAPED = re.compile(r"""\{\{-?\s*(`[^`]*`|"(\\.|[^"\\])*")\s*-?\}\}""")
_HELM = re.compile(
    r"(?<!\\)\{\{[^{}]*?(?<![\w)\]])"
    r'(\.(Values|Release|Chart|Capabilities)\.\w|include ")[^{}]*\}*'
)
_FLEET = re.compile(r"\$\{[^{}]*\.Cluster(Name|Namespace|Labels|Annotations|Values)\b[^{}]*\}")
_TO_A_CHART = "move the file to templates/, beside a Chart.yaml; quotes only hide the error"
# These hold values or templates for a later run of Helm or Fleet.
_CARRIERS = re.compile(
    "Helm.*|Application(Set)?|Bundle|ManagedChart|(Cluster)?Profile|Release|.*Template"
)


def check(reach: Reach) -> Iterator[Finding]:
    reader = reach.reader
    for folder, deployments in reach.by_folder.items():
        for file in dict.fromkeys(file for each in deployments for file in each.files):
            if file.role in ("manifest", "kustomize") and file.name.endswith(MANIFEST_SUFFIXES):
                is_raw = file.role == "manifest"
                yield from _file(reader.parse(file.path), is_raw=is_raw)
                for patch in file.patches:
                    yield from _file(reader.parse(patch), is_raw=False)
        yield from _undeployed(reader, folder, deployments)
        for deployment in deployments:
            yield from _cluster_scoped(deployment)
            yield from _chart_defaults(deployment)
    for bundle, deployments in reach.variants.items():
        if not bundle.folder.config and bundle.gitrepo.workspace != "fleet-local":
            yield from (finding for each in deployments for finding in _strays(each))


def _file(parsed: Parsed, *, is_raw: bool) -> Iterator[Finding]:
    if parsed.failure:
        yield from _unreadable(parsed, is_raw=is_raw)
        return
    kindless = [each for each in parsed.documents if not each.get("kind")]
    for document in kindless if is_raw else []:
        if not isinstance(document.data, dict):
            message = "a raw bundle fails on a document that is not a map"
            yield INVALID_YAML.at(document.place, message, "list the file in .fleetignore")
        elif any(each.get("apiVersion") for each in parsed.documents):
            message = "this document has no kind, so Fleet skips the whole file in silence"
            yield rules.UNDEPLOYED_FILE.at(document.place, message, "give it a kind, or remove it")
    if is_raw and kindless:
        return
    yield from yaml_faults(parsed)
    for document in parsed.documents:
        is_kustomization = text_at(document, "apiVersion").startswith("kustomize.config.k8s.io/")
        if is_raw and is_kustomization:
            message = "the bundle is raw, so this is sent to the cluster as an object, and fails"
            mend = "name it kustomization.yaml, and set kustomize.dir to its folder"
            yield rules.STRAY_MANIFEST.at(document.place, message, mend)
        elif is_raw and not is_object(document):
            message = "this document has no apiVersion, so Fleet skips it in silence"
            yield rules.UNDEPLOYED_FILE.at(document.place, message, "give it an apiVersion")
        elif not is_kustomization and not _CARRIERS.fullmatch(text_at(document, "kind")):
            yield from _braces(document)


def _unreadable(parsed: Parsed, *, is_raw: bool) -> Iterator[Finding]:
    assert parsed.failure
    if not is_raw and not re.search("^(kind|resources):", parsed.file.text, re.MULTILINE):
        return  # a generator may carry any text
    with suppress(ValueError, RecursionError):
        json.loads(parsed.file.text)
        return
    if re.search("YAML tag|the limit of", parsed.failure.message):
        return  # our reader's limits are not Fleet's
    lines = [
        (number, found)
        for number, line in enumerate(parsed.file.lines, 1)
        if (found := re.match(r"(?:[ -]*|[^#]*?:\s+)(\{\{.*)", line))
    ]
    failed_at = parsed.failure.place.line if parsed.failure.place else 0
    for number, found in [each for each in lines if abs(each[0] - failed_at) <= 1][:1]:
        message = "Helm does not run on this file, and as YAML these braces fail the bundle"
        place = Place(parsed.file, number, found.start(1) + 1, len(found[1]))
        yield rules.TEMPLATE_IN_MANIFEST.at(place, message, _TO_A_CHART)
        return
    yield from yaml_faults(parsed)


def _braces(document: Node) -> Iterator[Finding]:
    for key, node in scalars(document):
        if "{" not in node.text or re.fullmatch(r"(?i).*values.*\.ya?ml|values|.*\.tpl", key):
            continue
        if found := _HELM.search(_ESCAPED.sub("", node.text)):
            message = f"Helm does not run on this file, so the cluster gets {found[0]} as text"
            yield rules.TEMPLATE_IN_MANIFEST.at(place_in(node, found[0]), message, _TO_A_CHART)
        if found := _FLEET.search(node.text):
            yield _unexpanded(node, found[0], "manifests")


def _unexpanded(node: Node, action: str, where: str) -> Finding:
    message = f"Fleet runs no templates in {where}, so {action} stays as text"
    mend = "set a value under helm.values in fleet.yaml, and use that in a chart"
    return rules.UNEXPANDED_TEMPLATE.at(place_in(node, action), message, mend)


def _chart_defaults(deployment: Deployment) -> Iterator[Finding]:
    def unreplaced(defaults: Node, given: Node | None) -> Iterator[Finding]:
        if isinstance(defaults.data, dict) and (not given or isinstance(given.data, dict)):
            for key, child in defaults.data.items():
                yield from unreplaced(child, given and given.data.get(key))
        elif not given:
            for _, node in scalars(defaults):
                if found := _FLEET.search(node.text):
                    yield _unexpanded(node, found[0], "a chart's own values.yaml")

    if deployment.chart and deployment.chart.path:
        path = posixpath.normpath(f"{deployment.chart.path}/values.yaml")
        if b"${" in deployment.reader.content(path):
            for defaults in deployment.reader.parse(path).documents[:1]:
                yield from unreplaced(defaults, deployment.values)


def _cluster_scoped(deployment: Deployment) -> Iterator[Finding]:
    forced = at(deployment.options, "namespace")
    found = objects_of(deployment) if forced and forced.data else ()
    for each in found:
        if forced and each.certain and CLUSTER_SCOPED.fullmatch(each.kind):
            where = f"{each.place.file.name}:{each.place.line}"
            message = f"a forced namespace fails the bundle on the {each.kind} at {where}"
            mend = "use defaultNamespace in fleet.yaml instead"
            yield rules.CLUSTER_SCOPED_OBJECT.at(forced.place, message, mend)
            return


def _strays(deployment: Deployment) -> Iterator[Finding]:
    """Fleet's own objects, in a folder that is a bundle only because a path covers it."""
    for each in objects_of(deployment):
        if each.node and is_fleet(each.node, "GitRepo", "Cluster", "ClusterGroup"):
            message = f"a GitRepo's path covers this {each.kind}, so downstream clusters get it"
            mend = "point spec.paths at the bundles alone"
            yield rules.STRAY_MANIFEST.at(each.place, message, mend)


def _undeployed(reader: Reader, folder: Folder, deployments: list[Deployment]) -> Iterator[Finding]:
    if not deployments:
        return
    used = {path for each in deployments for x in each.files for path in (x.path, *x.patches)}
    used |= {path for each in deployments for _, path, _ in each.overlay_files()}
    owned = []  # folders that belong to another bundle or a chart
    for name, path in folder.files.items():
        parent, base = posixpath.split(name)
        if base in KUSTOMIZATIONS:
            used |= {folder.files[each] for each in files_of_build(reader, folder, name)[0]}
        elif parent and base in (*CONFIG_NAMES, "Chart.yaml"):
            owned.append(f"{parent}/")
            if base == "Chart.yaml" and _is_orphan_chart(folder, deployments, parent):
                message = "no bundle deploys this chart: a raw bundle leaves its folder out"
                mend = "put a fleet.yaml in its folder, or name it in helm.chart"
                yield rules.UNDEPLOYED_FILE.at(Place(reader.parse(path).file), message, mend)
    if all(each.mode == "raw" for each in deployments):
        used |= {path for name, path in folder.files.items() if not name.startswith("overlays/")}
    used -= set(_loose_in_chart(reader, folder, deployments))

    reported = set()
    for name, path in folder.files.items():
        if path in used or name.startswith(tuple(owned)) or not name.endswith(MANIFEST_SUFFIXES):
            continue
        overlay = re.match("overlays/[^/]+/", name) if deployments[0].mode == "raw" else None
        group = overlay[0] if overlay else name
        documents = reader.parse(path).documents if overlay else raw_objects(reader.parse(path))
        if documents and group not in reported:
            reported.add(group)
            why, mend = _why_undeployed(deployments[0])
            yield rules.UNDEPLOYED_FILE.at(
                documents[0].place, f"no cluster gets {group}: {why}", mend
            )


def _is_orphan_chart(folder: Folder, deployments: list[Deployment], path: str) -> bool:
    steps = path.split("/")
    above = ("/".join(steps[:end]) for end in range(1, len(steps) + 1))
    markers = [f"{each}/{name}" for each in above for name in (*CONFIG_NAMES, "Chart.yaml")]
    if any(text_at(block, "helm.chart") for block in folder.blocks):
        return False
    alone = sum(marker in folder.files for marker in markers) == 1
    return alone and bool(folder.config) and all(each.mode == "raw" for each in deployments)


def _loose_in_chart(reader: Reader, folder: Folder, deployments: list[Deployment]) -> Iterator[str]:
    """Files right beside Chart.yaml, which Helm does not deploy unless a template reads them."""
    if all(each.mode == "local-chart" for each in deployments):
        paths = folder.files.values()
        roots = {each.chart.path for each in deployments if each.chart}
        if not any(b".Files" in reader.content(path) for path in paths):
            for path in paths:
                parent, base = posixpath.split(path)
                if (parent or ".") in roots and not base.startswith(("Chart.", "values")):
                    yield path


def _why_undeployed(deployment: Deployment) -> tuple[str, str]:
    if deployment.mode == "raw":
        return "no yaml.overlays names it", "name it in a customization, or remove it"
    if deployment.kustomization:
        return "no kustomization lists it", "list it under resources, or remove it"
    if deployment.mode == "local-chart":
        return "Helm deploys only the chart's templates/", "move it there"
    return "beside an external chart, Fleet ignores manifests", "move it to a bundle of its own"
