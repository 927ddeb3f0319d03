"""Manifests and charts that a bundle carries, but that no cluster gets."""

import posixpath
import re
from collections.abc import Iterator

from gitopsmith.base.place import Place
from gitopsmith.base.yaml.nodes import text_at
from gitopsmith.engines.fleet.lint import rules
from gitopsmith.engines.fleet.lint.reach import Reach
from gitopsmith.engines.fleet.scan import BundleDeployment
from gitopsmith.engines.fleet.scan.folders import CONFIG_NAMES
from gitopsmith.engines.fleet.scan.kustomizations import files_of_build
from gitopsmith.engines.fleet.scan.model import BundleFolder
from gitopsmith.engines.fleet.scan.raw import raw_objects
from gitopsmith.engines.scanning.reader import MANIFEST_SUFFIXES, RepoReader
from gitopsmith.kube.kustomization import KUSTOMIZATIONS
from gitopsmith.problems.rule import Finding

_OWNERS = (*CONFIG_NAMES, "Chart.yaml")  # a subfolder with one of these is not the bundle's own


def check(reach: Reach) -> Iterator[Finding]:
    for folder, deployments in reach.by_folder.items():
        if deployments:
            yield from _orphan_charts(reach.reader, folder, deployments)
            yield from _manifests(reach.reader, folder, deployments)


def _owners(folder: BundleFolder) -> list[tuple[str, str]]:
    """Each subfolder that is a chart or another bundle, with the file that makes it one."""
    names = map(posixpath.split, folder.files)
    return [(f"{parent}/", base) for parent, base in names if parent and base in _OWNERS]


def _orphan_charts(
    reader: RepoReader, folder: BundleFolder, deployments: list[BundleDeployment]
) -> Iterator[Finding]:
    names_chart = any(text_at(block, "helm.chart") for block in folder.blocks)
    if names_chart or not folder.config or any(each.mode != "raw" for each in deployments):
        return
    owners = _owners(folder)
    for parent, base in owners:
        if base == "Chart.yaml" and sum(parent.startswith(other) for other, _ in owners) == 1:
            message = "no bundle deploys this chart: a raw bundle leaves its folder out"
            mend = "put a fleet.yaml in its folder, or name it in helm.chart"
            place = Place(reader.parse(folder.files[parent + base]).file)
            yield rules.UNDEPLOYED_FILE.at(place, message, mend)


def _manifests(
    reader: RepoReader, folder: BundleFolder, deployments: list[BundleDeployment]
) -> Iterator[Finding]:
    used = _used(reader, folder, deployments)
    owned = tuple(parent for parent, _ in _owners(folder))
    why, mend = _why_undeployed(deployments[0])
    reported = set()
    for name, path in folder.files.items():
        if path in used or name.startswith(owned) or not name.endswith(MANIFEST_SUFFIXES):
            continue
        # An overlay is reported once, and its files need not be whole objects.
        overlay = re.match("overlays/[^/]+/", name) if deployments[0].mode == "raw" else None
        what = overlay[0] if overlay else name
        documents = reader.parse(path).documents if overlay else raw_objects(reader.parse(path))
        if documents and what not in reported:
            reported.add(what)
            message = f"no cluster gets {what}: {why}"
            yield rules.UNDEPLOYED_FILE.at(documents[0].place, message, mend)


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
