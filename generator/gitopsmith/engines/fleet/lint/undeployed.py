"""Manifests and charts that a bundle carries, but that no cluster gets."""

import posixpath
import re
from collections.abc import Iterator
from itertools import filterfalse

from gitopsmith.base.place import Place
from gitopsmith.base.yaml.nodes import text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.behaviour import foreign_folders, raw_objects
from gitopsmith.engines.fleet.lint.reach import Reach
from gitopsmith.engines.fleet.scan import BundleDeployment
from gitopsmith.engines.fleet.scan.deployments import files_of_build
from gitopsmith.engines.fleet.scan.model import BundleFolder
from gitopsmith.engines.scanning.reader import RepoReader
from gitopsmith.kube.kustomization import KUSTOMIZATIONS
from gitopsmith.kube.object import MANIFEST_SUFFIXES, is_object
from gitopsmith.problems.rule import Finding, Rule

UNDEPLOYED_FILE = Rule("undeployed-file", "warning", "A bundle carries a manifest but skips it.")


def check(reach: Reach) -> Iterator[Finding]:
    for folder, deployments in reach.by_folder.items():
        if deployments:
            yield from _orphan_charts(reach.reader, folder, deployments)
            yield from _manifests(reach.reader, folder, deployments)
        files = (file for deployment in deployments for file in deployment.files)
        for path in dict.fromkeys(file.path for file in files if file.role == "manifest"):
            yield from _incomplete_objects(reach.reader.documents(path))


def _incomplete_objects(documents: list[Node]) -> Iterator[Finding]:
    """The documents of a raw bundle's file that make Fleet skip them, or the whole file."""
    kindless = [document for document in documents if not document.get("kind")]
    if not kindless:
        for document in filterfalse(is_object, documents):
            message = "this document has no apiVersion, so Fleet skips it in silence"
            yield UNDEPLOYED_FILE.at(document.place, message, "give it an apiVersion")
    elif any(document.get("apiVersion") for document in documents):
        for document in kindless:
            if isinstance(document.data, dict):
                message = "this document has no kind, so Fleet skips the whole file in silence"
                yield UNDEPLOYED_FILE.at(document.place, message, "give it a kind, or remove it")


def _orphan_charts(
    reader: RepoReader, folder: BundleFolder, deployments: list[BundleDeployment]
) -> Iterator[Finding]:
    names_chart = any(text_at(block, "helm.chart") for block in folder.blocks)
    if names_chart or not folder.config or any(each.mode != "raw" for each in deployments):
        return
    owners = foreign_folders(folder.files)
    for parent, base in owners:
        if base == "Chart.yaml" and sum(parent.startswith(other) for other, _ in owners) == 1:
            message = "no bundle deploys this chart: a raw bundle leaves its folder out"
            help = "put a fleet.yaml in its folder, or name it in helm.chart"
            place = Place(reader.parse(folder.files[parent + base]).file)
            yield UNDEPLOYED_FILE.at(place, message, help)


def _manifests(
    reader: RepoReader, folder: BundleFolder, deployments: list[BundleDeployment]
) -> Iterator[Finding]:
    used = _used(reader, folder, deployments)
    owned = tuple(parent for parent, _ in foreign_folders(folder.files))
    why, help = _why_undeployed(deployments[0])
    reported = set()
    for name, path in folder.files.items():
        if path in used or name.startswith(owned) or not name.endswith(MANIFEST_SUFFIXES):
            continue
        # An overlay is reported once, and its files need not be whole objects.
        overlay = re.match("overlays/[^/]+/", name) if deployments[0].mode == "raw" else None
        what = overlay[0] if overlay else name
        documents = reader.parse(path).documents if overlay else raw_objects(reader.documents(path))
        if documents and what not in reported:
            reported.add(what)
            message = f"no cluster gets {what}: {why}"
            yield UNDEPLOYED_FILE.at(documents[0].place, message, help)


def _used(
    reader: RepoReader, folder: BundleFolder, deployments: list[BundleDeployment]
) -> set[str]:
    """The paths that some cluster gets, or that any kustomization here reads."""
    used: set[str] = set()
    for each in deployments:
        used.update(each.paths, (path for _, path, _ in each.overlay_files()))
    for name in folder.files:
        if posixpath.basename(name) in KUSTOMIZATIONS:
            used.update(folder.files[each] for each in files_of_build(reader, folder, name).used)
    if all(each.mode == "raw" for each in deployments):
        used.update(path for name, path in folder.files.items() if not name.startswith("overlays/"))
    return used - set(_loose_in_chart(reader, folder, deployments))


def _loose_in_chart(
    reader: RepoReader, folder: BundleFolder, deployments: list[BundleDeployment]
) -> Iterator[str]:
    """Files right beside Chart.yaml, which Helm does not deploy unless a template reads them."""
    if all(each.mode == "local-chart" for each in deployments):
        paths = folder.files.values()
        roots = {each.chart.path for each in deployments if each.chart}
        if not any(b".Files" in reader.content(path) for path in paths):
            for path in paths:
                parent, base = posixpath.split(path)
                if (parent or ".") in roots and not base.startswith(("Chart.", "values")):
                    yield path


def _why_undeployed(deployment: BundleDeployment) -> tuple[str, str]:
    if deployment.mode == "raw":
        return "no yaml.overlays names it", "name it in a customization, or remove it"
    if deployment.kustomization:
        return "no kustomization lists it", "list it under resources, or remove it"
    if deployment.mode == "local-chart":
        return "Helm deploys only the chart's templates/", "move it there"
    return "beside an external chart, Fleet ignores manifests", "move it to a bundle of its own"
