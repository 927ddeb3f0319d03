"""Inputs of an Application that its `manifest-generate-paths` leaves out."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from gitopsmith.base import globs
from gitopsmith.base.yaml.nodes import at
from gitopsmith.engines.argocd.scan import Application, AppSource, ArgoScan
from gitopsmith.engines.scanning.reader import join
from gitopsmith.problems.problem import GitopsmithError
from gitopsmith.problems.rule import Finding, Rule

_PATHS = "argocd.argoproj.io/manifest-generate-paths"


GENERATE_PATHS = Rule(
    "generate-paths",
    "warning",
    "An input lies outside manifest-generate-paths.",
    """An edit to that values file, base or chart alone is not deployed. Add its path. One
    without a leading `/` starts at the source's `path`.""",
)


def check(scan: ArgoScan) -> Iterator[Finding]:
    inputs, covers = _Inputs(scan), cache(_covers)
    for each in scan.applications:
        if each.kustomized_by or not (watched := _watched(each)):
            continue
        paths = (path for source in each.sources for path in inputs.of(source))
        missed = next((path for path in paths if not covers(watched, path)), None)
        if missed and (annotations := at(each.node, "metadata.annotations")):
            message = f"{missed} is outside these paths, so a change to it alone is not deployed"
            place = annotations.keys[_PATHS].place
            yield GENERATE_PATHS.at(place, message, _help(each, missed))


def _help(application: Application, missed: str) -> str:
    for entry in map(str.strip, application.annotation(_PATHS).split(";")):
        if missed.startswith(f"{entry.rstrip('/')}/"):
            return f"write /{entry}: without the slash, it starts at the source's path"
    return f"add ;/{missed}, or a folder above it"


def _watched(application: Application) -> tuple[str, ...]:
    """From the repo's top. A relative entry starts at each source's path."""
    given = application.annotation(_PATHS)
    if not given or "{{" in given or at(application.node, "spec.sourceHydrator"):
        return ()
    entries = filter(None, map(str.strip, given.split(";")))
    return tuple(
        join(".", entry) if entry.startswith("/") else join(".", source.path, entry)
        for entry in entries
        for source in application.sources
    )


def _covers(watched: tuple[str, ...], path: str) -> bool:
    return any(
        each == "." or f"{path}/".startswith(f"{each}/") or globs.by_folder(each, path)
        for each in watched
    )


class _Inputs:
    def __init__(self, scan: ArgoScan) -> None:
        self._reader = scan.reader
        self._of_chart, self._of_kustomization = cache(self._chart), cache(self._kustomization)

    def of(self, source: AppSource) -> Iterator[str]:
        yield from source.files
        yield from (layer.path for layer in source.layers if layer.path)
        if source.local and source.kind == "helm":
            yield from self._of_chart(source.path or ".")
        elif source.local and source.kind == "kustomize":
            yield from self._of_kustomization(source.path or ".")

    def _chart(self, folder: str) -> list[str]:
        """Its Chart.yaml, and those of the charts that it takes from this repo."""
        folders = [folder]
        with suppress(GitopsmithError):  # Helm fails on it, whatever the paths are
            local = (each.local_path for each in self._reader.chart(folder).dependencies())
            folders += [join(folder, path) for path in local if path]
        return list(filter(self._reader.is_file, (join(path, "Chart.yaml") for path in folders)))

    def _kustomization(self, folder: str) -> list[str]:
        if not (root := self._reader.kustomization(folder)):
            return []
        return [kustomization.path for kustomization in root.with_bases()] + root.resource_files()
